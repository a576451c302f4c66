"""Draws from the rows of a sparse matrix of probabilities."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from meta_pomdp_wrappers.checks import IntArray

# Bounds on the entries of the shortcut, in all and for a row. Larger ones fall out of the cache.
_SHORTCUT_BITS, _ROW_BITS = 17, 14
# The most outcomes for each entry of the shortcut at which it still saves time.
_MAX_UNDECIDED = 0.05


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
        """Returns a column drawn from each of `rows`."""
        if self._depth == 0:
            return self._outcomes.take(rows)
        uniform = rng.random(len(rows))
        if self._shortcut is None:
            return self._search(rows, uniform)
        width = self._shortcut.shape[1]
        outcomes = self._shortcut.take((uniform * width).astype(np.int64) + rows * width)
        undecided = (outcomes < 0).nonzero()[0]
        if len(undecided):
            outcomes[undecided] = self._search(rows[undecided], uniform[undecided])
        return outcomes

    def _search(self, rows: IntArray, uniform: Any) -> IntArray:
        """Runs one binary search over all of `rows`."""
        at = self._first.take(rows)
        if self._depth > 1:
            last = self._last.take(rows)
            for level in range(self._depth - 1, 0, -1):
                probes = np.minimum(at + ((1 << level) - 1), last)
                at += (self._cumulative.take(probes) <= uniform) << level
        at += self._cumulative.take(at) <= uniform
        return self._outcomes.take(at)

    @cached_property
    def _shortcut(self) -> IntArray | None:
        """For a small matrix, the outcome in each equal slice of [0, 1), or -1 where it changes."""
        n_rows = len(self._first)
        width = 1 << max(0, min(_ROW_BITS, _SHORTCUT_BITS - n_rows.bit_length()))
        if len(self._outcomes) > _MAX_UNDECIDED * n_rows * width:
            return None
        rows, slices = np.divmod(np.arange(n_rows * width), width)
        lowest = self._search(rows, slices / width)
        highest = self._search(rows, np.nextafter((slices + 1) / width, 0))
        return np.where(lowest == highest, lowest, -1).reshape(n_rows, width)
