"""Does entropy buy robustness? Figure 8's agents, and two more kinds of SAC, in a stress test."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.models.actors import ActorPolicy
from meta_pomdp_baselines.reporting.groups import UPPER_BOUND
from meta_pomdp_baselines.reproduce import locomotion
from meta_pomdp_baselines.reproduce.locomotion import ENVS, EPISODES, LABELS, preset_folder
from meta_pomdp_baselines.reproduce.series import Shown, Table
from meta_pomdp_baselines.reproduce.training import (
    is_recorded,
    read_runs,
    recorded_seeds,
    run_file,
)
from meta_pomdp_baselines.runs import RunSettings
from meta_pomdp_baselines.runs.csv_files import write_rows
from meta_pomdp_baselines.shipped import STEPS, pretrained, shipped_seeds
from meta_pomdp_baselines.sweeps import Job
from meta_pomdp_wrappers import Estimate, stress_test
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.disturbances import DISTURBANCES
from meta_pomdp_wrappers.evaluation.estimates import mean_over_seeds
from meta_pomdp_wrappers.stress.picture import Marker, Panel, draw
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section, cell, setting_name


@dataclass(frozen=True)
class Method:
    """An agent, with any settings in which it differs from Figure 8's."""

    label: str
    agent: str
    changes: Mapping[str, Any] = field(default_factory=dict)


_PHYSICS = ("mass", "friction", "damping", "gear")
# By the name in their files. Those with changes run only on `_FALLING`.
METHODS = {agent: Method(AGENTS[agent].label, agent) for agent in ("sac", "svg", "td3")} | {
    "sac-hot": Method("SAC at temperature 0.6", "sac", {"temperature": 0.6}),
    "sac-randomized": Method(
        "SAC with randomized physics",
        "sac",
        {"randomize": {key: DISTURBANCES[key].levels for key in _PHYSICS}},
    ),
}
_FALLING = ("Hopper-v5", "Walker2d-v5")

# All methods are scored at the paper's temperature, whatever they were trained at.
_TEMPERATURE = 0.2
_KEYS = {"policy": str, "section": str, "setting": str}
# The section and the setting of each score under a changed reward, in a stress report.
_REWARDS = {
    LABELS["worst_case"]: (Section.WORST_CASE, "0.2"),
    LABELS[UPPER_BOUND]: (Section.WIDTH, "0.1"),
    "vs. take-away adversary (upper bound)": (Section.TAKE_AWAY, "0.2"),
    "worst reweighted reward": (Section.REWARD_SET, "worst"),
}
CHANGED = {Section.DYNAMICS: "changed physics", Section.DISTURBANCE: "noise and delays"}


def run(
    out: Path, *, preset: str, steps: int = STEPS, seeds: int = 5, workers: int | None = None
) -> None:
    """Writes each stress report that is missing. It trains the agents that are not pretrained."""
    folder = preset_folder(out, preset) / "stress"
    for name, method in METHODS.items():
        options = {"eval_episodes": EPISODES, "preset": preset, **method.changes}
        jobs = {
            path: Job(RunSettings(method.agent, env, seed, **options), steps)
            for seed, env in product(range(checks.integer("seeds", seeds)), ENVS)
            if env in _FALLING or not method.changes
            if not is_recorded(path := run_file(folder, env, name, seed), steps)
        }
        # Runs at another temperature would have the names of Figure 8's.
        place = out / name if method.changes else out
        to_train = [job for job in jobs.values() if method.changes or not _is_pretrained(job)]
        locomotion.train_jobs(to_train, place, preset, workers)
        for path, job in jobs.items():
            settings = job.settings
            if job in to_train:
                policy = ActorPolicy.load(preset_folder(place, preset) / f"actors/{job.name}.npz")
            else:
                policy = pretrained(settings.agent, settings.env, settings.seed)
            record(method.label, policy, job, path, workers)


def record(label: str, policy: ActorPolicy, job: Job, path: Path, workers: int | None) -> None:
    """Writes one policy's report. Each seed has episodes of its own, so seeds are independent."""
    report = stress_test(
        job.settings.env,
        {label: policy},
        episodes=EPISODES,
        temperature=_TEMPERATURE,
        temperatures=(),
        widths=(0.1, 0.2),
        noise=None if policy.has_density else [0.2],
        seed=job.settings.seed,
        workers=workers,
    )
    records = (each for each in report.records if each.section != Section.WORST_TENTH)
    write_rows(path, [{"step": job.steps, **asdict(each)} for each in records])


def show(results: Path) -> Shown:
    """Draws each method's return against the level of each change, on each robot."""
    folder = results / "stress"
    pairs = [pair for pair in product(ENVS, METHODS) if recorded_seeds(folder, *pair)]
    runs: dict[str, dict[str, pd.DataFrame]] = {}
    for env, name in pairs or [(ENVS[0], "sac")]:
        table = read_runs(folder, [(env, name)], _KEYS, ["value"])[env, name]
        runs.setdefault(env, {})[METHODS[name].label] = table.droplevel("step")
    rows = [row for env, methods in runs.items() for row in _panels(env, methods)]
    labels = {label: label for methods in runs.values() for label in methods}
    title = "Return of each method under changed physics, noise and delays"
    figure = draw(rows, title, "They are over the training seeds.", labels, dashed=())
    return figure, [_returns_table(runs), _fractions_table(runs), _rewards_table(runs)]


def _is_pretrained(job: Job) -> bool:
    settings = job.settings
    is_shipped = settings.seed in shipped_seeds().get((settings.agent, settings.env), ())
    return is_shipped and (settings.preset, job.steps) == ("fast", STEPS)


def _panels(env: str, methods: Mapping[str, pd.DataFrame]) -> Iterator[list[Panel]]:
    for section in CHANGED:
        row = []
        for key, kind in DISTURBANCES.items():
            places = {n: (section, setting_name(key, n, kind.is_physical)) for n in kind.levels}
            points = [
                Marker(label, level, _mean(_seeds(table, label, *place)))
                for label, table in methods.items()
                if places and all((label, *place) in table.index for place in places.values())
                for level, place in sorted(
                    (places | {kind.unchanged: (Section.NOMINAL, UNCHANGED)}).items()
                )
            ]
            row.append(Panel(points, key, kind.meaning, f"return on {env}", "curve"))
        yield row


def _returns_table(runs: Mapping[str, Mapping[str, pd.DataFrame]]) -> Table:
    rows = [["task", "agent", "seeds", "unchanged", *CHANGED.values()]]
    for env, methods in runs.items():
        for label, table in methods.items():
            unchanged = _seeds(table, label, Section.NOMINAL, UNCHANGED)
            scores = (unchanged, *(_changed(table, label, section) for section in CHANGED))
            rows.append([env, label, str(len(unchanged)), *(_cell(each) for each in scores)])
    return rows


def _fractions_table(runs: Mapping[str, Mapping[str, pd.DataFrame]]) -> Table:
    """Divides by each seed's own unchanged return, and compares with the first method."""
    names = [f"{name}: {what}" for name in CHANGED.values() for what in ("kept", "minus SAC")]
    rows = [["task", "agent", *names]]
    for env, methods in runs.items():
        kept = {
            (label, section): _kept(table, label, section)
            for (label, table), section in product(methods.items(), CHANGED)
        }
        for label in methods:
            rows.append([env, label])
            for section in CHANGED:
                own, sac = kept[label, section], kept.get(("SAC", section))
                is_compared = label != "SAC" and own is not None and sac is not None
                rows[-1] += [_cell(own), _cell(own, sac) if is_compared else "-"]
    return rows


def _rewards_table(runs: Mapping[str, Mapping[str, pd.DataFrame]]) -> Table:
    rows = [["task", "agent", *_REWARDS]]
    for env, methods in runs.items():
        for label, table in methods.items():
            for policy in (label, f"{label} + noise 0.2"):
                if policy in table.index.unique("policy"):
                    scores = (_seeds(table, policy, *place) for place in _REWARDS.values())
                    rows.append([env, policy, *(_cell(each) for each in scores)])
    return rows


def _seeds(table: pd.DataFrame, *row: str) -> FloatArray:
    if row not in table.index:
        raise ValueError(f"the stress files lack the row for {', '.join(row)}")
    return table.loc[[row]].to_numpy()[0]


def _changed(table: pd.DataFrame, label: str, section: Section) -> FloatArray | None:
    """Returns each seed's mean return over the changes of one section, if it has any."""
    rows = [row for row in table.index if row[:2] == (label, section)]
    return table.loc[rows].to_numpy().mean(axis=0) if rows else None


def _kept(table: pd.DataFrame, label: str, section: Section) -> FloatArray | None:
    unchanged = _seeds(table, label, Section.NOMINAL, UNCHANGED)
    changed = _changed(table, label, section)
    return changed / unchanged if changed is not None and (unchanged > 0).all() else None


def _mean(seeds: FloatArray, minus: FloatArray | None = None) -> Estimate:
    mean = mean_over_seeds(np.c_[seeds], None if minus is None else np.c_[minus])
    # One seed says nothing about how its method varies.
    is_single = len(seeds) == 1 or (minus is not None and len(minus) == 1)
    return Estimate(mean.value, mean.kind) if is_single else mean


def _cell(seeds: FloatArray | None, minus: FloatArray | None = None) -> str:
    return "-" if seeds is None else cell(_mean(seeds, minus))
