"""Figure 1: MaxEnt RL on `log(belief) / 2` finds a bandit's least regret (Section 4.4)."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from meta_pomdp_baselines import learners
from meta_pomdp_baselines.reproduce import averages
from meta_pomdp_baselines.reproduce.averages import ARMS, PROBLEMS, PULLS, SEED
from meta_pomdp_baselines.reproduce.series import Series, read_series, write_series

_FILE = "figure1.csv"
_LEARNER = "MaxEnt RL"


def run(out: Path, problems: int = PROBLEMS, pulls: int = PULLS) -> None:
    """Learns bandits whose beliefs are drawn from Dirichlet(1), and scores the policy exactly."""
    stops = averages.stops_up_to(pulls)
    problems = averages.check_problems(problems, len(stops))
    belief = np.random.default_rng(SEED).dirichlet(np.ones(ARMS), size=problems)
    policies = learners.maxent_bandit(np.log(belief) / 2, stops, seed=SEED)
    regret = averages.summarize(learners.normalized_regret(belief, policies))
    write_series(out / _FILE, {_LEARNER: {"pulls": stops, **regret}})


def draw(results: Path) -> Figure:
    """Draws the paper's curve, and beside it the distance to 1 on a log scale."""
    series = _read(results)
    figure = Figure(figsize=(9.5, 3.9), layout="constrained")
    regret, excess = figure.subplots(1, 2)
    averages.draw_curves(regret, "pulls", series)
    regret.axhline(1, color="black", linestyle=":", linewidth=1, label="optimum")
    regret.set(title="MaxEnt RL reaches the least regret", ylabel="attempts / optimum")
    regret.legend(frameon=False)
    averages.draw_curves(excess, "pulls", series, less=1)
    excess.set(title="The excess, on a log scale", yscale="log")
    excess.set_ylabel("attempts / optimum \N{MINUS SIGN} 1")
    figure.supxlabel(averages.caption(series[_LEARNER]), fontsize="small")
    return figure


def table(results: Path) -> str:
    """Returns the attempts divided by the optimum."""
    return averages.pulls_table(_read(results))


def _read(results: Path) -> dict[str, Series]:
    return read_series(results / _FILE, [_LEARNER], ("pulls", *averages.COLUMNS))
