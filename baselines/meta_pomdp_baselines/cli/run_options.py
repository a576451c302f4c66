"""The flags that `train` and `sweep` share."""

from collections.abc import Callable
from typing import Any

import click

from meta_pomdp_baselines.agents import PRECISIONS, PRESETS
from meta_pomdp_baselines.cli.values import count, env_kwarg_option, keywords

# None stands for "not given", so the defaults live in `RunSettings` alone.
_OPTIONS = (
    click.option(
        "--preset",
        type=click.Choice(PRESETS),
        help="fast is tuned for the time to a good policy, and paper has the paper's settings. "
        "ppo takes none.  [default: fast on HalfCheetah, Hopper, Walker2d and Ant, else paper]",
    ),
    click.option(
        "--sb3-kwarg",
        "sb3_kwargs",
        multiple=True,
        metavar="KEY=VALUE",
        callback=keywords,
        help="Override an SB3 setting, as in gamma=0.98 or policy_kwargs.net_arch=[64,64]. "
        "Repeatable.",
    ),
    env_kwarg_option,
    click.option(
        "--temperature",
        type=float,
        help="Score at this temperature, and train sac and fictitious-play at it, and ppo on a "
        "MaxEnt variant.  [default: the task's]",
    ),
    click.option(
        "--stock", is_flag=True, default=None, help="Use SB3's own update, not the fast one."
    ),
    click.option(
        "--precision",
        type=click.Choice(PRECISIONS),
        help="Of the fast update's matrix products.  [default: auto]",
    ),
    click.option(
        "--eval-every",
        type=count,
        help="Steps between rows of the curve.  [default: 10000, or 50000 under the fast preset]",
    ),
    click.option("--eval-episodes", type=count, help="Episodes behind each row.  [default: 10]"),
    click.option(
        "--tensorboard",
        is_flag=True,
        default=None,
        help="Write TensorBoard logs in the run's folder. It may be added to a run that has begun.",
    ),
)


def run_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds a flag for each optional argument of `RunSettings`, and `--tensorboard`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
