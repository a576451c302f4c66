"""Runs the episodes of one policy under one change, and scores them."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray, IntArray
from meta_pomdp_wrappers._utils.errors import is_our_bug
from meta_pomdp_wrappers._utils.workers import in_workers
from meta_pomdp_wrappers.adversaries.takeaway import takeaway_cost
from meta_pomdp_wrappers.disturbances.base import Disturbance, NoEffectError
from meta_pomdp_wrappers.evaluation.environments import EnvPool
from meta_pomdp_wrappers.evaluation.episodes import time_limit
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.returns import META_POMDP_NOTE, ReturnMetric, ReturnReport
from meta_pomdp_wrappers.evaluation.rewards import (
    MAX_TERMS,
    RewardSet,
    RewardSetMetric,
    TermWeights,
)
from meta_pomdp_wrappers.evaluation.rollouts import (
    LONG_STEPS,
    MAX_EPISODES,
    Progress,
    Rollouts,
    Steps,
    rollouts,
)
from meta_pomdp_wrappers.policies.actions import BoxActions
from meta_pomdp_wrappers.policies.distributions import Moments
from meta_pomdp_wrappers.policies.interfaces import PolicyLike
from meta_pomdp_wrappers.stress.changes import Change
from meta_pomdp_wrappers.stress.records import UNCHANGED, Section, label
from meta_pomdp_wrappers.task_info import get_task_info

Name = TypeVar("Name")

NO_PUSH = "At some points, every episode ended before its first push."
_TERM_WEIGHTS = (0.5, 1.5)
_STEPS_AT_ONCE = 32


class Run(NamedTuple):
    """The episodes of one policy on the unchanged task, or under one change."""

    policy: Any
    change: Change | None = None


@dataclass(frozen=True)
class Score:
    """One number of one run.

    Attributes:
        section: As in a `StressRecord`. Under a change it is that of the nominal return.
        setting: The same.
        mean: The number.
        values: Its value in each episode, where it is their mean.
        level: The temperature or the width that `setting` names.
        note: The name of a set's worst reward.
    """

    section: Section
    setting: str
    mean: Estimate
    values: FloatArray | None = None
    level: float | None = None
    note: str = ""


@dataclass
class RunScores:
    """All that one run has measured.

    Attributes:
        scores: The return comes first. There is none if a change had no effect.
        is_meta_pomdp: Whether the task is a meta-POMDP, on which means have no interval.
        left_out: What does not apply to the task, and why.
        left_out_for_policy: What does not apply to this policy, and why.
        no_effect: Why the change has no score, if it has none.
        notes: The sentences that `evaluate` would print under its table.
        pushed: The number of episodes that met a push, if the change pushes.
        pushed_at_start: Whether the episodes were too short for that, and were pushed at once.
    """

    scores: list[Score] = field(default_factory=list)
    is_meta_pomdp: bool = False
    left_out: dict[str, str] = field(default_factory=dict)
    left_out_for_policy: dict[str, str] = field(default_factory=dict)
    no_effect: str = ""
    notes: tuple[str, ...] = ()
    pushed: int | None = None
    pushed_at_start: bool = False


@dataclass(frozen=True)
class RewardChanges:
    """The checked arguments of `stress_test` that change the reward, and cost no further runs."""

    temperature: float
    temperatures: list[float]
    widths: list[float]
    depth: float
    rewards: RewardSet | None


class Scorer:
    """Scores runs that all have the same start states. A worker process gets a copy of it.

    `rewards` is for a stress test. A grid and a search have none, and score only the return.
    """

    def __init__(
        self,
        pool: EnvPool,
        episodes: int,
        seed: int | None,
        max_steps: int,
        rewards: RewardChanges | None = None,
    ) -> None:
        self.pool = pool
        self.episodes = checks.integer("episodes", episodes, maximum=MAX_EPISODES)
        self.seed = (
            secrets.randbits(31) if seed is None else checks.integer("seed", seed, minimum=0)
        )
        self.max_steps = checks.integer("max_steps", max_steps)
        self.rewards = rewards
        self._units: dict[Disturbance, Any] = {}

    def measure_units(self, changes: Iterable[Change | None]) -> None:
        """Measures what a level of 1 means for these changes, ahead of all their runs."""
        optional = {kind: c.is_optional for c in changes if c for kind in c.levels}
        for kind, is_optional in optional.items():
            if kind.unit and kind not in self._units:
                # An optional change then fails again in its runs, which are left out.
                errors = [Exception] * is_optional
                # Measuring may step the task, which must not set it apart from its copies.
                with closing(self.pool.renewed()) as fresh, suppress(*errors):
                    self._units[kind] = kind.unit(fresh.first)

    def __call__(self, run: Run, progress: Progress | None = None) -> RunScores:
        if run.change is None:
            return self._score_rewards(run.policy, progress)
        try:
            return self.score_change(run.policy, run.change, progress)
        except NoEffectError as error:
            return RunScores(no_effect=str(error))
        # A task may refuse a random action, and a policy an observation that cannot occur.
        except Exception as error:
            if not run.change.is_optional or is_our_bug(error):
                raise
            return RunScores(no_effect=f"its run failed with {type(error).__name__}: {error}")

    def score_all(
        self, runs: Mapping[Name, Run], workers: int, progress: Progress | None
    ) -> Iterator[tuple[Name, RunScores]]:
        """Yields the name and the scores of each run as it ends, and reports its episodes."""
        if workers > 1 and self.pool.is_instance:
            raise ValueError("several workers need env to be an id or a factory, not an instance")
        names, reported = list(runs), 0

        def advance(count: int) -> None:
            nonlocal reported
            reported += count
            if progress and count:
                progress(count)

        self.measure_units(run.change for run in runs.values())
        with closing(in_workers(self, [*runs.values()], workers, progress=advance)) as results:
            for ended, (index, scores) in enumerate(results, start=1):
                # Another worker's run, or one that was broken off, has not reported its episodes.
                advance(ended * self.episodes - reported)
                yield names[index], scores

    def score_change(
        self, policy: PolicyLike, change: Change, progress: Progress | None = None
    ) -> RunScores:
        """Scores the return under one change. Raises `NoEffectError` if it took no effect."""
        task, max_steps = self.pool.first, self.max_steps
        if change.is_optional and not (
            time_limit(task) or get_task_info(task).kind == "meta-pomdp"
        ):
            max_steps = min(max_steps, LONG_STEPS)  # A delay can keep a policy from its goal.
        with change.applied(self.pool, self._units) as (changed, pushes):
            result = self._score_return(changed, policy, progress, max_steps)
        if pushes:
            result.pushed = min(sum(push.pushed_episodes for push in pushes), self.episodes)
        # In a grid or a search, points that were pushed in different ways would not compare.
        if result.pushed != 0 or not self.rewards:
            return result
        if change.function:
            raise NoEffectError(
                "every episode ended before its first push; give the Push a shorter interval, or "
                "at_start=True"
            )
        with change.applied(self.pool, self._units, push_at_start=True) as (changed, _):
            result = self._score_return(changed, policy, None, max_steps)
        result.pushed, result.pushed_at_start = self.episodes, True
        return result

    def _rollouts(
        self, pool: EnvPool, policy: PolicyLike, progress: Progress | None, max_steps: int
    ) -> AbstractContextManager[Rollouts]:
        settings: dict[str, Any] = {"seed": self.seed, "max_steps": max_steps}
        return rollouts(pool, policy, episodes=self.episodes, progress=progress, **settings)

    def _score_return(
        self, pool: EnvPool, policy: PolicyLike, progress: Progress | None, max_steps: int
    ) -> RunScores:
        with self._rollouts(pool, policy, progress, max_steps) as run:
            returns = ReturnMetric(run)
            run.feed([returns])
        return _with_return(returns.report())

    def _score_rewards(self, policy: PolicyLike, progress: Progress | None) -> RunScores:
        """Scores one run on the unchanged task against every change of the reward."""
        assert self.rewards
        asked, widths = self.rewards, self.rewards.widths
        with (
            Change().applied(self.pool, {}) as (pool, _),
            self._rollouts(pool, policy, progress, self.max_steps) as run,
        ):
            returns, takeaway = ReturnMetric(run, widths), _TakeawayMetric(run, widths)
            reward_set = _RewardSetOrTerms(asked.rewards, run.count)
            run.feed([returns, takeaway, reward_set])
        nominal = returns.report(asked.temperature)
        result = _with_return(nominal)
        result.notes = nominal.notes + (META_POMDP_NOTE,) * nominal.is_meta_pomdp
        scores, lengths = result.scores, nominal.lengths.astype(np.float64)

        def add(section: Section, level: float, values: FloatArray, kind: Kind) -> None:
            scores.append(
                Score(section, label(level), nominal.mean_of(values, kind), values, level)
            )

        scores.append(Score(Section.NOMINAL, "entropy", nominal.mean_entropy, nominal.entropies))
        scores.append(Score(Section.NOMINAL, "length", nominal.mean_length, lengths))
        for temperature in asked.temperatures:
            values = nominal.at_temperature(temperature).worst_case
            add(Section.WORST_CASE, temperature, values, nominal.entropy_kind)
        if bound := nominal.uniform_bound:
            values = nominal.score(nominal.uniform_bonus * lengths)
            scores.append(Score(Section.UNIFORM, "score", bound, values))

        adversaries = "Gaussian and take-away adversaries"
        if nominal.min_width_bonuses:
            for width in widths:
                add(Section.WIDTH, width, nominal.min_width_score(width), Kind.UPPER_BOUND)
            for width, costs in takeaway.costs().items():
                # The mean action is certainly the worst centre only if it costs the full depth.
                kind = Kind.ESTIMATE if (costs == lengths).all() else Kind.UPPER_BOUND
                add(Section.TAKE_AWAY, width, nominal.returns - asked.depth * costs, kind)
        elif widths and isinstance(run.actions, BoxActions):
            result.left_out_for_policy[adversaries] = "its mean action is not known"
        elif widths:
            result.left_out[adversaries] = "the actions are not continuous"

        report = reward_set.metric.report(nominal) if reward_set.metric else None
        if report is None:
            result.left_out["reward set"] = "info holds no terms of the reward; pass `rewards`"
        elif asked.rewards is None and not _add_up(report.totals, nominal):
            result.left_out["reward set"] = "the terms in info do not add up to the reward"
        else:
            worst = report.worst_case
            scores.append(Score(Section.REWARD_SET, "worst", worst, note=report.worst_reward))
        return result


def _with_return(report: ReturnReport) -> RunScores:
    score = Score(Section.NOMINAL, UNCHANGED, report.mean_return, report.returns)
    return RunScores([score], report.is_meta_pomdp)


class _TakeawayMetric:
    """Sums what the take-away adversary of depth 1 subtracts, when centred on the mean action."""

    def __init__(self, run: Rollouts, widths: list[float]) -> None:
        self._box = run.actions if isinstance(run.actions, BoxActions) and widths else None
        self._costs = {width: np.zeros(run.count) for width in widths if self._box}
        self._pending: list[tuple[IntArray, Any, Moments]] = []

    def add(self, steps: Steps) -> None:
        if self._box:
            self._pending.append((steps.episodes, steps.decision.actions, steps.decision.moments))
        if len(self._pending) >= _STEPS_AT_ONCE:
            self.costs()

    def costs(self) -> dict[float, FloatArray]:
        """Returns, for each width, what each episode has cost so far."""
        if self._box and self._pending:
            episodes, actions, moments = zip(*self._pending, strict=True)
            offsets = self._box.to_unit(np.concatenate(actions)) - Moments.join(moments)()[0]
            for width, costs in self._costs.items():
                np.add.at(costs, np.concatenate(episodes), takeaway_cost(offsets, width))
            self._pending = []
        return self._costs


class _RewardSetOrTerms:
    """Scores the user's reward set, or else the reward terms that the first step reports."""

    def __init__(self, rewards: RewardSet | None, episodes: int) -> None:
        self.metric = RewardSetMetric(rewards, episodes) if rewards else None
        self._episodes = episodes
        self._needs_terms = rewards is None

    def add(self, steps: Steps) -> None:
        if self._needs_terms and (terms := _reported_terms(steps)):
            self.metric = RewardSetMetric(terms, self._episodes)
        self._needs_terms = False
        if self.metric:
            self.metric.add(steps)


def _reported_terms(steps: Steps) -> TermWeights | None:
    """Returns ranges on the keys of `info` that are named as Gymnasium names reward terms."""
    terms = [
        key
        for key, value in steps.outcome.info(0).items()
        if isinstance(key, str)
        and (key.startswith("reward_") or key.endswith("_penalty"))
        and isinstance(value, int | float | np.number)
    ]
    return TermWeights(dict.fromkeys(terms, _TERM_WEIGHTS)) if 0 < len(terms) <= MAX_TERMS else None


def _add_up(totals: dict[str, FloatArray], nominal: ReturnReport) -> bool:
    """Whether the terms sum to the return. They do not if a wrapper has rescaled the reward."""
    terms = np.array(list(totals.values()))
    error = np.abs(terms.sum(axis=0) - nominal.returns)
    return bool((error <= 1e-4 * np.abs(terms).sum(axis=0)).all())
