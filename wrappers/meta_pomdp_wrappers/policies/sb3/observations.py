"""Brings raw observations into the form that an SB3 network was trained on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces


@dataclass(frozen=True)
class ObservationScaler:
    """The part of a `VecNormalize` that acts on observations, under the same attribute names.

    Attributes:
        obs_rms: An object with `mean` and `var`, or a dict of them for `Dict` observations.
        clip_obs: The largest magnitude of a scaled observation.
        epsilon: What is added to the variance.
    """

    obs_rms: Any
    clip_obs: float = 10.0
    epsilon: float = 1e-8

    def __call__(self, observations: Any) -> Any:
        if isinstance(self.obs_rms, dict):
            scaled = {key: self._scale(observations[key], rms) for key, rms in self.obs_rms.items()}
            return {**observations, **scaled}
        return self._scale(observations, self.obs_rms)

    def check(self, space: spaces.Space[Any]) -> None:
        """Raises `ValueError` unless these statistics describe observations from `space`."""
        expected: Any = _shapes(space)
        if isinstance(self.obs_rms, dict):
            found: Any = {key: np.shape(rms.mean) for key, rms in self.obs_rms.items()}
            fits = isinstance(expected, dict) and found.items() <= expected.items()
        else:
            found = np.shape(self.obs_rms.mean)
            fits = found == expected
        if not fits:
            raise ValueError(
                f"the VecNormalize statistics have shape {found}, but the model observes {expected}"
            )

    def _scale(self, values: Any, rms: Any) -> Any:
        scaled = (values - rms.mean) / np.sqrt(rms.var + self.epsilon)
        return np.minimum(np.maximum(scaled, -self.clip_obs), self.clip_obs)


def require_same_observations(own: spaces.Space[Any], given: spaces.Space[Any]) -> None:
    """Raises `ValueError` unless a network built for `own` can read observations from `given`."""
    if not _readable(own, given):
        raise ValueError(
            f"the model observes {_describe(own)}, but the env gives {_describe(given)}"
        )


def _readable(own: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(_readable(own[key], given[key]) for key in own)
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        # Bounds may differ, since a network ignores them. SB3 moves an image's channels first.
        return own.shape == given.shape or (
            len(given.shape) == 3 and own.shape == (given.shape[2], *given.shape[:2])
        )
    return own == given


def _shapes(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: part.shape for key, part in space.items()}
    return space.shape


def _describe(space: spaces.Space[Any]) -> str:
    if isinstance(space, spaces.Box | spaces.Dict):
        return f"a {type(space).__name__} of shape {_shapes(space)}"
    return str(space)
