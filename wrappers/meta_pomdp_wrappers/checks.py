"""Argument checks. Each returns the clean value, or raises an error that names the argument."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# Wide enough for probabilities that were computed in float32.
SUM_TOLERANCE = 1e-5


def integer(name: str, value: Any, *, minimum: int = 1) -> int:
    """Returns `value` as an int of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def number(
    name: str, value: Any, *, minimum: float = -math.inf, maximum: float = math.inf
) -> float:
    """Returns `value` as a finite float within the bounds, which are inclusive."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, got {value}")
    if result < minimum:
        raise ValueError(f"{name} must be at least {minimum:g}, got {value}")
    if result > maximum:
        raise ValueError(f"{name} must be at most {maximum:g}, got {value}")
    return result


def positive(name: str, value: Any) -> float:
    """Returns `value` as a finite float above zero."""
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return float(value)


def float_array(name: str, value: ArrayLike) -> FloatArray:
    """Returns a float64 copy of `value`."""
    try:
        return np.array(value, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def probabilities(name: str, value: ArrayLike) -> FloatArray:
    """Returns a read-only copy of `value` whose last axis holds distributions that sum to 1."""
    array = float_array(name, value)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} must be a non-empty array of probabilities, got {value!r}")
    invalid = ~(np.isfinite(array) & (array >= 0))
    if invalid.any():
        at = np.argwhere(invalid)[0]
        raise ValueError(
            f"{name} must be finite and non-negative, but {name}{at.tolist()} is {array[*at]}"
        )
    totals = array.sum(axis=-1, keepdims=True)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        at = np.argwhere(wrong)[0]
        row = f"{name}{at[:-1].tolist()}" if array.ndim > 1 else "it"
        raise ValueError(f"{name} must sum to 1, but {row} sums to {totals[*at]:.7g}")
    array /= totals
    array.setflags(write=False)
    return array
