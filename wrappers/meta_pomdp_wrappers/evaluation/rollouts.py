"""The one loop that steps a policy through episodes. Each kind of report tallies its steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.actions import actions_of
from meta_pomdp_wrappers.checks import IntArray
from meta_pomdp_wrappers.evaluation.actors import Decision, actor_for
from meta_pomdp_wrappers.evaluation.endless import ADVICE, STEPS_PER_CHECK, EpisodeWatch
from meta_pomdp_wrappers.evaluation.episodes import (
    Episodes,
    Outcome,
    Starting,
    open_episodes,
    unwatched,
)
from meta_pomdp_wrappers.making import EnvSource
from meta_pomdp_wrappers.policies import FunctionPolicy, MemoryPolicy, NoisyPolicy, as_policy

Progress = Callable[[int], object]

MAX_EPISODES = 100_000_000
MAX_STEPS = 10_000_000


@dataclass(slots=True)
class Steps:
    """One step of each running episode. No number appears twice in `episodes`."""

    episodes: IntArray
    observations: Any
    decision: Decision
    outcome: Outcome


class Rollouts:
    """Iterates over `Steps` until every episode has ended, and keeps none of them."""

    def __init__(
        self,
        episodes: Episodes,
        count: int,
        policy: Any,
        rng: np.random.Generator,
        max_steps: int,
        progress: Progress | None,
        watch: EpisodeWatch,
    ) -> None:
        batches.check_space(episodes.observation_space)
        self.count = count
        self.actions = actions_of(episodes.action_space)
        fitted = as_policy(policy, (episodes.observation_space, episodes.action_space))
        self.actor = actor_for(fitted, self.actions, rng)
        self._episodes = episodes
        self._max_steps = max_steps
        self._progress = progress
        self._watch = watch

    def __iter__(self) -> Iterator[Steps]:
        steps_since_an_end = 0
        while running := self._episodes.running():
            numbers, observations = running
            decision = self.actor.decide(numbers, observations)
            outcome = self._episodes.step(decision.actions)
            self.actor.observe(numbers, outcome)
            yield Steps(numbers, observations, decision, outcome)
            steps_since_an_end += 1
            if ended := np.count_nonzero(outcome.done):
                steps_since_an_end = 0
                if self._progress:
                    self._progress(int(ended))
            elif steps_since_an_end >= self._max_steps:
                raise ValueError(
                    f"an episode is still running after max_steps={self._max_steps} steps; "
                    f"{ADVICE}, or raise max_steps"
                )
            elif steps_since_an_end % STEPS_PER_CHECK == 0:
                self._watch.check(steps_since_an_end, outcome)


@contextmanager
def rollouts(
    env: EnvSource,
    policy: Any,
    *,
    episodes: int,
    seed: int | None,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
    starting: Starting = unwatched,
) -> Iterator[Rollouts]:
    """Opens the environments for `evaluate` and its like, which document the arguments."""
    episodes = checks.integer("episodes", episodes, maximum=MAX_EPISODES)
    max_steps = checks.integer("max_steps", max_steps)
    if seed is not None:
        seed = checks.integer("seed", seed, minimum=0)
    if progress is not None:
        checks.function("progress", progress)
    policy = as_policy(policy)
    watch = EpisodeWatch(env)
    with ExitStack() as cleanup:
        source = open_episodes(
            watch.source,
            episodes,
            seed,
            cleanup,
            in_turn=_may_keep_state(policy),
            starting=starting,
        )
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(1,)))
        yield Rollouts(source, episodes, policy, rng, max_steps, progress, watch)


def has_memory(policy: Any) -> bool:
    """Tells whether one attempt of the policy may depend on another."""
    return isinstance(policy, MemoryPolicy) or _may_keep_state(policy)


def _may_keep_state(policy: Any) -> bool:
    """A plain function cannot tell one episode from another, so they must not interleave."""
    return isinstance(policy.policy if isinstance(policy, NoisyPolicy) else policy, FunctionPolicy)
