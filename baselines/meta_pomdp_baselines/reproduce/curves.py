"""Draws and tabulates learning curves over seeds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from meta_pomdp_baselines.reporting.statistics import MIN_SEEDS, over_seeds
from meta_pomdp_baselines.reproduce.training import read_runs
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.evaluation.report import table
from meta_pomdp_wrappers.palette import COLOURS

# Each column as an array of shape `(seeds, points)`.
Curves = dict[str, FloatArray]

BOUND = "against_width_0.1"
PANELS = {
    "return": "return",
    "worst_case": "worst-case return",
    "entropy_a_step": "entropy a step (nats)",
    "length": "episode length",
}
_COLUMNS = ("step", "return", "entropy", "length", "worst_case", "deterministic_return", BOUND)


def read_curves(results: Path, kinds: list[tuple[str, str]]) -> dict[tuple[str, str], Curves]:
    """Returns the curves of each `(env, agent)`."""
    runs = read_runs(results / "curves", kinds, dict.fromkeys(_COLUMNS, float))
    curves = {
        kind: {name: np.array([[row[name] for row in rows] for rows in seeds]) for name in _COLUMNS}
        for kind, seeds in runs.items()
    }
    for columns in curves.values():
        columns["entropy_a_step"] = columns["entropy"] / columns["length"]
    return curves


def draw_panel(axes: Axes, panel: str, series: Mapping[str, Curves]) -> None:
    """Draws one of `PANELS`. A worst case of `-inf` gives way to a dashed upper bound."""
    for colour, (label, curves) in zip(COLOURS, series.items(), strict=False):
        is_bound = panel == "worst_case" and np.isneginf(curves[panel]).all()
        values = curves[BOUND if is_bound else panel]
        if np.isfinite(values).all():
            band, steps = over_seeds(values), curves["step"][0]
            axes.plot(steps, band.iqm, "--" if is_bound else "-", color=colour, label=label)
            axes.fill_between(steps, band.low, band.high, color=colour, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def caption(curves: Curves) -> str:
    """Says what the lines and bands are."""
    seeds = len(curves["step"])
    band = "95% bootstrap intervals" if seeds >= MIN_SEEDS else "their range"
    return (
        f"Lines are interquartile means of {seeds} seeds, and bands {band}. Dashed: TD3's worst "
        "case is \N{MINUS SIGN}∞, so this is an upper bound, against Gaussians of width 0.1."
    )


def final_table(series: Mapping[str, Curves]) -> str:
    """Returns each series' last point: the interquartile mean, and the band's ends."""
    names = ("return", "deterministic_return", "worst_case", BOUND, "entropy_a_step", "length")
    rows = [["", *(name.replace("_", " ") for name in names)]]
    rows[0][1 + names.index(BOUND)] += " (upper bound)"
    for label, curves in series.items():
        rows.append([label, *(spread_cell(curves[name][:, -1]) for name in names)])
    return table(rows, "<" + ">" * len(names))


def spread_cell(values: FloatArray) -> str:
    """Returns the seeds' interquartile mean, with the ends of `over_seeds`' band."""
    band = over_seeds(values[:, None])
    centre, low, high = (float(part[0]) for part in (band.iqm, band.low, band.high))
    if not np.isfinite(centre):
        return str(centre)
    decimals = 0 if max(abs(low), abs(high)) >= 100 else 2
    return f"{centre:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"
