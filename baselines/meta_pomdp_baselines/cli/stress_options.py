"""The flags with which `evaluate` and `report` change a task."""

from collections.abc import Callable
from typing import Any

import click

from meta_pomdp_baselines.cli.options import keywords, read_value


def _levels(
    ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, list[Any]] | None:
    """Reads KEY=LEVELS flags. With none, the defaults apply, and the word `none` turns them off."""
    if pairs == ("none",):
        return {}
    given = keywords(ctx, param, pairs)
    for key, value in given.items():
        if isinstance(value, str):  # Words such as false,true are no literal as a whole.
            value = [read_value(word.strip()) for word in value.split(",") if word.strip()]
        given[key] = list(value) if isinstance(value, list | tuple) else [value]
    return given or None


def ranges_option(flag: str, help_text: str) -> Callable[..., Any]:
    """Returns a flag that may be repeated, and takes KEY=LOW,HIGH."""
    return click.option(
        flag, multiple=True, metavar="KEY=LOW,HIGH", callback=keywords, help=help_text
    )


_STRESS_OPTIONS = (
    click.option(
        "--dynamics",
        multiple=True,
        metavar="KEY=LEVELS",
        callback=_levels,
        help="Factors on mass, friction, damping, gear or gravity, push in multiples of the "
        "robot's weight, or values of an argument of the task, such as mass=0.5,2 or g=5,15. Can "
        "be repeated, or be none.  [default: on MuJoCo, two levels of each but gravity]",
    ),
    click.option(
        "--disturbance",
        "--disturbances",
        "disturbances",
        multiple=True,
        metavar="KIND=LEVELS",
        callback=_levels,
        help="Levels of observation_noise, action_noise, observation_delay, action_delay or "
        "random_actions, such as action_delay=1,2,4. Can be repeated, or be none.  [default: "
        "each kind that applies]",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1),
        help="Processes for a stress test or a grid. The numbers do not depend on it.  [default: "
        "one per core]",
    ),
)


def stress_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--dynamics`, `--disturbance` and `--workers`."""
    for option in reversed(_STRESS_OPTIONS):
        command = option(command)
    return command
