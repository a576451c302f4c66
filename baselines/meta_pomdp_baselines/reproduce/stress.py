"""Does robustness to rewards carry over to changed dynamics? Figure 8's SAC beside its TD3."""

from __future__ import annotations

from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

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
_NOMINAL = "nominal"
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
    """Draws each agent's score under each stress, beside its nominal return."""
    scores = _read(results)
    figure = Figure(figsize=(13, 5.2), layout="constrained")
    (panels,) = figure.subplots(1, len(ENVS), sharey=True, squeeze=False)
    for axes, env in zip(panels, ENVS, strict=True):
        for index, agent in enumerate(STRESSED):
            values = np.array(list(scores[env, agent].values()))
            rows = np.arange(len(_SCORES)) + 0.3 * (index - 0.5)
            style = series_style(list(AGENTS).index(agent))
            means, colour = values.mean(axis=1), style["color"]
            axes.hlines(rows, values.min(axis=1), values.max(axis=1), color=colour, alpha=0.5)
            axes.plot(means, rows, linestyle="", label=AGENTS[agent], **style)
            axes.axvline(means[0], color=colour, linestyle=":", linewidth=1, zorder=0)
        for last_row in (0, len(_REWARDS)):
            axes.axhline(last_row + 0.5, color="0.8", linewidth=1)
        axes.axvline(0, color="0.5", linewidth=0.6, zorder=0)
        axes.set(title=env, xlabel="return")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(_SCORES)), list(_SCORES))
    panels[0].invert_yaxis()
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    figure.supxlabel(
        f"Marks are means of {values.shape[1]} seeds, and bars their range. Dotted lines are the "
        "nominal returns. The reward changes between the grey rules, and the robot below them.",
        fontsize="small",
    )
    return figure


def table(results: Path) -> str:
    """Returns the nominal return, and the mean over the changes of dynamics."""
    rows = [["", _NOMINAL, *_REWARDS, "changed dynamics", "share kept"]]
    for (env, agent), scores in _read(results).items():
        nominal, changed = scores[_NOMINAL], np.mean([scores[name] for name in _CHANGES], axis=0)
        cells = map(spread_cell, (nominal, *(scores[name] for name in _REWARDS), changed))
        share = spread_cell(changed / nominal) if (nominal > 0).all() else "-"
        rows.append([f"{env}, {AGENTS[agent]}", *cells, share])
    return text_table(rows)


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
