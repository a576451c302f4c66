"""`meta-pomdp reproduce`."""

from inspect import signature
from pathlib import Path
from typing import Any

import click

from meta_pomdp_baselines.agents import PRESETS
from meta_pomdp_baselines.cli.values import count, given
from meta_pomdp_baselines.reproduce import figure_module
from meta_pomdp_baselines.shipped import PUBLISHED

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("reproduce", short_help="Run and draw a figure of the paper, or one of ours.")
@click.argument("figure")
@click.option("--out", type=_FOLDER, default="results", help="Gets the picture and the CSV files.")
@click.option("--redraw", is_flag=True, help="Run nothing: draw from the published CSV files.")
@click.option("--from", "source", type=_FOLDER, help="Run nothing: draw from this folder's.")
@click.option("--problems", type=count, help="Bandit problems.  [default: 1000]")
@click.option("--pulls", type=count, help="Pulls on each bandit.  [default: 10000]")
@click.option("--steps", type=count, help="Steps in each training run.  [default: the figure's]")
@click.option("--seeds", type=count, help="Training runs of each kind.  [default: 5]")
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    help="The agents' settings in Figure 8, stress and adversary.  [default: paper]",
)
@click.option("--workers", type=count, help="Training runs at a time.  [default: one a core]")
def command(figure: str, out: Path, redraw: bool, source: Path | None, **scale: Any) -> None:
    """Write FIGURE's picture and the CSV files behind it.

    FIGURE is 1 to 8, walking, continuous, tabular, stress or adversary. Figure 8, walking, stress
    and adversary train for hours at their default of 1M steps, and for days under the paper's
    preset; the same command again resumes.
    """
    module, scale = figure_module(figure), given(scale)
    source = source or (PUBLISHED if redraw else None)
    taken = set(signature(module.run).parameters)
    for name in sorted(scale.keys() - (taken & {"preset"} if source else taken)):
        raise click.UsageError(f"--{name} does not apply to {'redrawing' if source else figure}")
    out.mkdir(parents=True, exist_ok=True)
    if source is None:
        module.run(out, **scale)
    picture = out / f"{module.__name__.rpartition('.')[2]}.png"
    results = source or out
    if "preset" in scale:
        from meta_pomdp_baselines.reproduce.locomotion import preset_folder

        results = preset_folder(results, scale["preset"])
    module.draw(results).savefig(picture, dpi=130)
    click.echo(module.table(results))
    click.echo(f"Saved {picture}")
