"""A wrapper that replaces some actions with random ones."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import Range
from meta_pomdp_wrappers._utils.wrappers import Step
from meta_pomdp_wrappers.disturbances.levels import BLOCK_ROWS, LevelWrapper
from meta_pomdp_wrappers.disturbances.parts import UniformActions, require_choice


def check_probability(name: str, value: Any) -> float:
    """Returns `value` as a float from 0 to 1."""
    return checks.number(name, value, minimum=0, maximum=1)


class RandomActions(LevelWrapper):
    """Replaces the whole action with a uniformly random one, at each step with probability `level`.

    The replacement may equal the action that was chosen. A coordinate with no bounds is drawn from
    [-1, 1], and one with a single bound from within 2 of it.

    Args:
        env: Any task with more than one action.
        level: The probability: a number, or a `(low, high)` range to draw one from at each reset.
            `.level` holds the current one.

    Example:
        >>> env = RandomActions(gym.make("Pendulum-v1"), 1.0)
        >>> _ = env.reset(seed=0), env.step([0.0])
        >>> bool(env.unwrapped.last_u != 0)
        True
    """

    check_level = staticmethod(check_probability)

    def __init__(self, env: gym.Env[Any, Any], level: Range) -> None:
        super().__init__(env, level)
        require_choice(env.action_space, self)
        self._uniform = UniformActions(env.action_space, BLOCK_ROWS)
        self._draws: list[float] = []
        self._actions: list[Any] = []

    def step(self, action: Any) -> Step:
        if not self._draws:
            # Each step has both draws, so a higher level replaces the same steps in the same way.
            self._draws = self._rng.random(BLOCK_ROWS).tolist()
            self._seed, self._actions = int(self._rng.integers(2**31)), []
        if self._draws.pop() < self.level:
            self._actions = self._actions or self._uniform.draw(self._seed)
            action = self._actions[len(self._draws)]
        return self._step_task(action)

    def _forget(self) -> None:
        self._draws.clear()
