"""Warns early about an episode that may never end."""

from __future__ import annotations

import time
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from meta_pomdp_wrappers.base import layers
from meta_pomdp_wrappers.evaluation.episodes import Outcome
from meta_pomdp_wrappers.making import EnvSource, make_copy

LONG_STEPS = 10_000
LONG_SECONDS = 20.0
ENDLESS_STEPS = 100_000
STEPS_PER_CHECK = 100
ADVICE = (
    "give the environment a time limit with max_episode_steps, as in gym.make(id, "
    "max_episode_steps=1000) or --env-kwarg max_episode_steps=1000"
)


class LongEpisodeWarning(UserWarning):
    """An episode with no time limit has run for `LONG_STEPS` steps or `LONG_SECONDS`."""


class EndlessEpisodeWarning(LongEpisodeWarning):
    """An episode with no time limit has run for `ENDLESS_STEPS` steps."""


class EpisodeWatch:
    """Gives each of those warnings at most once in an evaluation.

    Attributes:
        source: What to make the environments from, so that the watch sees what a factory makes.
    """

    def __init__(self, source: EnvSource) -> None:
        is_factory = callable(source) and not isinstance(source, gym.Env | VectorEnv)
        self._given = self._env = source
        self.source: EnvSource = self._make if is_factory else source
        self._since = 0.0
        self._warned: set[type[Warning]] = set()

    def check(self, steps: int, outcome: Outcome) -> None:
        """Takes every `STEPS_PER_CHECK`th of the `steps` since an episode last ended."""
        if steps == STEPS_PER_CHECK:
            self._since = time.monotonic()
        if steps < LONG_STEPS and time.monotonic() - self._since < LONG_SECONDS:
            return
        category = LongEpisodeWarning if steps < ENDLESS_STEPS else EndlessEpisodeWarning
        if category in self._warned:
            return
        self._warned.add(category)
        # A meta-POMDP whose attempts end is bounded by its max_attempts.
        attempts = outcome.column("attempts")
        if (attempts is None or not np.all(attempts)) and not _has_time_limit(self._env):
            message = f"an episode is still running after {steps:,} steps, and may never end; "
            warnings.warn(message + ADVICE, category, stacklevel=4)

    def _make(self) -> gym.Env[Any, Any]:
        self._env = made = make_copy(self._given)
        return made


def _has_time_limit(env: Any) -> bool:
    """Tells whether an id, or a scalar or vector environment, declares a time limit."""
    if isinstance(env, str):
        with make_copy(env) as made:
            return _has_time_limit(made)
    *wrappers, task = layers(env)
    if any(isinstance(wrapper, TimeLimit) for wrapper in wrappers):
        return True
    if not isinstance(task, VectorEnv):
        return False
    if hasattr(task, "envs"):
        return all(map(_has_time_limit, task.envs))
    spec = task.spec
    return bool(spec and (spec.kwargs.get("max_episode_steps") or spec.max_episode_steps or 0) > 0)
