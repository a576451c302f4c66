"""The check on an argument that is a number or a range of them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from meta_pomdp_wrappers import checks

Range = float | tuple[float, float]


def number_or_range(name: str, value: Any, *, minimum: float = -math.inf) -> tuple[float, float]:
    """Returns the ends of a `(low, high)` range, or one number twice."""
    is_range = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim)
    ends = [
        checks.number(name, end, minimum=minimum) for end in (value if is_range else [value] * 2)
    ]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"{name} must be a number or (low, high) with low <= high, got {value!r}")
    return ends[0], ends[1]
