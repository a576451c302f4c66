"""Reads the values of flags that several subcommands have."""

import ast
import tomllib
from contextlib import suppress
from typing import Any

import click

_WORDS = {"true": True, "false": False, "none": None, "null": None}


def count(text: str) -> int:
    """Reads a whole number, which may be written like 1e6."""
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise click.BadParameter(f"expected a whole number such as 100000 or 1e5, got {text!r}")


def keywords(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    """Reads repeated KEY=VALUE flags into a dictionary, which dots in a key nest."""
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
        table[leaf] = _value(text)
    return result


def _value(text: str) -> Any:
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


env_kwarg_option = click.option(
    "--env-kwarg",
    "env_kwargs",
    multiple=True,
    metavar="KEY=VALUE",
    callback=keywords,
    help="Pass an argument to the environment, as in slip=0.1 or map=FILE. Repeatable.",
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Returns the options that the user set."""
    return {name: value for name, value in options.items() if value not in (None, (), {})}
