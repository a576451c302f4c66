"""Finds runs, and pools those that differ in nothing but the seed."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.reporting.statistics import Band, over_seeds
from meta_pomdp_baselines.runs import RunFolder, RunSettings
from meta_pomdp_baselines.runs.folder import CURVE_NAME
from meta_pomdp_baselines.runs.record import RECORD_NAME
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray

Curve = dict[str, FloatArray]

# Where the worst case is -inf, the return against a Gaussian adversary is a finite upper bound.
UPPER_BOUND = "against_width_0.1"
UPPER_BOUND_LABEL = "return vs. Gaussian adversary (std >= 0.1)"
# The settings that only some agents have.
_OPTIONAL = ("preset", "eval_every", "temperature", "stock")


@dataclass(frozen=True, eq=False)
class Group:
    """Finished runs that differ only in their seed.

    Attributes:
        label: The agent, what its training randomized, and the other settings in which the
            group differs from others on its task.
        runs: One run per seed, in the order of the seeds.
        steps: The step of each point of the curves.
        curves: For each column of the runs' curves, an array of shape `(seeds, points)`.
    """

    label: str
    runs: list[RunFolder]
    steps: FloatArray
    curves: Curve

    @property
    def env(self) -> str:
        """The id of the task."""
        return self.runs[0].settings.env

    @property
    def temperature(self) -> float:
        """The entropy temperature of the worst-case return."""
        return self.runs[0].settings.temperature

    @cached_property
    def bands(self) -> dict[str, Band]:
        """Each curve, summarised over the seeds."""
        return {name: over_seeds(values) for name, values in self.curves.items()}

    @cached_property
    def final_bands(self) -> dict[str, Band]:
        """The same for the last point alone, which is all that a table needs."""
        return {name: over_seeds(values[:, -1:]) for name, values in self.curves.items()}

    def is_lower_bound(self, column: str) -> BoolArray:
        """Tells at which points `column` is a regret that includes episodes that were cut off."""
        if column == "regret" and "censored_share" in self.curves:
            return self.curves["censored_share"].max(axis=0) > 0
        return np.zeros(len(self.steps), dtype=np.bool_)


def lacks_worst_case(group: Group) -> bool:
    """Tells whether the group's worst case is `-inf`, with a finite upper bound beside it."""
    has_both = {"worst_case", UPPER_BOUND} <= group.curves.keys()
    return has_both and bool(np.isneginf(group.curves["worst_case"]).any())


def task_title(groups: Sequence[Group]) -> str:
    """Returns the id of the groups' task, with the temperature if they share one."""
    first = groups[0]
    is_shared = all(group.temperature == first.temperature for group in groups)
    has_temperature = is_shared and "worst_case" in first.curves
    return first.env + (f", at temperature {first.temperature:g}" if has_temperature else "")


def group_runs(folders: Iterable[Path]) -> tuple[list[Group], list[str]]:
    """Returns the groups in or beneath `folders`, by task, and why each other run is left out."""
    pools: dict[str, dict[int, tuple[RunFolder, Curve]]] = defaultdict(dict)
    left_out = []
    for path in _find_runs(folders):
        try:
            run = RunFolder(path).last_finished()
            curve = _finished_curve(run)
        except (ValueError, OSError) as error:
            left_out.append(str(error))
            continue
        pool = pools[json.dumps(_identity(run), sort_keys=True)]
        other, its_curve = next(iter(pool.values()), (run, curve))
        if not {"return", "regret"} & curve.keys() & its_curve.keys():
            left_out.append(f"of {path} and {other.path}, one is scored by return, one by regret")
            continue
        first, _ = pool.setdefault(run.settings.seed, (run, curve))
        if first is not run:
            left_out.append(f"{path} has the same settings and seed as {first.path}")
    by_task = defaultdict(list)
    for pool in pools.values():
        members = [pool[seed] for seed in sorted(pool)]
        by_task[members[0][0].settings.env].append(members)
    groups = []
    for _, task in sorted(by_task.items()):
        labels = _labels([members[0][0] for members in task])
        groups += sorted(map(_group, labels, task), key=lambda group: group.label)
    return groups, left_out


def _find_runs(folders: Iterable[Path]) -> Iterator[Path]:
    seen = set()
    for folder in folders:
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not a folder")
        for parent, children, files in os.walk(folder, followlinks=True):
            real = os.path.realpath(parent)
            is_new = real not in seen
            seen.add(real)
            children[:] = sorted(children) if is_new else []
            if is_new and RECORD_NAME in files:
                yield Path(parent)


def _finished_curve(run: RunFolder) -> Curve:
    if not run.finished:
        raise ValueError(f"{run.path} has not finished its {run.steps} steps")
    curve, every = run.curve(), run.settings.eval_every
    rows = takewhile(lambda step: step < run.steps, map(run.settings.step_of_row, count()))
    if list(curve["step"]) != [*islice(rows, len(curve["step"])), run.steps]:
        when = f"every {every} steps" if every else "at each doubling of the steps"
        raise ValueError(f"{run.path / CURVE_NAME} must have a row {when} from 0 to {run.steps}")
    if not (
        {"return", "worst_case"} <= curve.keys() or {"regret", "censored_share"} <= curve.keys()
    ):
        raise ValueError(
            f"{run.path / CURVE_NAME} needs the columns return and worst_case, or regret and "
            "censored_share"
        )
    return curve


def _identity(run: RunFolder) -> dict[str, Any]:
    settings = run.settings.flat()
    del settings["seed"]
    if AGENTS[run.settings.agent].is_search:
        del settings["temperature"], settings["stock"]
    settings = {k: v for k, v in settings.items() if k not in _OPTIONAL or v is not None}
    in_force = {f"hyperparameters.{k}": v for k, v in run.record.hyperparameters.items()}
    return {"steps": run.steps, **settings, **in_force}


def _has(identity: dict[str, Any], name: str) -> bool:
    """Tells whether the setting applies. Having no presets is no difference from having one."""
    return name not in _OPTIONAL or name in identity


def _method(settings: RunSettings) -> str:
    ranges = ", ".join(settings.randomized())
    return settings.agent + (f" randomized({ranges})" if ranges else "")


def _labels(runs: list[RunFolder]) -> list[str]:
    """Names the groups of one task, given a run of each."""
    identities = [_identity(run) for run in runs]

    def varying(among: list[dict[str, Any]], hyperparameters: bool) -> list[str]:
        names = {name: None for identity in among for name in identity if name != "agent"}
        return [
            name
            for name in names
            if name.startswith("hyperparameters.") == hyperparameters
            and len({repr(each.get(name, ...)) for each in among if _has(each, name)}) > 1
        ]

    def describe(identity: dict[str, Any], names: list[str]) -> str:
        return "".join(f" {n.split('.', 1)[-1]}={identity[n]}" for n in names if n in identity)

    names = [
        n for n in varying(identities, hyperparameters=False) if not n.startswith("randomize.")
    ]
    labels = [
        _method(run.settings) + describe(identity, names)
        for run, identity in zip(runs, identities, strict=True)
    ]
    # Equal settings can still differ, if a default changed between two versions.
    namesakes = defaultdict(list)
    for label, identity in zip(labels, identities, strict=True):
        namesakes[label].append(identity)
    return [
        label + describe(identity, varying(namesakes[label], hyperparameters=True))
        for label, identity in zip(labels, identities, strict=True)
    ]


def _group(label: str, members: list[tuple[RunFolder, Curve]]) -> Group:
    runs, curves = zip(*members, strict=True)
    shared = [name for name in curves[0] if all(name in curve for curve in curves)]
    stacked = {name: np.array([curve[name] for curve in curves]) for name in shared}
    return Group(label, list(runs), stacked.pop("step")[0], stacked)
