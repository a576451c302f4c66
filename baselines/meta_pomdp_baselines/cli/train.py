"""`meta-pomdp train`."""

from pathlib import Path
from typing import Any

import click

from meta_pomdp_baselines.agents import AGENT_NAMES
from meta_pomdp_baselines.cli.run_options import run_options
from meta_pomdp_baselines.cli.values import count, given


@click.command("train", short_help="Train an agent in a folder that can be resumed.")
@click.option("--agent", type=click.Choice(AGENT_NAMES), required=True)
@click.option("--env", metavar="ID", required=True, help="A Gymnasium id, such as Hopper-v5.")
@click.option("--steps", type=count, required=True, help="Environment steps in all.")
@click.option("--seed", type=int, default=0)
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The run's folder.")
@run_options
def command(steps: int, out: Path, tensorboard: bool | None, **options: Any) -> None:
    """Train an agent, and leave model.zip and its learning curve in a folder.

    The same command again resumes a stopped run, and a larger --steps extends a finished one.
    """
    from meta_pomdp_baselines.runs import RunSettings, train

    settings = RunSettings(**given(options))
    run = train(settings, out, steps=steps, progress=True, tensorboard=bool(tensorboard))
    try:
        holder = run.model_path
    except FileNotFoundError:  # The model was deleted, as train has said, and the curve remains.
        holder = run.path
    click.echo(f"{holder} holds {run.settings.agent} after {steps:,} steps.")
