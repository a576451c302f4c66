"""Wrappers that make observations or actions arrive late.

Gymnasium's `DelayObservation` shows zeros until the first observation arrives. They may lie
outside the space, or be a real state that the task is not in, and its delay cannot be drawn anew.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.batches import snapshot
from meta_pomdp_wrappers._utils.checks import Range
from meta_pomdp_wrappers._utils.wrappers import Step
from meta_pomdp_wrappers.disturbances.levels import LevelWrapper
from meta_pomdp_wrappers.disturbances.parts import Space, is_box, map_parts, require_choice

MAX_DELAY = 1000


def check_delay(name: str, value: Any) -> int:
    """Returns `value` as a whole number of steps, from 0 to `MAX_DELAY`."""
    if not checks.number(name, value, minimum=0).is_integer():
        raise ValueError(f"{name} must be a whole number of steps, got {value}")
    return checks.integer(name, int(value), minimum=0, maximum=MAX_DELAY)


class _Delay(LevelWrapper):
    check_level = staticmethod(check_delay)

    def __init__(self, env: gym.Env[Any, Any], level: Range, **arguments: Any) -> None:
        super().__init__(env, level, **arguments)
        self._queue: deque[Any] = deque()

    def _forget(self) -> None:
        self._queue.clear()

    def _step_task(self, action: Any) -> Step:
        result = super()._step_task(action)
        # Each attempt of a meta-POMDP starts as an episode does.
        if result[4].get("attempt_ended") and not result[2]:
            self._forget()
        return result

    def _delayed(self, value: Any) -> Any:
        if not self.level:
            return value
        if not self._queue:
            self._queue.extend(snapshot(self._filler(value)) for _ in range(self.level))
        # Its owner may write the next value into the same array.
        self._queue.append(snapshot(value))
        return self._queue.popleft()

    def _filler(self, first: Any) -> Any:
        """Returns what is used until the first value arrives."""
        return first


class ObservationDelay(_Delay):
    """Shows the observation of `level` steps ago, or the episode's first until there is one.

    Rewards, `info` and the end of an episode arrive on time.

    Args:
        env: Any task.
        level: The delay in steps, at most 1,000: a whole number, or a `(low, high)` range, both
            ends included, to draw one from at each reset. `.level` holds the current one.

    Example:
        >>> env = ObservationDelay(gym.make("FrozenLake-v1", is_slippery=False), 1)
        >>> env.reset(seed=0)[0], [env.step(2)[0] for _ in range(3)]
        (0, [0, 1, 2])
    """

    def __init__(self, env: gym.Env[Any, Any], level: Range) -> None:
        super().__init__(env, level)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return self._delayed(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self._step_task(action)
        return self._delayed(observation), reward, terminated, truncated, info


class ActionDelay(_Delay):
    """Executes each action `level` steps after it was chosen.

    Args:
        env: Any task with more than one action.
        level: The delay in steps, at most 1,000: a whole number, or a `(low, high)` range, both
            ends included, to draw one from at each reset. `.level` holds the current one.
        initial_action: What is executed until the first action arrives. By default a continuous
            action is 0, or the point of its box that is nearest to 0, like a motor that has had no
            command. No discrete action is neutral on every task, so the policy's first is used.

    Example:
        >>> env = ActionDelay(gym.make("FrozenLake-v1", is_slippery=False), 1, initial_action=0)
        >>> env.reset(seed=0)[0], [env.step(action)[0] for action in (2, 2, 1, 1)]
        (0, [0, 1, 2, 6])
    """

    def __init__(self, env: gym.Env[Any, Any], level: Range, initial_action: Any = None) -> None:
        super().__init__(env, level, initial_action=initial_action)
        space = env.action_space
        require_choice(space, self)
        if initial_action is not None:
            initial_action = map_parts(_as_array, space, initial_action)
            if initial_action not in space:
                raise ValueError(f"initial_action must be in {space}, got {initial_action!r}")
        self._initial_action = initial_action

    def step(self, action: Any) -> Step:
        return self._step_task(self._delayed(action))

    def _filler(self, first: Any) -> Any:
        if self._initial_action is not None:
            return self._initial_action
        return map_parts(_idle, self.action_space, first)


def _as_array(space: Space, action: Any) -> Any:
    return np.array(action, dtype=space.dtype) if is_box(space) else action


def _idle(space: Space, first: Any) -> Any:
    return np.zeros_like(space.low).clip(space.low, space.high) if is_box(space) else first
