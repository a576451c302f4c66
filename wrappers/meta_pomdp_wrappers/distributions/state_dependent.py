"""Generalized state-dependent exploration (gSDE), whose noise can be held for many steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.distributions.base import Distribution, Moments
from meta_pomdp_wrappers.distributions.gaussian import ClippedGaussian, TanhGaussian


class StateDependentNoise(Distribution):
    """A Gaussian whose noise is `features @ (weight_std * weights)`, for standard normal weights.

    Args:
        marginal: The distribution of the action when the weights are drawn anew.
        std: Its standard deviation before any tanh or clipping, `(batch, dimensions)`.
        features: `(batch, features)`.
        weight_std: `(features, dimensions)`.
    """

    def __init__(
        self,
        marginal: TanhGaussian | ClippedGaussian,
        std: FloatArray,
        features: FloatArray,
        weight_std: FloatArray,
    ) -> None:
        self._marginal = marginal
        self._std = std
        self._features = features
        self._weight_std = weight_std

    def draw_weights(self, rng: np.random.Generator) -> FloatArray:
        """Returns one noise matrix."""
        return rng.standard_normal(self._weight_std.shape) * self._weight_std

    def at_weights(self, weights: FloatArray) -> tuple[NDArray[Any], FloatArray]:
        """Returns the action under each row's matrix, and its marginal log-probability."""
        return self._marginal.at_noise((self._features[:, None] @ weights)[:, 0] / self._std)

    def sample(self, rng: np.random.Generator) -> tuple[NDArray[Any], FloatArray]:
        return self._marginal.sample(rng)

    def log_prob(self, actions: ArrayLike) -> FloatArray:
        return self._marginal.log_prob(actions)

    def mode(self) -> NDArray[Any]:
        return self._marginal.mode()

    @property
    def moments(self) -> Moments:
        return self._marginal.moments
