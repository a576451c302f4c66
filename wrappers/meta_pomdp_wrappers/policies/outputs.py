"""Reads what a user's network returns."""

from typing import Any

import numpy as np

from meta_pomdp_wrappers.checks import FloatArray, float_array


def output_rows(name: str, value: Any, count: int, shape: tuple[int, ...]) -> FloatArray:
    """Returns `count` flat rows, from a batch of outputs of `shape` or from one that serves all."""
    # A torch tensor converts only once it is off the graph and the device.
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    array = float_array(f"the {name} from fn", value)
    if array.shape not in ((count, *shape), (1, *shape), shape, ()):
        raise ValueError(f"fn must return {name} of shape {(count, *shape)}, got {array.shape}")
    rows = np.empty((count, *shape))
    rows[...] = array
    return rows.reshape(count, -1)
