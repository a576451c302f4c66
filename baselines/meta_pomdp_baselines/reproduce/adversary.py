"""Does a learning adversary teach what the entropy term does?"""

from pathlib import Path

from matplotlib.figure import Figure

from meta_pomdp_baselines.reproduce import curves
from meta_pomdp_baselines.reproduce.locomotion import AGENTS, PRESET, SEEDS, STEPS, train

# SVG has no entropy term, so whatever it learns on the second task is the adversary's doing.
_SERIES = {name: ("Hopper-v5", agent) for agent, name in AGENTS.items()} | {
    "SVG against a learning adversary": ("MetaPOMDP/RobustHopper-v0", "svg")
}


def run(
    out: Path,
    steps: int = STEPS,
    seeds: int = SEEDS,
    workers: int | None = None,
    preset: str = PRESET,
) -> None:
    """Trains on `RobustHopper`, and Figure 8's Hopper runs where they are missing."""
    train(list(_SERIES.values()), out, steps, seeds, workers, preset)


def draw(results: Path) -> Figure:
    """Draws Figure 8's panels for Hopper, with one more curve."""
    series = _read(results)
    figure = Figure(figsize=(15, 3.8), layout="constrained")
    row = figure.subplots(1, len(curves.PANELS))
    for axes, (panel, label) in zip(row, curves.PANELS.items(), strict=True):
        curves.draw_panel(axes, panel, series)
        axes.set(xlabel="environment steps", ylabel=label)
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.supxlabel(curves.caption(series["SAC"]), fontsize="small")
    return figure


def table(results: Path) -> str:
    """Returns the end of each curve."""
    return curves.final_table(_read(results))


def _read(results: Path) -> dict[str, curves.Curves]:
    runs = curves.read_curves(results, list(_SERIES.values()))
    return {label: runs[kind] for label, kind in _SERIES.items()}
