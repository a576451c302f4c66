"""The simplex method in integers, for the rare program that is too ill-scaled for floats."""

from __future__ import annotations

import numpy as np

from meta_pomdp_wrappers.checks import FloatArray, IntArray


def pivot_exactly(tableau: FloatArray) -> tuple[IntArray, FloatArray]:
    """Takes one bounded program's first tableau to the optimum, with no rounding on the way.

    Returns:
        The variable that each row, then each column, stands for, and its value or price.
    """
    n_rows = len(tableau) - 1
    ratios = [entry.as_integer_ratio() for entry in tableau.ravel().tolist()]
    common = max(denominator for _, denominator in ratios)
    table = np.array([top * (common // bottom) for top, bottom in ratios], dtype=object)
    table = table.reshape(tableau.shape)
    labels = np.arange(sum(tableau.shape) - 2)
    # Every entry is over this denominator, and each division by it is exact (Bareiss).
    denominator, stalled = 1, False
    while (improving := np.flatnonzero(table[-1, :-1] < 0)).size:
        # Bland's rule, the lowest label, cannot cycle where a pivot has gained nothing.
        entering = improving[(labels[n_rows:] if stalled else table[-1])[improving].argmin()]
        column = table[:, entering].copy()
        leaving, *others = sorted(np.flatnonzero(column[:-1] > 0), key=labels.__getitem__)
        for other in others:
            if table[other, -1] * column[leaving] < table[leaving, -1] * column[other]:
                leaving = other
        row = table[leaving].copy()
        table = (table * column[leaving] - np.outer(column, row)) // denominator
        table[leaving], table[:, entering] = row, -column
        table[leaving, entering] = denominator
        denominator, stalled = column[leaving], row[-1] == 0
        labels[[leaving, n_rows + entering]] = labels[[n_rows + entering, leaving]]
    values = np.concatenate([table[:-1, -1], table[-1, :-1]]) / denominator
    return labels, values.astype(np.float64)
