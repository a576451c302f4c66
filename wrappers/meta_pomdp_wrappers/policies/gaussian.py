"""A function that returns a mean and a log deviation as a policy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.actions import BoxActions
from meta_pomdp_wrappers.distributions import TanhGaussian
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, require_same_actions
from meta_pomdp_wrappers.policies.outputs import output_rows


class GaussianPolicy(DistributionPolicy):
    """A diagonal Gaussian, squashed by tanh and rescaled to the action space, as SAC's is.

    Args:
        fn: Maps a batch of observations to `(mean, log_std)` before the tanh. Each has one row an
            observation, or is one row or number for all of them.
        action_space: A bounded `Box`.

    Example:
        >>> policy = GaussianPolicy(lambda obs: (0.5 * obs, -1.0), spaces.Box(-2, 2, (1,)))
        >>> actions, log_probs = policy.sample(np.zeros((4, 1)), np.random.default_rng(0))
        >>> actions.shape, log_probs.shape
        ((4, 1), (4,))
    """

    def __init__(
        self, fn: Callable[[Any], tuple[ArrayLike, ArrayLike]], action_space: spaces.Space[Any]
    ) -> None:
        box = checks.instance("action_space", action_space, spaces.Box)
        self.fn = checks.function("fn", fn)
        self._actions = BoxActions(box).require_bounds("GaussianPolicy")

    def distribution(self, observations: Any) -> TanhGaussian:
        result = self.fn(observations)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"fn must return (mean, log_std), got {type(result).__name__}")
        count = batches.size(observations)
        mean, log_std = (
            self._rows("mean", result[0], count),
            self._rows("log_std", result[1], count),
        )
        return TanhGaussian(mean, log_std, self._actions)

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> GaussianPolicy:
        require_same_actions(self._actions.space, action_space)
        return self

    def _rows(self, name: str, value: Any, count: int) -> checks.FloatArray:
        rows = output_rows(name, value, count, self._actions.shape)
        if not np.isfinite(rows).all():
            raise ValueError(f"fn must return a finite {name}, got {value}")
        return rows
