"""Figure 3: MaxEnt RL finds a bandit's best worst case, unlike fictitious play (Section 5.3)."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from meta_pomdp_baselines import learners
from meta_pomdp_baselines.reproduce import averages
from meta_pomdp_baselines.reproduce.averages import ARMS, PROBLEMS, PULLS, SEED
from meta_pomdp_baselines.reproduce.series import Series, read_series, write_series

_FILE = "figure3.csv"
_LEARNERS = {
    "MaxEnt RL": partial(learners.maxent_bandit, seed=SEED),
    "fictitious play": partial(learners.fictitious_play_bandit, seed=SEED),
    "oracle fictitious play": partial(learners.fictitious_play_bandit, oracle=True, seed=SEED),
}
# The paper's score is the share. The optimum can be near 0 or negative, which the gap survives.
_SCORES = {"share": "worst case / optimum", "gap": "optimum \N{MINUS SIGN} worst case"}


def run(out: Path, problems: int = PROBLEMS, pulls: int = PULLS) -> None:
    """Runs three learners on the same bandits, whose mean rewards are standard normal."""
    stops = averages.stops_up_to(pulls)
    problems = averages.check_problems(problems, len(stops))
    means = np.random.default_rng(SEED).standard_normal((problems, ARMS))
    best = learners.best_worst_case_reward(means)
    series: dict[str, dict[str, ArrayLike]] = {}
    for name, learn in _LEARNERS.items():
        worst = learners.worst_case_reward(means, learn(means, stops))
        series[f"share: {name}"] = {"pulls": stops, **averages.summarize(worst / best)}
        series[f"gap: {name}"] = {"pulls": stops, **averages.summarize(best - worst)}
    write_series(out / _FILE, series)


def draw(results: Path) -> Figure:
    """Draws the paper's normalised reward, and beside it the gap to the optimum."""
    series = _read(results)
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    share, gap = panels = figure.subplots(1, 2)
    for axes, (score, label) in zip(panels, _SCORES.items(), strict=True):
        curves = {name: series[f"{score}: {name}"] for name in _LEARNERS}
        averages.draw_curves(axes, "pulls", curves)
        axes.set_ylabel(label)
    share.set_title("Share of the best worst case")
    gap.set(title="Gap to it, on a log scale", yscale="log")
    figure.legend(handles=share.lines, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel(averages.caption(curves["MaxEnt RL"]), fontsize="small")
    return figure


def table(results: Path) -> str:
    """Returns each learner's share of the best worst case, and its gap to it."""
    return averages.pulls_table(_read(results))


def _read(results: Path) -> dict[str, Series]:
    names = [f"{score}: {name}" for score in _SCORES for name in _LEARNERS]
    return read_series(results / _FILE, names, ("pulls", *averages.COLUMNS))
