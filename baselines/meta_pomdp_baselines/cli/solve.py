"""`meta-pomdp solve`."""

from pathlib import Path
from typing import Any

import click

from meta_pomdp_baselines.cli.values import env_kwarg_option


@click.command("solve")
@click.argument("env_id", metavar="ID")
@env_kwarg_option
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the belief beside where each policy ends up, to this PNG, PDF or SVG file.",
)
def command(env_id: str, env_kwargs: dict[str, Any], plot: Path | None) -> None:
    """Print a meta-POMDP's optimum beside the paper's recipe and the uniform policy.

    Each figure is the mean number of attempts to hit the hidden target. The paper's recipe is
    MaxEnt RL on the reward log(belief) / 2.
    """
    from meta_pomdp_baselines.solving import compare, draw

    comparison = compare(env_id, **env_kwargs)
    click.echo(comparison)
    if plot is not None:
        draw(comparison).savefig(plot, format=plot.suffix[1:] or "png")
        click.echo(f"Wrote {plot}")
