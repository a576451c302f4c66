"""Solves a zero-sum matrix game whose rows may be in very different units."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

from meta_pomdp_gym.robust.simplex import solve_packing
from meta_pomdp_wrappers.checks import FloatArray, IntArray

# Above the error of the simplex method's dual, and below any tolerance.
_LEAST_WEIGHT = 1e-12
# How far a sum may be off, relative to its terms.
_ROUNDING = 1e-13
_ACCURACY = 1e-10
# Past this many rows and columns, a solution in integers takes too long.
_EXACT_SIZE = 30

Strategies = tuple[FloatArray, FloatArray]


def solve_game(
    payoffs: FloatArray, basis: IntArray | None = None
) -> tuple[FloatArray, FloatArray, IntArray | None]:
    """Returns the maximizer's mixture of columns, the minimizer's of rows, and the final basis.

    Args:
        payoffs: Finite, `(rows, columns)`.
        basis: That of the same game before columns were added, to start from.
    """
    sizes = np.abs(payoffs)

    def guarantee(shares: FloatArray) -> float:
        return float((payoffs @ shares - _ROUNDING * (sizes @ shares)).min())

    def cap(reply: FloatArray) -> float:
        return float((reply @ payoffs).max())

    with np.errstate(all="ignore"):
        shares, reply, basis = _by_simplex(payoffs, basis)
        others = _other_solutions(payoffs, sizes)
        while not cap(reply) - guarantee(shares) <= _ACCURACY * (reply @ sizes @ shares):
            if (other := next(others, None)) is None:
                break
            # A failed solution holds NaN, which any other replaces and which replaces no other.
            if guarantee(other[0]) > np.fmax(guarantee(shares), -np.inf):
                shares = other[0]
            if cap(other[1]) < np.fmin(cap(reply), np.inf):
                reply = other[1]
    return shares, reply, basis


def _other_solutions(payoffs: FloatArray, sizes: FloatArray) -> Iterator[Strategies]:
    """Yields solutions by ever slower means, for a game that the first has not settled."""
    # A row in a huge unit must clear the value by more than its rounding, which may exceed it.
    cautious = payoffs - 2 * _ROUNDING * sizes
    # The simplex method scales columns, so a huge row is tamed from the other player's side.
    yield _by_simplex(-cautious.T)[1::-1]
    if min(payoffs.shape) <= _EXACT_SIZE:
        yield _by_simplex(cautious, verify=True)[:2]
        yield _by_simplex(-cautious.T, verify=True)[1::-1]
    else:
        yield from _by_highs(cautious)
    n_rows, n_columns = payoffs.shape
    safest, harshest = payoffs.min(axis=0).argmax(), payoffs.max(axis=1).argmin()
    yield np.eye(1, n_columns, safest)[0], np.eye(1, n_rows, harshest)[0]


def _by_simplex(
    payoffs: FloatArray, basis: IntArray | None = None, *, verify: bool = False
) -> tuple[FloatArray, FloatArray, IntArray | None]:
    floors, ceilings = payoffs.min(axis=0), payoffs.max(axis=1)
    safest, harshest = floors.argmax(), ceilings.argmin()
    # The value lies between floors[safest] and ceilings[harshest]: take those as 0 and 1.
    width = ceilings[harshest] - floors[safest]
    if width == 0:
        return np.eye(1, len(floors), safest)[0], np.eye(1, len(ceilings), harshest)[0], None
    losses = 2 - (payoffs - floors[safest]) / width
    scales = losses.max(axis=0)
    matrix, gains = (losses / scales)[..., None], (2 / scales)[:, None]
    vertex = solve_packing(matrix, gains, basis, verify=verify)
    shares, reply = vertex.primal[:, 0] / scales, vertex.dual[:, 0]
    # An option with a huge penalty needs a weight too small to resolve, but not 0.
    padded = reply + _LEAST_WEIGHT / np.maximum(-losses.min(axis=1), 1)
    reply, padded = reply / reply.sum(), padded / padded.sum()
    if (padded @ losses).min() > (reply @ losses).min() + _LEAST_WEIGHT:
        reply = padded
    return shares / shares.sum(), reply, vertex.basis


def _by_highs(payoffs: FloatArray) -> Iterator[Strategies]:
    """Yields nothing if HiGHS fails."""
    n_rows, n_columns = payoffs.shape
    excess = payoffs - payoffs.min(axis=0).max()
    units = np.abs(excess).max(axis=1)
    units[units == 0] = units.max()
    result = scipy.optimize.linprog(
        -np.eye(1, n_columns + 1, n_columns)[0],
        np.column_stack([-excess, np.full(n_rows, units.min())]) / units[:, None],
        np.zeros(n_rows),
        [[1.0] * n_columns + [0.0]],
        [1.0],
    )
    if result.success:
        shares, reply = result.x[:-1].clip(0), (-result.ineqlin.marginals).clip(0) / units
        yield shares / shares.sum(), reply / reply.sum()
