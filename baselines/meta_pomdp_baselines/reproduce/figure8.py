"""Figure 8: only MaxEnt RL keeps its return when an adversary picks the reward (Appendix C)."""

from itertools import product
from pathlib import Path

from matplotlib.figure import Figure

from meta_pomdp_baselines.reproduce import curves
from meta_pomdp_baselines.reproduce.locomotion import (
    AGENTS,
    ENVS,
    PRESET,
    SEEDS,
    STEPS,
    record_stress,
    train,
)

_KINDS = list(product(ENVS, AGENTS))


def run(
    out: Path,
    steps: int = STEPS,
    seeds: int = SEEDS,
    workers: int | None = None,
    preset: str = PRESET,
) -> None:
    """Trains four agents on four tasks."""
    record_stress(train(_KINDS, out, steps, seeds, workers, preset), out)


def draw(results: Path) -> Figure:
    """Draws a column for each task. The paper has the first two rows."""
    runs = curves.read_curves(results, _KINDS)
    figure = Figure(figsize=(13, 12), layout="constrained")
    grid = figure.subplots(len(curves.PANELS), len(ENVS), sharex=True, squeeze=False)
    for row, (panel, label) in zip(grid, curves.PANELS.items(), strict=True):
        row[0].set_ylabel(label)
        for axes, env in zip(row, ENVS, strict=True):
            curves.draw_panel(axes, panel, {name: runs[env, key] for key, name in AGENTS.items()})
    for top, bottom, env in zip(grid[0], grid[-1], ENVS, strict=True):
        top.set_title(env)
        bottom.set_xlabel("environment steps")
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel(curves.caption(runs[_KINDS[0]]), fontsize="small")
    return figure


def table(results: Path) -> str:
    """Returns the end of each curve."""
    runs = curves.read_curves(results, _KINDS)
    return curves.final_table({f"{env}, {AGENTS[agent]}": runs[env, agent] for env, agent in runs})
