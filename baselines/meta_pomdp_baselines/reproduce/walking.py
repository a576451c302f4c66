"""How well does SAC walk under the `fast` preset, and how soon?"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from meta_pomdp_baselines.reproduce import curves
from meta_pomdp_baselines.reproduce.locomotion import ENVS, SEEDS, STEPS, preset_folder, train
from meta_pomdp_baselines.reproduce.training import read_runs
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.text import text_table

_KINDS = [(env, "sac") for env in ENVS]
_COLUMNS = {
    "deterministic_return": "deterministic return",
    "return": "return with noise",
    "worst_case": "worst-case return",
}


def run(out: Path, steps: int = STEPS, seeds: int = SEEDS, workers: int | None = None) -> None:
    """Trains SAC on the four robots. These are also its runs in Figure 8 under that preset."""
    train(_KINDS, out, steps, seeds, workers, "fast")


def draw(results: Path) -> Figure:
    """Draws the deterministic return on each robot."""
    runs = curves.read_curves(preset_folder(results, "fast"), _KINDS)
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    (row,) = figure.subplots(1, len(_KINDS), squeeze=False)
    for axes, kind in zip(row, _KINDS, strict=True):
        curves.draw_panel(axes, "deterministic_return", {"SAC": runs[kind]})
        axes.set(title=kind[0], xlabel="environment steps")
    row[0].set_ylabel(_COLUMNS["deterministic_return"])
    figure.supxlabel(curves.describe_lines(runs[_KINDS[0]]), fontsize="small")
    return figure


def table(results: Path) -> str:
    """Returns the mean over seeds, and their range, at the end of training."""
    folder = preset_folder(results, "fast")
    runs = curves.read_curves(folder, _KINDS)
    times = read_runs(folder / "times", _KINDS, {"cpu_seconds": float})
    rows = [["", *_COLUMNS.values(), "CPU seconds"]]
    for kind in _KINDS:
        seconds = np.array([seed[-1]["cpu_seconds"] for seed in times[kind]])
        ends = [runs[kind][column][:, -1] for column in _COLUMNS]
        rows.append([kind[0], *map(_mean_and_range, [*ends, seconds])])
    return text_table(rows)


def _mean_and_range(values: FloatArray) -> str:
    return f"{values.mean():.0f} ({values.min():.0f} to {values.max():.0f})"
