"""Observations as rows of numbers, which adversaries predict actions from."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.checks import FloatArray

MAX_FEATURES = 1024
# Sums of numbers up to this size cannot overflow.
_HUGE = 1e300
# The middle 98% of a Gaussian is this many standard deviations wide.
_SPAN = 4.65
# A column that varies by less than this fraction of its size is constant but for rounding.
_RESOLUTION = 1e-12
# Standardised values are clipped to this many scales.
_REACH = 6.0


def feature_count(space: spaces.Space[Any] | None) -> int:
    """Returns the length of a flattened observation, which must be within the limit."""
    if space is None:
        return 0
    if not space.is_np_flattenable or spaces.flatdim(space) > MAX_FEATURES:
        raise ValueError(
            f"observation_space must flatten to at most {MAX_FEATURES:,} numbers, and {space} "
            "does not; leave it out to ignore observations"
        )
    return spaces.flatdim(space)


def is_flat(space: spaces.Space[Any] | None) -> bool:
    """Whether an observation from `space` needs no flattening."""
    return space is None or (isinstance(space, spaces.Box) and len(space.shape) == 1)


def flatten(space: spaces.Space[Any] | None, observations: Any, count: int) -> FloatArray:
    """Returns a batch as `(batch, features)`, or `count` empty rows if `space` is None."""
    if space is None:
        return np.empty((count, 0))
    if not isinstance(space, spaces.Box):
        rows = range(batches.size(observations))
        flat = [spaces.flatten(space, batches.take(observations, row)) for row in rows]
        return np.array(flat, dtype=np.float64)
    features = checks.float_array("observations", observations)
    if features.shape[1:] != space.shape:
        raise ValueError(f"observations must be a batch from {space}, got {features.shape}")
    return features.reshape(len(features), space.low.size)


class Standardiser:
    """Shifts and scales columns by estimates that a few wild values cannot move.

    A column that has never varied has the scale 0, and is standardised to 0.
    """

    def __init__(self, centre: FloatArray, scale: FloatArray) -> None:
        self.centre, self.scale = centre, scale
        self._low, self._high = centre - _REACH * scale, centre + _REACH * scale
        self._inverse = 1 / np.maximum(scale, 1 / _HUGE)

    def apply(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Writes the standardised rows to `out`. They are finite, also where a value is NaN."""
        clipped = np.fmax(rows, self._low)
        np.minimum(clipped, self._high, out=clipped)
        clipped -= self.centre
        clipped *= self._inverse
        out[...] = clipped

    def refitted(self, rows: FloatArray) -> Standardiser:
        """Returns one for `rows`. It changes only the columns that this one fits badly.

        Every change shifts the inputs of a network, which then has to learn them again.
        """
        ordered = np.sort(np.minimum(np.fmax(rows.T, -_HUGE, order="C"), _HUGE))
        tail = len(rows) // 100
        middle = ordered[:, tail : len(rows) - tail]
        centre, span = middle.mean(axis=1), middle[:, -1] - middle[:, 0]
        # A column that is rarely set, such as a contact force, has no span without its tails.
        span = np.where(span > 0, span, ordered[:, -1] - ordered[:, 0])
        scale = np.where(span > _RESOLUTION * np.abs(centre), span / _SPAN, 0)
        moved = np.abs(centre - self.centre) > self.scale
        rescaled = (scale > 0) & ((scale > 2 * self.scale) | (2 * scale < self.scale))
        return Standardiser(
            np.where(moved | rescaled, centre, self.centre), np.where(rescaled, scale, self.scale)
        )
