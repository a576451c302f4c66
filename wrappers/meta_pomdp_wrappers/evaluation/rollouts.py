"""The one loop that steps a policy through episodes, and feeds each step to a list of metrics."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.checks import IntArray
from meta_pomdp_wrappers.adversaries import LearningAdversary
from meta_pomdp_wrappers.evaluation.actors import Actor, Decision, actor_for, may_keep_state
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvPool, EnvSource, spaces_of
from meta_pomdp_wrappers.evaluation.episodes import (
    Episodes,
    ResetHook,
    SingleEpisodes,
    StepResult,
    VectorEpisodes,
    no_hook,
    time_limit,
)
from meta_pomdp_wrappers.policies.actions import Actions, actions_of
from meta_pomdp_wrappers.policies.adapt import as_policy
from meta_pomdp_wrappers.policies.interfaces import PolicyLike, TaskAwarePolicy

Progress = Callable[[int], object]

MAX_EPISODES = 100_000_000
MAX_STEPS = 10_000_000
LONG_STEPS = 10_000
LONG_SECONDS = 20.0
ENDLESS_STEPS = 100_000
_STEPS_PER_CHECK = 100
_ADVICE = (
    "give the environment a time limit with max_episode_steps, as in gym.make(id, "
    "max_episode_steps=1000) or --env-kwarg max_episode_steps=1000"
)


class LongEpisodeWarning(UserWarning):
    """An episode with no time limit has run for `LONG_STEPS` steps or `LONG_SECONDS`."""


class EndlessEpisodeWarning(LongEpisodeWarning):
    """An episode with no time limit has run for `ENDLESS_STEPS` steps."""


@dataclass(slots=True)
class Steps:
    """One step of each running episode. No number appears twice in `episodes`."""

    episodes: IntArray
    observations: Any
    decision: Decision
    outcome: StepResult


class Metric(Protocol):
    """Accumulates one quantity for each episode."""

    def add(self, steps: Steps) -> None:
        """Counts one step of each running episode."""


@contextmanager
def rollouts(
    env: EnvSource | EnvPool,
    policy: PolicyLike,
    *,
    episodes: int,
    seed: int | None,
    env_kwargs: EnvKwargs = None,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
    reset_hook: ResetHook = no_hook,
) -> Iterator[Rollouts]:
    """Prepares the episodes of one evaluation. `evaluate` documents most of the arguments.

    Usually only the first reset of each environment is seeded. A pool that is passed as `env` is
    shared between runs: it stays open, and every episode is seeded, so all have the same starts.
    """
    episodes = checks.integer("episodes", episodes, maximum=MAX_EPISODES)
    max_steps = checks.integer("max_steps", max_steps)
    if seed is not None:
        seed = checks.integer("seed", seed, minimum=0)
    policy = as_policy(policy)
    is_shared = isinstance(env, EnvPool)
    with ExitStack() as cleanup:
        if not isinstance(env, EnvPool):
            env = cleanup.enter_context(closing(EnvPool(env, env_kwargs)))
        in_turn = may_keep_state(policy)
        # A native vector form need not have the methods of its single environment.
        reads_masks = isinstance(policy, TaskAwarePolicy) and policy.reads_masks
        envs = env.take(1) if in_turn else env.take(episodes, native=not (is_shared or reads_masks))
        first, n_envs = (envs[0], len(envs)) if isinstance(envs, list) else (envs, 1)
        if seed is not None and env.is_instance:
            _restore_adversaries_later(first, cleanup)
        seeds = _reset_seeds(seed, episodes if is_shared else n_envs)
        source = (
            SingleEpisodes(envs, episodes, seeds, reset_hook)
            if isinstance(envs, list)
            else VectorEpisodes(envs, episodes, seeds, reset_hook)
        )
        spaces = spaces_of(first)
        batches.check_space(spaces[0])
        actions = actions_of(spaces[1])
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
        actor = actor_for(as_policy(policy, spaces), actions, rng, source)
        yield Rollouts(episodes, actions, actor, source, progress, _Watchdog(first, max_steps))


@dataclass
class Rollouts:
    """Iterates over `Steps` until all `count` episodes have ended, and keeps none of them."""

    count: int
    actions: Actions
    actor: Actor
    _episodes: Episodes
    _progress: Progress | None
    _watchdog: _Watchdog

    def feed(self, metrics: Sequence[Metric]) -> None:
        """Runs every episode, and gives each step to each metric."""
        for steps in self:
            for metric in metrics:
                metric.add(steps)

    def __iter__(self) -> Iterator[Steps]:
        steps_since_an_end = 0
        while running := self._episodes.running():
            numbers, observations = running
            decision = self.actor.decide(numbers, observations)
            outcome = self._episodes.step(decision.actions)
            self.actor.observe(numbers, outcome)
            yield Steps(numbers, observations, decision, outcome)
            if ended := np.count_nonzero(outcome.done):
                steps_since_an_end = 0
                if self._progress:
                    self._progress(int(ended))
            else:
                steps_since_an_end += 1
                self._watchdog.check(steps_since_an_end, outcome)


class _Watchdog:
    """Warns of an episode that may never end, once per kind of warning, and finally stops it."""

    def __init__(self, env: Any, max_steps: int) -> None:
        self._env = env
        self._max_steps = max_steps
        self._since = 0.0
        self._warned: set[type[Warning]] = set()

    def check(self, steps: int, outcome: StepResult) -> None:
        """Takes the number of steps since an episode last ended, and the latest of them."""
        if steps >= self._max_steps:
            raise ValueError(
                f"an episode is still running after max_steps={self._max_steps} steps; "
                f"{_ADVICE}, or raise max_steps"
            )
        if steps % _STEPS_PER_CHECK:
            return
        if steps == _STEPS_PER_CHECK:
            self._since = time.monotonic()
        if steps < LONG_STEPS and time.monotonic() - self._since < LONG_SECONDS:
            return
        category = LongEpisodeWarning if steps < ENDLESS_STEPS else EndlessEpisodeWarning
        if category in self._warned:
            return
        self._warned.add(category)
        # A meta-POMDP whose attempts end is bounded by its max_attempts.
        attempts = outcome.column("attempts")
        if (attempts is None or not np.all(attempts)) and not time_limit(self._env):
            message = f"an episode is still running after {steps:,} steps, and may never end; "
            warnings.warn(message + _ADVICE, category, stacklevel=5)


def _reset_seeds(seed: int | None, count: int) -> Iterator[int]:
    """Returns the seeds of the first `count` resets. A larger count begins with the same ones."""
    if seed is None:
        return iter(())
    return map(int, np.random.SeedSequence(seed, spawn_key=(0,)).generate_state(count) >> 1)


def _restore_adversaries_later(env: Any, cleanup: ExitStack) -> None:
    """A seeded reset returns a learning adversary to its initial state. `cleanup` undoes that."""
    adversary = getattr(env, "adversary", None)
    if isinstance(adversary, LearningAdversary):
        cleanup.callback(adversary.load_state_dict, deepcopy(adversary.state_dict()))
    for inner in [env.env] if hasattr(env, "env") else getattr(env, "envs", ()):
        _restore_adversaries_later(inner, cleanup)
