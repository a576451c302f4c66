"""The `meta-pomdp` command.

Each subcommand is a module that imports its work only when it runs, so `--help` stays quick.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

COMMANDS = ("demo", "list", "solve", "train", "evaluate", "sweep", "report", "reproduce")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"show_default": True})
@click.version_option(package_name="meta-pomdp-gym")
def cli() -> None:
    """Hidden-target tasks, adversarial rewards and reference MaxEnt RL agents."""


def main(args: Sequence[str] | None = None) -> None:
    """Runs the command. Bad input ends it with one line on stderr and a non-zero status."""
    warnings.formatwarning = lambda message, *args, **kwargs: f"Warning: {message}\n"
    try:
        status = cli.main(args, prog_name="meta-pomdp", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        _fail(str(error), 1)
    if status:
        sys.exit(status)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {' '.join(message.split())}", err=True)
    sys.exit(status)
