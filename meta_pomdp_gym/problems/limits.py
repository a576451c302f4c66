"""Limits on a problem. Those on its size are checked before anything is allocated."""

import numpy as np

from meta_pomdp_wrappers.checks import FloatArray, IntArray
from meta_pomdp_wrappers.limits import check_entries

MAX_HORIZON = 100_000
# Below this, a solver's probabilities and their reciprocals leave the range of a float.
MIN_HIT_PROBABILITY = 1e-290


def check_size(n_states: int, n_actions: int, horizon: int) -> None:
    """Refuses an MDP whose horizon or policy is past the limits."""
    if horizon > MAX_HORIZON:
        raise ValueError(f"horizon is too large: {horizon:,}, the limit is {MAX_HORIZON:,}")
    check_entries(
        f"a policy for horizon {horizon:,}, {n_states:,} states and {n_actions:,} actions",
        horizon * n_states * n_actions,
    )


def check_hits_in_range(targets: IntArray, hits: FloatArray) -> None:
    """Refuses a problem whose `targets` even a good policy hits too rarely to compute with."""
    if hits.min() < MIN_HIT_PROBABILITY:
        raise ValueError(
            f"target {targets[np.argmin(hits)]} is all but unreachable: the probability of hitting "
            f"it is below the limit of {MIN_HIT_PROBABILITY:g}"
        )
