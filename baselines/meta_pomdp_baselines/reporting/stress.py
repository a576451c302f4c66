"""Stress tests of many runs, pooled over their seeds, which skip what an earlier call has done."""

from __future__ import annotations

import json
import logging
import pickle
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from tqdm import tqdm

from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.reporting.groups import Group, group_runs
from meta_pomdp_baselines.reporting.score_files import ScoreFiles
from meta_pomdp_baselines.runs.settings import default_temperature
from meta_pomdp_baselines.sweeps.pools import connected
from meta_pomdp_baselines.tasks import at_temperature
from meta_pomdp_wrappers import GridReport, StressReport, WorstDynamics
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.workers import count_workers, pickled
from meta_pomdp_wrappers.evaluation.environments import bare_id
from meta_pomdp_wrappers.stress.changes import Disturbances
from meta_pomdp_wrappers.stress.plan import Plan, RunName
from meta_pomdp_wrappers.stress.run import planned
from meta_pomdp_wrappers.stress.scores import Run, RunScores

Remarked = TypeVar("Remarked", StressReport, GridReport, WorstDynamics)

EPISODES = 10
SCORES_FOLDER = "scores"
_TABLES = (".md", ".tex", ".csv", ".json")
_PICTURES = (".png", ".pdf")

_logger = logging.getLogger(__name__)


@dataclass
class _Task:
    """One task, and the groups of runs that are compared on it."""

    env: str
    kwargs: dict[str, Any]
    groups: list[Group] = field(default_factory=list)


def stress_runs(
    *folders: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    temperature: float | None = None,
    dynamics: Mapping[str, list[Any]] | None = None,
    disturbances: Disturbances | None = None,
    deterministic: bool = False,
    workers: int | None = 1,
    scheduler: str | None = None,
    progress: bool = False,
) -> dict[str, StressReport]:
    """Runs `stress_test` on the finished runs in or beneath `folders`, pooled over their seeds.

    Runs are one method if they share a row in `summarize`. Each task gets a report of its own.

    Args:
        *folders: Run folders, or folders that contain them, such as a sweep's.
        out: A folder for each report's tables and pictures. It also keeps the scores of every
            policy under every change as they come in, and a later call runs only what is missing.
        episodes: The number of episodes of each policy under each change.
        seed: The seed of the episodes.
        env: The task to score all runs on; by default, each run's own.
        env_kwargs: Arguments of the task, over those that the runs were trained with.
        temperature: The temperature of the worst case. By default it is that of the runs, or the
            task's if they differ.
        dynamics: As in `stress_test`, without functions.
        disturbances: As in `stress_test`.
        deterministic: Whether each policy acts without its noise.
        workers: The number of processes on this machine, or None for one per core.
        scheduler: The address of a Dask scheduler, whose workers then run the episodes.
        progress: Whether to print the number of episodes, and show a progress bar.

    Returns:
        The report on each task, under the name that its files have in `out`.

    Example:
        >>> reports = stress_runs("runs", out="runs/stress", workers=None)  # doctest: +SKIP
        >>> print(reports["Hopper-v5"])  # doctest: +SKIP
    """
    if scheduler is not None and workers not in (None, 1):
        raise ValueError("workers is for this machine; a cluster's size is set where it starts")
    workers, seed = count_workers(workers), checks.integer("seed", seed, minimum=0)
    if isinstance(dynamics, Mapping) and any(map(callable, dynamics.values())):
        raise TypeError("dynamics cannot hold a function here, since its scores could go stale")
    groups = _groups_with_models(folders)
    options: dict[str, Any] = {
        "episodes": episodes,
        "seed": seed,
        "dynamics": dynamics,
        "disturbances": disturbances,
    }
    files = ScoreFiles(None if out is None else Path(out, SCORES_FOLDER))
    with ExitStack() as cleanup:
        plans, keys = {}, {}
        for name, task in _tasks(groups, env, dict(env_kwargs or {})).items():
            models = _models(task.groups)
            policies = {
                method: [load_policy(path, deterministic=deterministic) for path in paths]
                for method, paths in models.items()
            }
            on_task = _on_task(task, temperature)
            plans[name] = cleanup.enter_context(planned(task.env, policies, **options, **on_task))
            keys[name] = files.keys(plans[name], models, deterministic)
        scores = {name: files.read(keys[name]) for name in plans}
        client = cleanup.enter_context(connected(scheduler)) if scheduler is not None else None
        files.make_folder()
        done = episodes * sum(map(len, scores.values()))
        left = sum(plan.episodes for plan in plans.values()) - done
        if checks.flag("progress", progress):
            announce(left, done)
        bar = cleanup.enter_context(episode_bar(left, progress))
        reports = {}
        for name, plan in plans.items():
            missing = {run: plan.runs[run] for run in plan.runs if run not in scores[name]}
            if client:
                results = _on_cluster(client, plan, missing, bar)
            else:
                results = plan.scorer.score_all(missing, workers, bar.update)
            for run, result in results:
                scores[name][run] = result
                if result.scores:  # A failure may not come again.
                    files.write(keys[name][run], result)
            reports[name] = noting_determinism(plan.report(scores[name]), deterministic)
            if out is not None:
                _save(reports[name], Path(out), name)
    return reports


def noting_determinism(report: Remarked, deterministic: bool) -> Remarked:
    """Adds a remark if the models were loaded to act without their noise."""
    remarks = (*report.remarks, *["Each model acted without its noise."] * deterministic)
    return replace(report, remarks=remarks)


def announce(episodes: int, done: int = 0) -> None:
    """Says on stderr how many episodes are about to run."""
    skipped = f", and skipping {done:,} that are done" * bool(done)
    print(f"Running {episodes:,} episodes{skipped}.", file=sys.stderr)


def episode_bar(episodes: int, is_shown: bool = True) -> tqdm[Any]:
    """Returns a progress bar, which shows only in a terminal."""
    return tqdm(total=episodes, unit="episode", disable=None if is_shown else True, leave=False)


def _groups_with_models(folders: Sequence[str | PathLike[str]]) -> list[Group]:
    """Returns the groups of `summarize`, without the runs whose model is gone."""
    groups, left_out = group_runs(map(Path, folders))
    for group in groups:
        for run in list(group.runs):
            try:
                _ = run.model_path
            except FileNotFoundError as error:
                group.runs.remove(run)
                left_out.append(str(error))
    if not any(group.runs for group in groups):
        cause = left_out[0] if left_out else "for other models, use meta-pomdp evaluate --stress"
        raise ValueError(f"there is no finished run in {', '.join(map(str, folders))}: {cause}")
    for reason in left_out:
        _logger.warning("Left out: %s", reason)
    return [group for group in groups if group.runs]


def _tasks(groups: list[Group], env: str | None, given: dict[str, Any]) -> dict[str, _Task]:
    """Sorts groups by the task that they are scored on, and names each task's files."""
    tasks: dict[str, _Task] = {}
    for group in groups:
        run = group.runs[0]
        env_id = run.env_id(env)
        own = run.settings.env_kwargs if bare_id(env_id) == bare_id(group.env) else {}
        key = json.dumps([env_id, own | given], sort_keys=True, default=repr)
        tasks.setdefault(key, _Task(env_id, own | given)).groups.append(group)
    named, seen = {}, Counter[str]()
    for task in tasks.values():
        name = quote(bare_id(task.env).replace("/", "-"), safe="")
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name}-{seen[name]}"] = task
    return named


def _models(groups: list[Group]) -> dict[str, list[Path]]:
    """Returns the model files of each method. Its name says where it trained, if they differ."""
    is_mixed = len({group.env for group in groups}) > 1
    if untrained := [group.label for group in groups if group.runs[0].record.is_all_warm_up]:
        _logger.warning("Untrained, since all their steps were warm-up: %s.", ", ".join(untrained))
    return {
        group.label + f" on {group.env}" * is_mixed: [run.model_path for run in group.runs]
        for group in groups
    }


def _on_task(task: _Task, temperature: float | None) -> dict[str, Any]:
    if temperature is None:
        theirs = {group.temperature for group in task.groups}
        default = default_temperature(task.env, task.kwargs, {}, "paper")
        temperature = theirs.pop() if len(theirs) == 1 else default
    temperature = checks.non_negative("temperature", temperature)
    kwargs = at_temperature(task.env, task.kwargs, temperature)
    return {"temperature": temperature, "env_kwargs": kwargs}


def _on_cluster(
    client: Any, plan: Plan, runs: Mapping[RunName, Run], bar: tqdm[Any]
) -> Iterator[tuple[RunName, RunScores]]:
    """Submits one task for each policy. Its worker needs to share no folder with this machine."""
    from distributed import KilledWorker

    plan.scorer.measure_units(run.change for run in runs.values())
    executor = client.get_executor(pure=False)
    futures = [
        executor.submit(_score_on_worker, pickled((plan.scorer, {n: runs[n] for n in names})))
        for _, names in groupby(sorted(runs), lambda name: (name.method, name.place))
    ]
    for future in as_completed(futures):
        try:
            results = future.result()
        except (CancelledError, KilledWorker) as error:
            raise ConnectionError(f"the Dask cluster did not finish: {error!r}") from None
        bar.update(plan.scorer.episodes * len(results))
        yield from results


def _score_on_worker(order: bytes) -> list[tuple[RunName, RunScores]]:
    scorer, runs = pickle.loads(order)
    with closing(scorer.pool):
        return list(scorer.score_all(runs, 1, None))


def _save(report: StressReport, out: Path, name: str) -> None:
    for suffix in _TABLES:
        report.save(out / f"{name}{suffix}")
    figure = report.figure(rewards=False)
    for suffix in _PICTURES:
        figure.savefig(out / f"{name}{suffix}", dpi=130)
