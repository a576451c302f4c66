"""Draws from the rows of a sparse matrix of probabilities."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np
import scipy

from meta_pomdp_wrappers.checks import IntArray


class RowSampler:
    """Inverts each row's cumulative distribution, in memory proportional to its non-zero entries.

    Example:
        >>> RowSampler([[0, 1, 0], [0, 0, 1]]).draw(1, np.random.default_rng())
        2
    """

    def __init__(self, probabilities: Any) -> None:
        matrix = scipy.sparse.csr_array(probabilities, dtype=np.float64)
        self._outcomes = matrix.indices.astype(np.int64)
        self._first = matrix.indptr[:-1].astype(np.int64)
        self._last = matrix.indptr[1:].astype(np.int64) - 1
        # Taking 1 off at the end of each row restarts the running sum, which so stays precise.
        steps = matrix.data.copy()
        steps[self._last] -= 1
        self._cumulative = np.cumsum(steps)
        self._cumulative[self._last] = np.inf
        self._depth = int((self._last - self._first).max()).bit_length()

    def draw(self, row: int, rng: np.random.Generator) -> int:
        """Returns a column drawn from one row."""
        at, last = self._first.item(row), self._last.item(row)
        if at < last:
            at = bisect_right(self._cumulative.data, rng.random(), at, last)
        return self._outcomes.item(at)

    def draw_many(self, rows: IntArray, rng: np.random.Generator) -> IntArray:
        """Returns a column drawn from each of `rows`, by one binary search over them all."""
        if self._depth == 0:
            return self._outcomes.take(rows)
        uniform = rng.random(len(rows))
        at = self._first.take(rows)
        if self._depth > 1:
            last = self._last.take(rows)
            for level in range(self._depth - 1, 0, -1):
                probes = np.minimum(at + ((1 << level) - 1), last)
                at += (self._cumulative.take(probes) <= uniform) << level
        at += self._cumulative.take(at) <= uniform
        return self._outcomes.take(at)
