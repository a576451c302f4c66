"""What a distribution offers, and the one with no randomness."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meta_pomdp_wrappers.actions import Actions, BoxActions
from meta_pomdp_wrappers.checks import FloatArray


class Distribution(ABC):
    """One distribution over actions for each row of a batch, in `Policy`'s conventions."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[NDArray[Any], FloatArray]:
        """Returns one action a row, and its log-probability."""

    @abstractmethod
    def log_prob(self, actions: ArrayLike) -> FloatArray:
        """Returns the log-probability of one given action a row."""

    @abstractmethod
    def mode(self) -> NDArray[Any]:
        """Returns the action that is taken with the noise turned off."""

    def moments(self) -> tuple[FloatArray, FloatArray]:
        """Returns the mean and variance of the executed action, on the rescaled box."""
        raise TypeError("only Box actions have moments")


class Deterministic(Distribution):
    """Certain actions. On a `Box` that is a point mass, whose density is infinite."""

    def __init__(self, chosen: NDArray[Any], actions: Actions) -> None:
        self._chosen = chosen
        self._actions = actions
        self._log_prob = -actions.point_entropy

    def sample(self, rng: np.random.Generator) -> tuple[NDArray[Any], FloatArray]:
        return self._chosen, np.full(len(self._chosen), self._log_prob)

    def log_prob(self, actions: ArrayLike) -> FloatArray:
        same = (self._actions.checked(actions) == self._chosen).reshape(len(self._chosen), -1)
        return np.where(same.all(axis=1), self._log_prob, -np.inf)

    def mode(self) -> NDArray[Any]:
        return self._chosen

    def moments(self) -> tuple[FloatArray, FloatArray]:
        if not isinstance(self._actions, BoxActions):
            return super().moments()
        mean = self._actions.to_unit(self._chosen)
        return mean, np.zeros_like(mean)
