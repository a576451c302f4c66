"""The flags that several subcommands share, and how their values are read."""

import ast
import tomllib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from meta_pomdp_baselines.agents import PRECISIONS, PRESETS

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def count(text: str) -> int:
    """Reads a whole number, which may be written like 1e6."""
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise click.BadParameter(f"expected a whole number such as 100000 or 1e5, got {text!r}")


def words(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Reads a flag that may be repeated, or hold several values between commas or spaces."""
    return [word for value in values for word in value.replace(",", " ").split()] or None


def keywords(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Reads repeated KEY=VALUE flags into a dictionary. A dot in a key nests another in it."""
    result: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        *parents, leaf = key.split(".")
        if not (equals and text and all(parents) and leaf):
            raise click.BadParameter(f"expected KEY=VALUE, got {pair!r}")
        table: Any = result
        for parent in parents:
            table = table.setdefault(parent, {}) if isinstance(table, dict) else None
        if not isinstance(table, dict) or leaf in table:
            raise click.BadParameter(f"{key} is given twice")
        table[leaf] = read_value(text)
        if leaf.endswith("_kwargs") and not isinstance(table[leaf], dict | None):
            raise click.BadParameter(f"give each entry of {key} as {key}.NAME=VALUE, got {text!r}")
    return result


def read_value(text: str) -> Any:
    """Reads TOML's and Python's literals alike, so that `False` never arrives as truthy text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    if text[0] in "[({'\"":
        raise click.BadParameter(f"cannot read {text!r} as a list, a table or quoted text")
    return text


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that the user set."""
    return {name: value for name, value in options.items() if value not in (None, (), {})}


env_kwarg_option = click.option(
    "--env-kwarg",
    "env_kwargs",
    multiple=True,
    metavar="KEY=VALUE",
    callback=keywords,
    help="An argument of the environment, such as slip=0.1 or map=FILE. Can be repeated.",
)

# None stands for "not given", so the defaults live in `RunSettings` alone.
_RUN_OPTIONS = (
    click.option(
        "--preset",
        type=click.Choice(PRESETS),
        help="The hyperparameters: fast is tuned to reach a good policy soon, and paper has the "
        "paper's. ppo and search take none.  [default: fast on HalfCheetah, Hopper, Walker2d and "
        "Ant, otherwise paper]",
    ),
    click.option(
        "--sb3-kwarg",
        "sb3_kwargs",
        multiple=True,
        metavar="KEY=VALUE",
        callback=keywords,
        help="An argument of the Stable-Baselines3 (SB3) algorithm, such as gamma=0.98 or "
        "policy_kwargs.net_arch=[64,64]. Can be repeated.",
    ),
    click.option(
        "--search-kwarg",
        "search_kwargs",
        multiple=True,
        metavar="KEY=VALUE",
        callback=keywords,
        help="A setting of the agent search, such as hidden=[128,128] or temperature=0.02. Can be "
        "repeated.",
    ),
    env_kwarg_option,
    click.option(
        "--randomize",
        multiple=True,
        metavar="KEY=RANGE",
        callback=keywords,
        help="Draw a disturbance or an argument of the environment anew for each training episode, "
        "such as mass=[0.7,1.3], action_delay=[0,2] or g=[5,15]. One number is a fixed level. The "
        "curve is scored on the undisturbed task. Can be repeated.",
    ),
    click.option(
        "--temperature",
        type=float,
        help="Entropy temperature of the worst-case return. sac and fictitious-play also train at "
        "it, and so does ppo on a task's MaxEnt variant.  [default: the task's]",
    ),
    click.option(
        "--stock", is_flag=True, default=None, help="Use SB3's own update, not our faster one."
    ),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="Number format of the fast update's matrix products. auto picks bfloat16 on CPUs "
        "where it is faster.  [default: auto]",
    ),
    click.option(
        "--eval-every",
        type=count,
        help="Steps between evaluations.  [default: 10000, or 50000 under the fast preset; "
        "search is evaluated at 10000, 20000, 40000 and so on]",
    ),
    click.option("--eval-episodes", type=count, help="Episodes per evaluation.  [default: 10]"),
    click.option(
        "--tensorboard",
        is_flag=True,
        default=None,
        help="Write TensorBoard logs in the run's folder. It can be added to an existing run.",
    ),
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a flag for each optional argument of `RunSettings`, and `--tensorboard`."""
    for option in reversed(_RUN_OPTIONS):
        command = option(command)
    return command
