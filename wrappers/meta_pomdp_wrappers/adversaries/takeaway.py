"""What an adversary that only takes reward away charges for an action."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from meta_pomdp_wrappers import checks


def takeaway_cost(offsets: ArrayLike, width: float) -> checks.FloatArray:
    """Returns `exp(-|offset|^2 / (2 width^2))` for each row: the reward lost at depth 1.

    Args:
        offsets: Each action less the adversary's centre, as `(batch, dimensions)`, on the action
            box rescaled to `[-1, 1]`.
        width: The deviation of the dent in the reward, on the same scale.

    Example:
        >>> takeaway_cost([[0.0, 0.0], [0.2, 0.0]], width=0.2).round(4)
        array([1.    , 0.6065])
    """
    scaled = checks.float_array("offsets", offsets) / checks.positive("width", width)
    if scaled.ndim != 2:
        raise ValueError(f"offsets must have shape (batch, dimensions), got {scaled.shape}")
    return np.exp(-0.5 * np.add.reduce(scaled * scaled, axis=1))
