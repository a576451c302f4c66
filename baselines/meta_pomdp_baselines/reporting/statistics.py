"""The interquartile mean over seeds, and how far it can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy
from numpy.typing import ArrayLike

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.evaluation.estimates import CONFIDENCE

# With fewer, even the range of the seeds misses their median at least one time in eight.
MIN_SEEDS = 5
_RESAMPLES = 2000
_TRIM = 0.25
_POINTS_AT_ONCE = 1024


@dataclass(frozen=True)
class Band:
    """An interquartile mean between the two ends of a 95% bootstrap interval.

    Where there are fewer than `MIN_SEEDS` seeds, or a seed's value is not finite, the ends are
    the lowest and the highest seed instead, and `is_interval` is False.
    """

    iqm: FloatArray
    low: FloatArray
    high: FloatArray
    is_interval: checks.BoolArray
    seeds: int

    def last_cell(self) -> str:
        """Returns the last point as text: `[low, high]` is an interval, `(low to high)` a range."""
        iqm, low, high = self.iqm[-1], self.low[-1], self.high[-1]
        form = ".0f" if abs(iqm) >= 100 else ".1f" if abs(iqm) >= 10 else ".2f"
        if self.seeds == 1 or not np.isfinite(iqm):
            return f"{iqm:{form}}"
        if self.is_interval[-1]:
            return f"{iqm:{form}} [{low:{form}}, {high:{form}}]"
        return f"{iqm:{form}} ({low:{form}} to {high:{form}})"


def over_seeds(values: ArrayLike) -> Band:
    """Summarises an array of shape `(seeds, points)`, point by point.

    Example:
        >>> band = over_seeds([[1.0], [2.0], [3.0], [100.0]])
        >>> band.iqm, band.is_interval
        (array([2.5]), array([False]))
    """
    ordered = checks.float_array("values", values)
    if ordered.ndim != 2 or not ordered.size:
        raise ValueError(f"values must have shape (seeds, points), got {ordered.shape}")
    ordered.sort(axis=0)
    seeds = len(ordered)
    low, high = ordered.min(axis=0), ordered.max(axis=0)
    is_interval = np.isfinite(low) & np.isfinite(high) & (seeds >= MIN_SEEDS)
    points = np.flatnonzero(is_interval)
    for start in range(0, len(points), _POINTS_AT_ONCE):
        batch = points[start : start + _POINTS_AT_ONCE]
        weights, ranks = _bootstrap(seeds)
        resampled = np.sort(ordered[:, batch].T @ weights.T)
        low[batch], high[batch] = resampled[:, ranks].T
    cut = int(_TRIM * seeds)
    iqm = np.where(np.isnan(low), np.nan, ordered[cut : seeds - cut].mean(axis=0))
    return Band(iqm, low, high, is_interval, seeds)


@cache
def _bootstrap(seeds: int) -> tuple[FloatArray, list[int]]:
    """Returns each resample's weights on the sorted seeds, and the ranks of the interval's ends.

    Which seeds a resample's interquartile mean keeps depends only on their order, so one set of
    weights serves every point of every curve.
    """
    draws = np.random.default_rng(0).integers(seeds, size=(_RESAMPLES, seeds))
    kept = scipy.stats.trimboth(draws, _TRIM, axis=1)
    weights = np.array([np.bincount(row, minlength=seeds) for row in kept]) / kept.shape[1]
    # Plain percentiles are too narrow for few seeds. These are widened as Student's t would be.
    spread = np.sqrt(seeds / (seeds - 1)) * scipy.stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1)
    rank = int(scipy.stats.norm.sf(spread) * _RESAMPLES)
    return weights, [rank, _RESAMPLES - 1 - rank]
