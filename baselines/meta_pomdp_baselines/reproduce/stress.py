"""Does robustness to rewards carry over to changed dynamics? Figure 8's SAC beside its TD3."""

from __future__ import annotations

from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from meta_pomdp_baselines.csv_files import Row
from meta_pomdp_baselines.reproduce.curves import spread_cell
from meta_pomdp_baselines.reproduce.locomotion import AGENTS, ENVS, SEEDS, STEPS, STRESSED, train
from meta_pomdp_baselines.reproduce.training import read_runs
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.palette import series_style
from meta_pomdp_wrappers.stress import Section
from meta_pomdp_wrappers.stress.plan import DYNAMICS, label
from meta_pomdp_wrappers.text import text_table

_KINDS = list(product(ENVS, STRESSED))
_COLUMNS = {"policy": str, "section": str, "setting": str, "value": float}
_CHANGES = [f"{name} x {label(level)}" for name, levels in DYNAMICS.items() for level in levels]
_NOMINAL = "return"
_REWARDS = {
    "Gaussian q, width 0.1 (bound)": (Section.WIDTH, "0.1"),
    "take-away, width 0.2 (bound)": (Section.TAKE_AWAY, "0.2"),
}
_SCORES = {
    _NOMINAL: (Section.NOMINAL, "return"),
    **_REWARDS,
    **{change: (Section.DYNAMICS, change) for change in _CHANGES},
}


def run(out: Path, steps: int = STEPS, seeds: int = SEEDS, workers: int | None = None) -> None:
    """Trains Figure 8's SAC and TD3 where they are missing, and stresses each as it ends."""
    train(_KINDS, out, steps, seeds, workers)


def draw(results: Path) -> Figure:
    """Draws each seed's score under each stress, as a share of its own nominal return."""
    scores, stresses = _read(results), [*_REWARDS, *_CHANGES]
    figure = Figure(figsize=(13, 5), layout="constrained")
    (panels,) = figure.subplots(1, len(ENVS), sharey=True, squeeze=False)
    for axes, env in zip(panels, ENVS, strict=True):
        for index, agent in enumerate(STRESSED):
            kept = np.array([_share(scores[env, agent], stress) for stress in stresses])
            rows, style = np.arange(len(stresses)) + 0.3 * (index - 0.5), series_style(index)
            axes.hlines(rows, kept.min(axis=1), kept.max(axis=1), color=style["color"], alpha=0.5)
            axes.plot(kept.mean(axis=1), rows, linestyle="", label=AGENTS[agent], **style)
        axes.axvline(1, color="0.6", linewidth=1, zorder=0)
        axes.axhline(len(_REWARDS) - 0.5, color="0.8", linewidth=1)
        axes.set(title=env, xlabel="share of the nominal return")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(stresses)), stresses)
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    figure.supxlabel(
        f"Marks are means of {kept.shape[1]} seeds, and lines their range. The reward changes "
        "above the grey rule, where scores are upper bounds, and the robot below it.",
        fontsize="small",
    )
    return figure


def table(results: Path) -> str:
    """Returns the nominal return, and the mean over the changes of dynamics."""
    rows = [["", "nominal", *_REWARDS, "changed dynamics", "share kept"]]
    for (env, agent), scores in _read(results).items():
        changed = np.mean([scores[change] for change in _CHANGES], axis=0)
        columns = [*(scores[name] for name in (_NOMINAL, *_REWARDS)), changed]
        cells = map(spread_cell, (*columns, changed / scores[_NOMINAL]))
        rows.append([f"{env}, {AGENTS[agent]}", *cells])
    return text_table(rows)


def _share(scores: dict[str, FloatArray], stress: str) -> FloatArray:
    return scores[stress] / scores[_NOMINAL]


def _read(results: Path) -> dict[tuple[str, str], dict[str, FloatArray]]:
    return {
        (env, agent): {
            name: np.array([_value(rows, env, agent, *where) for rows in seeds])
            for name, where in _SCORES.items()
        }
        for (env, agent), seeds in read_runs(results / "stress", _KINDS, _COLUMNS).items()
    }


def _value(rows: list[Row], env: str, agent: str, section: str, setting: str) -> float:
    for row in rows:
        if (row["policy"], row["section"], row["setting"]) == (AGENTS[agent], section, setting):
            return row["value"]
    raise ValueError(f"a stress file of {agent} on {env} lacks the row for {section}, {setting}")
