"""The base of the disturbances that come between a policy and any task, and their draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import Range
from meta_pomdp_wrappers._utils.wrappers import Step, layers
from meta_pomdp_wrappers.disturbances.base import SeededWrapper

# A block is short enough not to slow a short episode, and small enough for images.
BLOCK_ROWS, _BLOCK_ENTRIES = 64, 1 << 16


def checked_range(name: str, value: Any, check: Callable[[str, Any], Any]) -> tuple[Any, Any]:
    """Returns the ends of a `(low, high)` range, or one number twice, each after `check`."""
    low, high = (check(name, checks.int_if_whole(x)) for x in checks.number_or_range(name, value))
    return low, high


def draw_level(rng: np.random.Generator, low: float, high: float) -> Any:
    """Draws uniformly from a range, or from its whole numbers if its ends are integers.

    It always uses one number of the stream, so that the later draws are the same at every level.
    """
    fraction = rng.random()
    if isinstance(low, int) and isinstance(high, int):
        return low + int(fraction * (high - low + 1))
    return low + fraction * (high - low)


def block_rows(shape: tuple[int, ...]) -> int:
    """Returns for how many steps to draw at once, if each needs an array of this shape."""
    return max(1, min(BLOCK_ROWS, _BLOCK_ENTRIES // max(1, math.prod(shape))))


class LevelWrapper(SeededWrapper):
    """A disturbance whose strength is one number, which may be drawn from a range at each reset.

    Attributes:
        level: The level of this episode.
    """

    check_level: Callable[[str, Any], Any] = staticmethod(checks.non_negative)

    def __init__(self, env: gym.Env[Any, Any], level: Range, **arguments: Any) -> None:
        super().__init__(env, level=level, **arguments)
        self._range = checked_range("level", level, self.check_level)
        self.level = self._range[0]
        self._rng = np.random.default_rng()
        self._autoresets = any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env))
        self._has_ended = False

    def _begin_episode(self, rng: np.random.Generator) -> None:
        self._rng, self._has_ended = rng, False
        self.level = draw_level(rng, *self._range)
        self._forget()

    def _forget(self) -> None:
        """Drops what was drawn or stored for the last episode."""
        raise NotImplementedError

    def _step_task(self, action: Any) -> Step:
        """Steps the task, and begins a new episode if an `Autoreset` inside has begun one."""
        result = self.env.step(action)
        if self._autoresets:
            if self._has_ended:
                self._begin_episode(self._next_stream())
            self._has_ended = result[2] or result[3]
        return result  # type: ignore[return-value]
