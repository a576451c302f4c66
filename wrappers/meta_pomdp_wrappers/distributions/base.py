"""What a distribution offers, and the one with no randomness."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meta_pomdp_wrappers import batches
from meta_pomdp_wrappers.actions import Actions, BoxActions
from meta_pomdp_wrappers.checks import FloatArray


@dataclass(slots=True)
class Moments:
    """The mean and variance of a batch of executed `Box` actions, on the rescaled box.

    They are computed when called, from `inputs` that have one row an action, so that those of many
    steps can be computed at once.
    """

    function: Callable[..., tuple[FloatArray, FloatArray]]
    inputs: tuple[Any, ...]

    def __call__(self) -> tuple[FloatArray, FloatArray]:
        return self.function(*self.inputs)

    @staticmethod
    def join(parts: Sequence[Moments]) -> Moments:
        """Returns the moments of several batches from one policy as those of one."""
        return Moments(parts[0].function, batches.join([part.inputs for part in parts]))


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

    @property
    def moments(self) -> Moments:
        """The mean and variance of the executed action."""
        return Moments(_no_moments, ())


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

    @property
    def moments(self) -> Moments:
        return Moments(self._moments, (self._chosen,))

    def _moments(self, chosen: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
        if not isinstance(self._actions, BoxActions):
            _no_moments()
        mean = self._actions.to_unit(chosen)
        return mean, np.zeros_like(mean)


def _no_moments() -> NoReturn:
    raise TypeError("only Box actions have moments")
