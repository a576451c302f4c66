"""The work of `meta-pomdp evaluate`: loads saved models, and picks the report for their task."""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from meta_pomdp_baselines.cli.models import pretrained_run
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.models.zoo import zoo_env_id
from meta_pomdp_baselines.reporting.stress import EPISODES, announce, episode_bar
from meta_pomdp_baselines.runs import RunFolder, RunSettings
from meta_pomdp_baselines.runs.settings import default_temperature
from meta_pomdp_baselines.shipped import pretrained
from meta_pomdp_baselines.tasks import RegretTask, at_temperature, find_meta_pomdp, registered_info
from meta_pomdp_gym import expected_attempts
from meta_pomdp_gym.solvers.policy_tables import NotTabularError
from meta_pomdp_wrappers import evaluate, evaluate_regret, get_task_info
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.workers import count_workers
from meta_pomdp_wrappers.evaluation.environments import bare_id, make_env
from meta_pomdp_wrappers.evaluation.report import EvaluationReport
from meta_pomdp_wrappers.evaluation.rollouts import Progress
from meta_pomdp_wrappers.policies.adapt import policy_notes
from meta_pomdp_wrappers.policies.interfaces import (
    DistributionPolicy,
    MemoryPolicy,
    TaskAwarePolicy,
)
from meta_pomdp_wrappers.stress.changes import Ranges
from meta_pomdp_wrappers.stress.grid import POINTS, GridReport, dynamics_grid
from meta_pomdp_wrappers.stress.report import StressReport
from meta_pomdp_wrappers.stress.run import planned
from meta_pomdp_wrappers.stress.worst import POINTS_PER_KEY, WorstDynamics, worst_dynamics

_REGRET_EPISODES = 1000

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """The policies of each method, and the one task that they are scored on."""

    policies: dict[str, list[DistributionPolicy | MemoryPolicy]]
    env: str
    env_kwargs: dict[str, Any]
    temperature: float
    meta_pomdp: RegretTask | None

    @classmethod
    def open(
        cls,
        methods: Mapping[str, Sequence[Path]],
        *,
        env: str | None = None,
        env_kwargs: dict[str, Any] | None = None,
        temperature: float | None = None,
        **loading: Any,
    ) -> Evaluation:
        """Loads runs, zips and pretrained agents, which must agree on what is not given."""
        paths = [path for seeds in methods.values() for path in seeds]
        runs = {path: RunFolder(path) for path in paths if path.is_dir()}
        shipped = {path: each for path in paths if (each := pretrained_run(path))}

        def load(path: Path) -> DistributionPolicy | MemoryPolicy:
            if path in shipped:
                return _pretrained_policy(shipped[path], **loading)
            return load_policy(runs[path].model_path if path in runs else path, **loading)

        policies = {name: list(map(load, seeds)) for name, seeds in methods.items()}
        named = [run.env_id(env) for run in runs.values()]
        of_zoo = [] if env else [each for each in map(zoo_env_id, paths) if each]
        named += of_zoo
        env = _agreed("--env", named + [env or each.env for each in shipped.values()], env)
        if env is None:
            raise ValueError(f"{paths[0]} does not record its task; name it with --env")
        if of_zoo:
            _require_task(env)
        trained = [*(run.settings for run in runs.values()), *shipped.values()]
        related = [(settings, _kwargs_for(env, settings)) for settings in trained]
        own = [(settings, kwargs) for settings, kwargs in related if kwargs is not None]
        given = env_kwargs or {}
        kwargs = _agreed("--env-kwarg", [kwargs | given for _, kwargs in own], given)
        if temperature is None:
            fallback = default_temperature(env, kwargs, {}, "paper")
            temperature = _agreed("--temperature", [s.temperature for s, _ in own], fallback)
        temperature = checks.non_negative("temperature", temperature)
        kwargs = at_temperature(env, kwargs, temperature)
        with make_env(env, **kwargs) as task:  # A regret report would not check every argument.
            meta_pomdp = find_meta_pomdp(env, task)
        for path, run in runs.items():
            if run.record.is_all_warm_up:
                _logger.warning("All of %s is warm-up, so its model is untrained.", path)
        return cls(policies, env, kwargs, temperature, meta_pomdp)

    @property
    def first(self) -> DistributionPolicy | MemoryPolicy:
        """The first policy."""
        return next(iter(self.policies.values()))[0]

    def score(self, episodes: int | None, seed: int) -> EvaluationReport:
        """Returns the first policy's regret on a meta-POMDP, and its return on any other task."""
        if self.meta_pomdp:
            episodes = _REGRET_EPISODES if episodes is None else episodes
            return self._regret(self.meta_pomdp, self.first, episodes, seed)
        options = self._options(episodes, seed, temperature=self.temperature)
        with episode_bar(options["episodes"]) as bar:
            return evaluate(self.env, self.first, progress=bar.update, **options)

    def stress(
        self, episodes: int | None, seed: int, workers: int | None, **changes: Any
    ) -> StressReport:
        """Returns the stress report on all the policies, under `dynamics` and `disturbances`."""
        options = self._options(episodes, seed, temperature=self.temperature)
        workers = count_workers(workers)
        with planned(self.env, self.policies, **options, **changes) as plan:
            announce(plan.episodes)
            with episode_bar(plan.episodes) as bar:
                return plan.run(workers, bar.update)

    def grid(
        self, episodes: int | None, seed: int, workers: int | None, ranges: Ranges
    ) -> GridReport:
        """Returns the return of all the policies on a grid over two parameters."""
        options = self._options(episodes, seed, workers=workers)
        runs = POINTS**2 * sum(map(len, self.policies.values()))
        with _announced_later(runs * options["episodes"]) as progress:
            return dynamics_grid(self.env, self.policies, ranges, progress=progress, **options)

    def worst(self, episodes: int | None, seed: int, ranges: Ranges) -> WorstDynamics:
        """Returns the worst dynamics for the first policy."""
        options, runs = self._options(episodes, seed), POINTS_PER_KEY * len(ranges) + 1
        with _announced_later(runs * options["episodes"]) as progress:
            return worst_dynamics(self.env, self.first, ranges, progress=progress, **options)

    def record(self, path: Path, seed: int) -> str:
        """Saves a video of the first policy, and returns a sentence on what it shows."""
        from meta_pomdp_baselines.video import record_video

        clip = record_video(self.env, self.first, path, seed=seed, env_kwargs=self.env_kwargs)
        what = "an episode of" if clip.is_whole else "an episode's first"
        return f"Wrote {path}: {what} {clip.steps:,} steps, with a return of {clip.reward:.1f}."

    def _options(self, episodes: int | None, seed: int, **more: Any) -> dict[str, Any]:
        episodes = EPISODES if episodes is None else episodes
        return {"episodes": episodes, "seed": seed, "env_kwargs": self.env_kwargs, **more}

    def _regret(
        self,
        search: RegretTask,
        policy: DistributionPolicy | MemoryPolicy,
        episodes: int,
        seed: int,
    ) -> EvaluationReport:
        env, kwargs = search.env_id, search.kwargs(self.env_kwargs)
        options: dict[str, Any] = {"episodes": episodes, "seed": seed, "env_kwargs": kwargs}
        with episode_bar(episodes) as bar:
            report = evaluate_regret(env, policy, progress=bar.update, solve=True, **options)
        if isinstance(policy, TaskAwarePolicy):  # It has no table of actions.
            return report
        with make_env(env, **kwargs) as task, suppress(NotTabularError):
            exact = expected_attempts(task, policy)
            # The other notes are on an interval, which an exact value lacks.
            report = replace(report, exact_regret=exact, notes=policy_notes(policy))
        return report


@contextmanager
def _announced_later(episodes: int) -> Iterator[Progress]:
    """Announces the episodes once the first has ended, so that bad input gets its one line."""
    with episode_bar(episodes) as bar:
        announce_once = cache(
            partial(print, f"Running up to {episodes:,} episodes.", file=sys.stderr)
        )
        yield lambda count: (announce_once(), bar.update(count))


def _pretrained_policy(
    run: RunSettings, deterministic: bool = False, vec_normalize: Any = None, **_of_zips: Any
) -> DistributionPolicy | MemoryPolicy:
    if vec_normalize:
        raise ValueError("a pretrained agent takes raw observations; leave out --vec-normalize")
    return pretrained(run.agent, run.env, run.seed, deterministic=deterministic)


def _require_task(env: str) -> None:
    """Most of the zoo's agents were trained on versions of their tasks that no longer exist."""
    try:
        with warnings.catch_warnings(action="ignore"):
            make_env(env).close()
    except ValueError as error:
        raise ValueError(f"name a task with --env in place of the zoo's: {error}") from None


def _agreed(flag: str, values: list[Any], fallback: Any) -> Any:
    for value in values:
        if value != values[0]:
            raise ValueError(f"the runs differ ({values[0]!r} and {value!r}); choose with {flag}")
    return values[0] if values else fallback


def _kwargs_for(env: str, run: RunSettings) -> dict[str, Any] | None:
    """Returns the arguments that a run implies for `env`, or None if it is of an unrelated task."""
    trained_on = bare_id(run.env)  # A module that only the folder names is never imported.
    if trained_on == bare_id(env) or _trains_for(env, {}, trained_on):
        return run.env_kwargs
    if not _trains_for(trained_on, run.env_kwargs, env):
        return None
    with closing(make_env(trained_on, **run.env_kwargs)) as task:
        return RegretTask(get_task_info(task), env).kwargs(run.env_kwargs)


def _trains_for(variant: str, kwargs: dict[str, Any], search: str) -> bool:
    info = registered_info(variant, kwargs)
    return info.kind == "maxent" and bare_id(info.meta_pomdp_id or "") == bare_id(search)
