"""How robust are the published agents? Those of RL Baselines3 Zoo, in a stress test."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.models.zoo import recorded_returns
from meta_pomdp_baselines.reporting.stress import announce, episode_bar
from meta_pomdp_baselines.reproduce.series import Shown
from meta_pomdp_baselines.reproduce.stress import CHANGED
from meta_pomdp_baselines.runs.csv_files import read_columns, write_rows
from meta_pomdp_wrappers import Estimate, Kind, StressReport, count_stress_episodes, stress_test
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section, cell

ROBOTS = ("Hopper", "Walker2d", "HalfCheetah")
ALGORITHMS = ("sac", "tqc", "ppo", "trpo", "a2c", "ars")
EPISODES = 10

_RECORDED, _TODAY = "recorded on -v3", "unchanged -v5"
_TEXT = ("task", "agent", "score")
_NUMBERS = ("value", "low", "high")


def run(out: Path, *, zoo: Path | None = None, workers: int | None = None) -> None:
    """Writes `zoo.csv`, from a copy of the repository DLR-RM/rl-trained-agents in `zoo`."""
    if zoo is None:
        raise ValueError(
            "give --zoo the folder of your copy of the repository DLR-RM/rl-trained-agents"
        )
    folders = {(r, a.upper()): zoo / a / f"{r}-v3_1" for r, a in product(ROBOTS, ALGORITHMS)}
    needed = (path.relative_to(zoo) / "evaluations.npz" for path in folders.values())
    if absent := [str(path) for path in needed if not (zoo / path).is_file()]:
        more = f", and {len(absent) - 1} more such files" * (len(absent) > 1)
        raise FileNotFoundError(f"{zoo} lacks {absent[0]}{more}")
    # The zoo's own evaluations are deterministic.
    policies = {key: load_policy(path, deterministic=True) for key, path in folders.items()}
    tasks = {r: {a: policies[robot, a] for robot, a in policies if robot == r} for r in ROBOTS}
    options: dict[str, Any] = {"episodes": EPISODES, "noise": ()}
    total = sum(count_stress_episodes(f"{r}-v5", tasks[r], **options) for r in ROBOTS)
    announce(total)
    rows = []
    with episode_bar(total) as bar:
        options |= {"seed": 0, "workers": workers, "progress": bar.update}
        for robot, agents in tasks.items():
            report = stress_test(f"{robot}-v5", agents, **options)
            for agent in agents:
                for score, returns in _returns(report, agent, folders[robot, agent]):
                    mean = Estimate.of_mean(returns)
                    numbers = {name: f"{getattr(mean, name):.6g}" for name in _NUMBERS}
                    rows.append({"task": robot, "agent": agent, "score": score, **numbers})
    write_rows(out / "zoo.csv", rows)


def show(results: Path) -> Shown:
    """Draws the fraction of its unchanged return that each agent keeps, by kind of change."""
    types = dict.fromkeys(_TEXT, str) | dict.fromkeys(_NUMBERS, float)
    table = pd.DataFrame(read_columns(results / "zoo.csv", types)).set_index(list(_TEXT))
    agents, scores = table.droplevel("score").index.unique(), table.index.unique("score")
    columns = [_RECORDED, _TODAY, *CHANGED.values()]
    wanted = [(*agent, score) for agent in agents for score in scores.union(columns)]
    if absent := [row for row in wanted if row not in table.index]:
        raise ValueError(f"{results / 'zoo.csv'} lacks the row for {', '.join(absent[0])}")
    cells = {
        place: cell(Estimate(value, Kind.ESTIMATE, low, high))
        for place, (value, low, high) in zip(
            table.index, table[list(_NUMBERS)].to_numpy(), strict=True
        )
    }
    rows = [[*agent, *(cells[*agent, score] for score in columns)] for agent in agents]

    means = table["value"].unstack().loc[agents]
    kinds = [score for score in scores if score not in columns]
    kept = means[kinds].div(means[_TODAY].where(means[_TODAY] > 0), axis=0).to_numpy()
    figure = Figure(figsize=(9, 1.6 + 0.32 * len(agents)), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(kept, vmin=0, vmax=1, aspect="auto")
    for (row, column), fraction in np.ndenumerate(kept):
        colour = "white" if fraction < 0.6 else "black"
        axes.text(column, row, f"{fraction:z.2f}", color=colour, ha="center", va="center", size=8)
    axes.set_xticks(range(len(kinds)), kinds, rotation=30, ha="right")
    names = (f"{task}, {agent} ({means[_TODAY][task, agent]:.0f})" for task, agent in agents)
    axes.set_yticks(range(len(agents)), list(names))
    axes.set_title("Mean return over each kind's levels, over the unchanged return (in brackets)")
    axes.title.set_fontsize(10)
    figure.colorbar(image, label="fraction kept", extend="both")
    return figure, [[["task", "agent", *columns], *rows]]


def _returns(report: StressReport, agent: str, folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each score's value in each episode. Those of several changes are averaged."""
    recorded, values = recorded_returns(folder), report.values[agent]
    assert recorded is not None
    yield _RECORDED, recorded
    yield _TODAY, values[Section.NOMINAL][UNCHANGED][0]
    groups: dict[str, list[np.ndarray]] = {}
    for name, setting in report.settings.items():
        for group in (CHANGED[setting.section], setting.key):
            groups.setdefault(group, []).append(values[setting.section][name][0])
    yield from ((group, np.mean(returns, axis=0)) for group, returns in groups.items())
