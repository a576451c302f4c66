"""Wrappers that add Gaussian noise to observations and to actions."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray, Range
from meta_pomdp_wrappers._utils.wrappers import Step, reset_needed
from meta_pomdp_wrappers.disturbances.base import NoEffectError
from meta_pomdp_wrappers.disturbances.levels import LevelWrapper, block_rows
from meta_pomdp_wrappers.disturbances.parts import (
    Space,
    each_part,
    finite_bounds,
    is_box,
    map_parts,
)
from meta_pomdp_wrappers.disturbances.spread import NUMBERS, observation_spread, require_numbers


class _BoxNoise:
    """The noise on one `Box`, which is drawn for many steps at a time."""

    def __init__(self, box: spaces.Box, scale: FloatArray) -> None:
        self.low, self.high, self.dtype = box.low, box.high, box.low.dtype
        self.is_bounded = bool(np.isfinite([box.low, box.high]).any())
        self.rows: list[FloatArray] = []
        self._scale = scale

    def next(self, rng: np.random.Generator, level: float) -> FloatArray:
        if not self.rows:
            shape = self._scale.shape
            block = rng.standard_normal((block_rows(shape), *shape)) * (level * self._scale)
            block = block if self.dtype.kind == "f" else np.rint(block)
            self.rows = list(block[::-1])
        return self.rows.pop()


class _Noise(LevelWrapper):
    """Adds noise to each part of a space that has a scale."""

    _space: Space | None = None

    def _set_scales(self, space: Space, scales: Any) -> bool:
        """Returns whether any part gets noise."""
        self._space = space
        self._noises = map_parts(
            lambda box, scale: _BoxNoise(box, scale) if np.any(scale) else None, space, scales
        )
        return any(noise for _, noise in each_part(space, self._noises))

    def _forget(self) -> None:
        if self._space is not None:
            for _, noise in each_part(self._space, self._noises):
                if noise:
                    noise.rows.clear()

    def _noisy(self, value: Any) -> Any:
        if not self.level:
            return value
        if self._space is None:
            raise reset_needed()
        return map_parts(self._add, self._space, self._noises, value)

    def _add(self, _: Space, noise: _BoxNoise | None, value: Any) -> Any:
        raise NotImplementedError


class ObservationNoise(_Noise):
    """Adds Gaussian noise to each observation, in units of each coordinate's own spread.

    The result keeps its dtype and is clipped to the observation space, which stays as it is.
    Integers, such as pixels, are rounded. Parts that are not a `Box` pass unchanged.

    Args:
        env: A task whose observations are a `Box`, or a `Dict` or `Tuple` that holds one.
        level: The noise's standard deviation divided by the spread: a number, or a `(low, high)`
            range to draw one from at each reset. `.level` holds the current one.
        spread: One number, or one per coordinate, laid out as an observation is. A coordinate with
            spread 0 and a key that is left out get no noise. By default it is
            `observation_spread(env)`, which is measured at the first reset and kept as `.spread`.

    Example:
        >>> env = ObservationNoise(gym.make("Pendulum-v1"), 0.1, spread=[0, 0, 2.0])
        >>> seen, true = env.reset(seed=0)[0], env.env.reset(seed=0)[0]
        >>> (seen == true).tolist()
        [True, True, False]
    """

    def __init__(self, env: gym.Env[Any, Any], level: Range, spread: Any = None) -> None:
        super().__init__(env, level, spread=spread)
        require_numbers(env.observation_space)
        self.spread: Any = None
        if spread is not None:
            self._use(spread)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if self.spread is None and self._range[1]:
            self._use(observation_spread(self.env))
        observation, info = super().reset(seed=seed, options=options)
        return self._noisy(observation), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self._step_task(action)
        return self._noisy(observation), reward, terminated, truncated, info

    def _use(self, spread: Any) -> None:
        self.spread = _checked_spread("spread", spread, self.observation_space)
        if not self._set_scales(self.observation_space, self.spread):
            raise NoEffectError("spread is 0 for every coordinate, so there would be no noise")

    def _add(self, _: Space, noise: _BoxNoise | None, value: Any) -> Any:
        if noise is None:
            return value
        noisy = value + noise.next(self._rng, self.level)
        if noise.is_bounded:
            # Some tasks leave their own bounds, and clipping that would be a second disturbance.
            noisy = np.maximum(noisy, np.minimum(noise.low, value))
            noisy = np.minimum(noisy, np.maximum(noise.high, value))
        return np.asarray(noisy, dtype=noise.dtype)


class ActionNoise(_Noise):
    """Adds Gaussian noise to each continuous action, and clips the result to the action box.

    An action outside the box is clipped first, so that it cannot escape the noise. Discrete parts
    of an action pass unchanged; `RandomActions` disturbs those.

    Args:
        env: A task whose actions are a `Box` of floats, or a `Dict` or `Tuple` that holds one.
        level: The noise's standard deviation on the box rescaled to [-1, 1], or in the action's
            own units where it has no bound: a number, or a `(low, high)` range to draw one from at
            each reset. `.level` holds the current one.

    Example:
        >>> env = ActionNoise(gym.make("Pendulum-v1"), 0.1)
        >>> _ = env.reset(seed=0), env.step(np.zeros(1, dtype=np.float32))
        >>> bool(0 < abs(env.unwrapped.last_u) < 1)
        True
    """

    def __init__(self, env: gym.Env[Any, Any], level: Range) -> None:
        super().__init__(env, level)
        space = env.action_space
        if not self._set_scales(space, map_parts(_half_width, space)):
            raise NoEffectError(f"ActionNoise needs continuous actions, got {space}")

    def step(self, action: Any) -> Step:
        return self._step_task(self._noisy(action))

    def _add(self, _: Space, noise: _BoxNoise | None, value: Any) -> Any:
        if noise is None:
            return value
        value = np.minimum(np.maximum(value, noise.low), noise.high)
        noisy = value + noise.next(self._rng, self.level)
        return np.asarray(np.minimum(np.maximum(noisy, noise.low), noise.high), dtype=noise.dtype)


def _half_width(space: Space) -> Any:
    if not is_box(space):
        return 0.0
    low, high = finite_bounds(space)
    return (high - low) / 2


def _checked_spread(name: str, spread: Any, space: Space) -> Any:
    """Returns an array for each `Box` of numbers, and 0 for any other part."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        if isinstance(spread, Real):
            spread = dict.fromkeys(parts, spread)
        elif isinstance(spread, list | tuple) and len(spread) == len(parts):
            spread = dict(enumerate(spread))
        if not isinstance(spread, Mapping) or spread.keys() - parts.keys():
            raise ValueError(f"{name} must be a number or have the parts of {space}")
        found = {k: _checked_spread(f"{name}[{k!r}]", spread.get(k, 0), parts[k]) for k in parts}
        return found if isinstance(space, spaces.Dict) else tuple(found.values())
    if not is_box(space, NUMBERS):
        return 0.0
    array = checks.float_array(name, spread)
    if array.shape not in ((), space.shape):
        raise ValueError(f"{name} must be a number or have shape {space.shape}, got {array.shape}")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} must be finite and non-negative, got {spread!r}")
    return np.broadcast_to(array, space.shape)
