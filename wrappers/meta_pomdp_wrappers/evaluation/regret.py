"""Measures how many attempts a policy needs on a meta-POMDP.

A meta-POMDP that lists its targets offers three attributes, through which follow-up episodes are
given a chosen target. In a native vector environment the last two are arrays, with one entry per
sub-environment.

- `listed_belief`: the probability of each target, or None where the targets are not listed.
- `target_index`: the position of this episode's target in that list, or -1 where the target did not
  come from the list, as after `reset(options={"target": ...})`.
- `pinned_index`: the position of the target that `reset` takes, or -1 to draw one.

Attributes reach each sub-environment through any wrappers, which the options of `reset` do not.
Where the attribute `fixed_layout` is true, attempts are not independent, even given the target.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray, IntArray
from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.evaluation.actors import has_independent_attempts
from meta_pomdp_wrappers.evaluation.bounds import TRANSPARENT, least_regret
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvSource
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import EvaluationReport, Row
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress, Steps, rollouts
from meta_pomdp_wrappers.evaluation.strata import Strata, StratumCounts
from meta_pomdp_wrappers.policies.adapt import as_policy, policy_notes
from meta_pomdp_wrappers.policies.interfaces import PolicyLike

_CUT_OFF = (
    "Cut-off episodes hide how many attempts some target needs; raise max_attempts to see it."
)
_UNLISTED = (
    "The targets did not come from a list, so the interval on attempts cannot allow for a hard "
    "target that no episode drew."
)
_UNTRIED = (
    "The interval on attempts has no upper end, since a target that no episode tried may be far "
    "harder than the rest; raise episodes to at least {:,} to try them all."
)
_DEPENDENT = (
    "{}. If a few episodes take far more attempts than the rest, the interval on attempts holds "
    "only once about ten of those have been played."
)
_MEMORY = _DEPENDENT.format("The policy or a wrapper may have memory")
_FIXED_LAYOUT = _DEPENDENT.format("The attempts of an episode share a layout")
_UNSOLVED = "This task is large, so its optimum is left out; pass solve=True to wait for it."
_BOUNDS = (
    "No attempt can hit two targets, so no policy without memory beats the square-root bound, and "
    "no policy at all beats the bound with memory. The task may not allow either to be reached. "
    "The first assumes that the task's reset carries nothing over from the attempt before."
)
_EXACT = "The attempts are computed from the task's tables. The episodes give the fractions alone."


@dataclass(frozen=True, eq=False, repr=False)
class RegretReport(EvaluationReport):
    """The result of `evaluate_regret`.

    Attributes:
        attempts: The attempts that ended in each episode, the successful one included. These
            episodes drew their own targets, so their mean is unbiased unless one was cut off.
        censored: Whether each episode was cut off before it succeeded.
        seed: The seed of the evaluation.
        optimum: The least regret of any memoryless policy, where the task knows it.
        strata: The counts by target behind `regret`. They include the follow-up episodes, which
            `attempts` leaves out.
        notes: Sentences on how the policy was run, and on what the interval leaves out.
        bound: Where the optimum is not known, a proved lower bound on it, if there is one.
        with_memory: The least regret of a policy that remembers its attempts, or a proved lower
            bound on it, where either is known.
        exact_regret: The result of `expected_attempts`, where `meta-pomdp evaluate` computed it.
    """

    attempts: IntArray
    censored: BoolArray
    seed: int | None
    optimum: Estimate | None = None
    strata: StratumCounts | None = None
    notes: tuple[str, ...] = ()
    bound: Estimate | None = None
    with_memory: Estimate | None = None
    exact_regret: float | None = None

    @property
    def regret(self) -> Estimate:
        """The expected number of attempts.

        Where cut-off episodes hide it, this is a lower bound, whose interval has no upper end. The
        interval also has no upper end if there were too few episodes to try every listed target.
        """
        if self.exact_regret is not None:
            return Estimate(self.exact_regret, Kind.EXACT)
        return (self.strata or StratumCounts.pooled(self.attempts, self.censored)).regret()

    @property
    def censored_share(self) -> Estimate:
        """The fraction of episodes that were cut off."""
        return Estimate.of_share(self.censored)

    def success_within(self, k: int) -> Estimate:
        """Returns the fraction of episodes that succeeded in at most `k` attempts."""
        k = checks.integer("k", k)
        cut_off_sooner = (self.attempts[self.censored] < k).any()
        kind = Kind.LOWER_BOUND if cut_off_sooner else Kind.ESTIMATE
        return Estimate.of_share(~self.censored & (self.attempts <= k), kind)

    def title(self) -> str:
        follow_ups = self.strata.episodes.sum() - len(self.attempts) if self.strata else 0
        more = f", and {follow_ups:,} more on rarely drawn targets" if follow_ups else ""
        return f"Regret over {len(self.attempts):,} episodes{more}"

    def _rows(self) -> Iterator[Row]:
        regret = self.regret
        yield "attempts", "attempts", regret
        if self.optimum:
            yield "optimum", "optimum", self.optimum
            yield "attempts / optimum", "attempts / optimum", _ratio(regret, self.optimum)
        if self.bound:
            yield "bound", "square-root bound", self.bound
            yield "attempts / bound", "attempts / bound", regret.scaled(1 / self.bound.value)
        if self.with_memory:
            label = "bound with memory" if self.bound else "optimum with memory"
            yield "with memory", label, self.with_memory
        yield "censored share", "fraction cut off", self.censored_share
        for k in (1, 3, 10, 100):
            yield f"success within {k}", f"success within {k}", self.success_within(k)

    def _remarks(self) -> tuple[str, ...]:
        cause = {Kind.LOWER_BOUND: [_CUT_OFF], Kind.EXACT: [_EXACT]}.get(self.regret.kind, [])
        return (*cause, *self.notes, *([_BOUNDS] if self.bound else []))


def _ratio(regret: Estimate, optimum: Estimate) -> Estimate:
    ratio = regret.scaled(1 / optimum.value)
    if regret.kind is not Kind.EXACT or optimum.kind is Kind.EXACT:
        return ratio
    # The solver's gap is then the only error.
    high = regret.value / optimum.low
    return Estimate(ratio.value, Kind.LOWER_BOUND, ratio.value, high, proved=True)


def evaluate_regret(
    env: EnvSource,
    policy: PolicyLike,
    *,
    episodes: int,
    seed: int | None = None,
    env_kwargs: EnvKwargs = None,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
    solve: bool = False,
) -> RegretReport:
    """Estimates the regret, which is the expected number of attempts to hit the hidden target.

    Where the targets are listed, as in our tasks and with `Targets`, those that few of the episodes
    drew get follow-up episodes. These go into the report's `regret` alone, and `progress` does not
    count them.

    The report shows the optimum of one of our tasks, unless a wrapper may have changed it. For
    another task it shows the square-root bound, where no attempt can hit two targets.

    Args:
        env: A meta-POMDP, as an id, a factory or an instance.
        policy: Any policy that `evaluate` takes.
        episodes: The number of episodes that draw their own target.
        seed: Makes the result repeat exactly.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        max_steps: As in `evaluate`.
        progress: As in `evaluate`.
        solve: Whether to compute the optimum even of a tabular task that is slow to solve.

    Returns:
        A report with the regret, its interval, and each episode's attempts.

    Example:
        >>> from meta_pomdp_wrappers import TabularPolicy
        >>> bandit, coin = "meta_pomdp_gym:MetaPOMDP/Bandit-v0", TabularPolicy([[[0.5, 0.5]]])
        >>> two_arms = {"belief": [0.9, 0.1]}
        >>> report = evaluate_regret(bandit, coin, episodes=1000, seed=0, env_kwargs=two_arms)
        >>> report.regret.low < 2 < report.regret.high
        True
        >>> print(report.optimum)
        1.600 (exact)
    """
    solve = checks.flag("solve", solve)
    policy, log = as_policy(policy), _TargetLog()
    play = partial(count_attempts, env, policy, env_kwargs=env_kwargs, max_steps=max_steps)
    attempts, censored = play(episodes=episodes, seed=seed, progress=progress, reset_hook=log.hook)
    memoryless = log.is_bare and not log.fixes_layout and has_independent_attempts(policy)
    strata = _stratified(play, log, attempts, censored, seed, memoryless=memoryless)
    notes = policy_notes(policy)
    if strata is None:
        strata = StratumCounts.pooled(attempts, censored, memoryless=memoryless)
        notes += (_UNLISTED,)
    elif strata.episodes_needed:
        notes += (_UNTRIED.format(strata.episodes_needed),)
    elif not memoryless and not strata.censored.any():
        notes += (_FIXED_LAYOUT if log.fixes_layout else _MEMORY,)
    least = least_regret(log.envs.values(), solve=solve)
    notes += (_UNSOLVED,) if least.is_unsolved else ()
    return RegretReport(
        attempts, censored, seed, least.optimum, strata, notes, least.bound, least.with_memory
    )


def count_attempts(
    env: EnvSource, policy: PolicyLike, *, env_kwargs: EnvKwargs = None, **arguments: Any
) -> tuple[IntArray, BoolArray]:
    """Returns each episode's attempts and whether it was cut off, for `rollouts`' arguments."""
    with rollouts(env, policy, env_kwargs=env_kwargs, **arguments) as run:
        metric = _AttemptsMetric(run.count)
        run.feed([metric])
    return metric.attempts, metric.censored


class _AttemptsMetric:
    def __init__(self, episodes: int) -> None:
        self.attempts = np.zeros(episodes, dtype=np.int64)
        self.censored = np.zeros(episodes, dtype=np.bool_)

    def add(self, steps: Steps) -> None:
        if not np.count_nonzero(steps.outcome.done):
            return
        attempts, successes = steps.outcome.column("attempts"), steps.outcome.column("is_success")
        if attempts is None or successes is None:
            raise ValueError(
                "env must be a meta-POMDP, whose info has 'attempts' and 'is_success'; "
                "leave MaxEnt out of one of our ids, or wrap another task in MetaPOMDP"
            )
        self.attempts[steps.episodes] = attempts
        self.censored[steps.episodes] = np.logical_not(successes)


def _stratified(
    play: Callable[..., tuple[IntArray, BoolArray]],
    log: _TargetLog,
    attempts: IntArray,
    censored: BoolArray,
    seed: int | None,
    *,
    memoryless: bool,
) -> StratumCounts | None:
    """Plays the follow-up episodes. Returns None where the targets cannot be chosen."""
    if log.beliefs is None:
        return None
    # Where beliefs differ, a target is a pair of a sub-environment and one of its own targets.
    n_rows, n_targets = log.beliefs.shape
    rows = np.arange(len(attempts)) % n_rows
    belief = log.beliefs * np.bincount(rows, minlength=n_rows)[:, None] / len(attempts)
    targets = rows * n_targets + log.targets
    strata = Strata(belief.ravel(), len(attempts))
    if (strata.of_target[targets] < 0).any():  # The belief has changed meanwhile.
        return None
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2,)))
    if len(chosen := strata.follow_ups(targets, rng)):
        numbers = _episode_numbers(chosen // n_targets, n_rows)
        pinned = np.full(numbers.max() + 1, -1)
        pinned[numbers] = chosen % n_targets
        more = _TargetLog(pinned)
        seed = None if seed is None else int(rng.integers(2**31))
        more_attempts, more_censored = play(episodes=len(pinned), seed=seed, reset_hook=more.hook)
        if more.beliefs is None or not np.array_equal(more.beliefs, log.beliefs):
            return None
        targets = np.append(targets, chosen)
        attempts = np.append(attempts, more_attempts[numbers])
        censored = np.append(censored, more_censored[numbers])
    return strata.counts(targets, attempts, censored, memoryless=memoryless)


def _episode_numbers(rows: IntArray, n_rows: int) -> IntArray:
    """Returns the lowest distinct numbers whose remainders on division by `n_rows` are `rows`."""
    order = np.argsort(rows, kind="stable")
    turns = np.empty_like(rows)
    turns[order] = np.arange(len(rows)) - rows[order].searchsorted(rows[order])
    return turns * n_rows + rows


class _TargetLog:
    """Records the target of each episode as it starts, and can choose it.

    Args:
        pinned: The position of the target to give each episode. By default all are drawn.

    Attributes:
        beliefs: One row of probabilities, or a row per sub-environment where those differ. Episode
            `i` has row `i % len(beliefs)`. It is None unless every target came from a list.
        is_bare: Whether no wrapper could carry anything from one attempt to the next.
        fixes_layout: Whether the attempts of an episode share a layout.
        envs: The single or vector environments that it has seen, by `id`.
    """

    def __init__(self, pinned: IntArray | None = None) -> None:
        self.beliefs: FloatArray | None = None
        self.is_bare = True
        self.fixes_layout = False
        self.envs: dict[int, Any] = {}
        self._pinned = pinned
        self._targets: list[int] = []

    @property
    def targets(self) -> IntArray:
        """The position of each episode's target."""
        return np.array(self._targets)

    @contextmanager
    def hook(self, env: Any, count: int) -> Iterator[None]:
        """Surrounds a reset of `env` that starts the next `count` episodes."""
        if id(env) not in self.envs:
            self._inspect(env)
        if self.beliefs is None:
            yield
            return
        if self._pinned is None:
            yield
        else:
            pins, first = np.full(getattr(env, "num_envs", 1), -1), len(self._targets)
            pins[:count] = self._pinned[first : first + count]
            _pin(env, pins)
            try:
                yield
            finally:
                _pin(env, np.full_like(pins, -1))
        targets = _read(env, "target_index")[:count]
        self._targets += targets
        if min(targets) < 0:
            self.beliefs = None

    def _inspect(self, env: Any) -> None:
        beliefs = _beliefs(env)
        if not self.envs:
            self.beliefs = beliefs
        elif not np.array_equal(beliefs, self.beliefs):  # type: ignore[arg-type]
            self.beliefs = None
        self.is_bare &= _is_bare(env)
        self.fixes_layout |= _fixes_layout(env)
        self.envs[id(env)] = env


def _beliefs(env: Any) -> FloatArray | None:
    base = env.unwrapped
    rows: list[Any]
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        # Asking for an attribute that is missing would end an asynchronous worker.
        is_listed = all(base.call("has_wrapper_attr", "listed_belief"))
        rows = list(base.get_attr("listed_belief")) if is_listed else [None]
    elif isinstance(base, VectorEnv):
        rows = list(np.atleast_2d(base.listed_belief)) if hasattr(base, "listed_belief") else [None]
    else:
        rows = _read(env, "listed_belief") if env.has_wrapper_attr("listed_belief") else [None]
    if any(row is None for row in rows):
        return None
    if all(np.array_equal(row, rows[0]) for row in rows):
        return np.array(rows[:1])
    width = max(map(np.size, rows))
    return np.array([np.pad(row, (0, width - np.size(row))) for row in rows])


def _read(env: Any, name: str) -> list[Any]:
    if isinstance(env, gym.Env):
        return [env.get_wrapper_attr(name)]
    base = env.unwrapped
    if isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        return list(base.get_attr(name))
    return getattr(base, name).tolist()


def _pin(env: Any, pins: IntArray) -> None:
    base = env.unwrapped
    if isinstance(env, gym.Env):
        env.set_wrapper_attr("pinned_index", pins.item())
    elif isinstance(base, SyncVectorEnv | AsyncVectorEnv):
        base.set_attr("pinned_index", pins.tolist())
    else:
        base.pinned_index = pins


def _fixes_layout(env: Any) -> bool:
    if isinstance(env.unwrapped, SyncVectorEnv):
        return any(map(_fixes_layout, env.unwrapped.envs))
    return any(getattr(layer, "fixed_layout", False) for layer in layers(env))


def _is_bare(env: Any) -> bool:
    env = next(layer for layer in layers(env) if type(layer) not in TRANSPARENT)
    if isinstance(env, SyncVectorEnv):
        return all(map(_is_bare, env.envs))
    return hasattr(type(env), "listed_belief")
