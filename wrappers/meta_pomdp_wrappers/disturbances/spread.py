"""Measures how much each coordinate of an observation varies, which is the unit of its noise."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy, deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers._utils.wrappers import InnerMonitor, layers, require_env
from meta_pomdp_wrappers.adversaries.reward import AdversaryWrapper
from meta_pomdp_wrappers.disturbances.base import NoEffectError, SeededWrapper
from meta_pomdp_wrappers.disturbances.parts import (
    Space,
    UniformActions,
    each_part,
    is_box,
    map_parts,
)

STEPS = 2000
# What is drawn once per episode, such as a goal, shows its spread only over several episodes.
EPISODE_STEPS = 200
NUMBERS = "fiu"

# These are disturbances, or leave observations as they are and keep records that must not grow.
_LEFT_OUT = (
    SeededWrapper,
    AdversaryWrapper,
    wrappers.HumanRendering,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
)


def observation_spread(env: gym.Env[Any, Any]) -> Any:
    """Returns the standard deviation of each coordinate of a task's observations.

    It runs a copy of the task, without its disturbances, for 2,000 steps of uniformly random
    actions from a fixed seed, in episodes of at most 200 steps. So the result depends on no policy.

    What no sensor measures has spread 0: a part that is not a `Box` of numbers, a flag that is
    only ever 0 or 1, and a clock, which has bounds 0 and 1 and moves by the same amount per step.

    Args:
        env: A task whose observations hold a `Box`.

    Returns:
        An array of the observation's shape, or a dict or tuple of them, laid out as it is.

    Example:
        >>> observation_spread(gym.make("Pendulum-v1")).shape
        (3,)
    """
    require_env(env)
    space = env.observation_space
    require_numbers(space)
    moments = map_parts(lambda part: _Moments(part) if is_box(part, NUMBERS) else None, space)
    with _stand_in(env) as task:
        for observation, is_first in _random_walk(task):
            for _, each, value in each_part(space, moments, observation):
                if each:
                    each.add(value, is_first)
    spread = map_parts(lambda _, each: each.spread() if each else 0.0, space, moments)
    if not any(np.any(each) for _, each in each_part(space, spread)):
        raise NoEffectError(
            "ObservationNoise finds no coordinate that varies under random actions, other than "
            "flags and clocks; give it a `spread`"
        )
    return spread


def require_numbers(space: Space) -> None:
    """Raises `NoEffectError` unless observations hold numbers to which noise could be added."""
    if not any(is_box(part, NUMBERS) for (part,) in each_part(space)):
        raise NoEffectError(f"ObservationNoise needs a Box of numbers in observations, got {space}")


class _Moments:
    """Running sums for one `Box`, since 2,000 images would take too much memory to keep."""

    def __init__(self, box: spaces.Box) -> None:
        self._count = 0
        self._origin = self._last = np.zeros(box.shape)
        self._sum, self._squares = np.zeros(box.shape), np.zeros(box.shape)
        self._is_flag = np.ones(box.shape, dtype=bool)
        self._is_clock = (box.low == 0) & (box.high == 1)
        self._tick: FloatArray | None = None

    def add(self, value: Any, is_first: bool) -> None:
        value = np.array(value, dtype=np.float64)
        if not self._count:
            self._origin = value  # Sums about a nearby point lose no digits.
        self._count += 1
        with np.errstate(invalid="ignore", over="ignore"):
            offset = value - self._origin
            self._sum += offset
            self._squares += offset * offset
            self._is_flag &= (value == 0) | (value == 1)
            if not is_first and self._is_clock.any():
                self._tick = value - self._last if self._tick is None else self._tick
                self._is_clock &= np.abs(value - self._last - self._tick) < 1e-6
        self._last = value

    def spread(self) -> FloatArray:
        with np.errstate(invalid="ignore", over="ignore"):
            variance = self._squares / self._count - (self._sum / self._count) ** 2
            is_clock = self._is_clock & (self._tick is not None and self._tick != 0)
            is_measured = np.isfinite(variance) & ~self._is_flag & ~is_clock
            return np.where(is_measured, np.sqrt(np.maximum(variance, 0)), 0.0)


def _random_walk(env: gym.Env[Any, Any]) -> Iterator[tuple[Any, bool]]:
    """Yields each observation, and whether it is the first of an episode or an attempt."""
    yield env.reset(seed=0)[0], True
    steps = 0
    for action in UniformActions(env.action_space, STEPS).draw(seed=1):
        observation, _, terminated, truncated, info = env.step(action)
        yield observation, info.get("attempt_ended", False) and not terminated
        steps += 1
        if terminated or truncated or steps == EPISODE_STEPS:
            steps = 0
            yield env.reset()[0], True


@contextmanager
def _stand_in(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """Yields an environment with the undisturbed observations of `env`, to run in its place."""
    # Whoever holds a `Monitor` has imported its module.
    sb3 = sys.modules.get("stable_baselines3.common.monitor")
    left_out = (*_LEFT_OUT, sb3.Monitor) if sb3 else _LEFT_OUT
    task, *around = reversed(list(layers(env)))
    with ExitStack() as cleanup:
        twin = _copy_of(task, {}) or task
        if twin is task:
            # A seeded reset replaces the generator, so the one that is put back has not moved.
            state = {"_np_random": task._np_random, "_np_random_seed": task._np_random_seed}
            cleanup.callback(vars(task).update, state)
        elif isinstance(task, gym.utils.EzPickle):
            # Any other copy may share a handle to a simulator, which must stay open.
            cleanup.callback(twin.close)
        if twin.render_mode == "human":
            cleanup.callback(setattr, twin, "render_mode", "human")
            twin.render_mode = None
        copies = {id(task): twin}
        for layer in around:
            if not isinstance(layer, left_out):
                monitors = (each for each in vars(layer).values() if isinstance(each, InnerMonitor))
                copies |= dict.fromkeys(map(id, monitors))
                inner, twin = twin, _copy_of(layer, copies) or copy(layer)
                twin.env = inner
            copies[id(layer)] = twin
        yield twin


def _copy_of(layer: Any, copies: dict[int, Any]) -> Any:
    """Returns a deep copy that refers to `copies`, or None if it holds a file, a lock or such."""
    try:
        return deepcopy(layer, dict(copies))
    except Exception:
        return None
