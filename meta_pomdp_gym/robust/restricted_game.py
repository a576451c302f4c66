"""The matrix game between the policies found so far and the adversary's options."""

from __future__ import annotations

from itertools import compress

import numpy as np

from meta_pomdp_gym.robust.results import relative_gap
from meta_pomdp_gym.robust.simplex import solve_packing
from meta_pomdp_wrappers.checks import FloatArray, IntArray

# Above the error of the simplex method's dual, and below any tolerance.
_LEAST_WEIGHT = 1e-12
_ROUNDING = 1e-15


class RestrictedGame:
    """The state of a double oracle: a mixture of policies, and bounds on the full game's value.

    Every policy is scored against all the adversary's options, so its oracle is exact.

    Attributes:
        policies: The actions `(horizon, S)` of each deterministic policy.
        payoffs: The return of each policy against each option, `(options, policies)`.
        shares: The best mixture of `policies`.
        reply: The adversary's best mixture against `policies`.
        value: The worst case of `shares`.
        bound: The least upper bound proved so far.
        weights: The adversary's mixture that proves it.
    """

    def __init__(self, n_options: int) -> None:
        self.policies: list[IntArray] = []
        self.payoffs = np.empty((n_options, 0))
        self.shares = np.empty(0)
        self.reply = self.weights = np.full(n_options, 1 / n_options)
        self.value, self.bound = -np.inf, np.inf
        self._basis: IntArray | None = None
        self._width = 0.0
        self._n_kept, self._pruned_at = max(2 * n_options, 32), -np.inf

    def add(self, policies: list[IntArray], payoffs: FloatArray) -> None:
        """Adds policies with their finite `payoffs`, a column each, and solves the game again."""
        if len(self.policies) > 1.5 * self._n_kept and self.value > self._pruned_at:
            self._prune()
        self.policies += policies
        self.payoffs = np.column_stack([self.payoffs, payoffs])
        self.shares, self.reply = self._solve()
        self.value = float((self.payoffs @ self.shares).min())

    def prove(self, bound: float, weights: FloatArray) -> None:
        """Records that no policy earns more than `bound` against `weights`."""
        if bound < self.bound:
            self.bound, self.weights = float(bound), weights

    def to_beat(self) -> float:
        """Returns what a new policy must earn against `reply` to be of use."""
        earned = self.reply @ self.payoffs
        best = earned.argmax()
        rounding = _ROUNDING * (self.reply @ np.abs(self.payoffs[:, best]))
        return float(earned[best] + len(self.reply) * rounding)

    def margin(self, tolerance: float) -> float:
        """Returns how far apart `value` and `bound` may stay."""
        # The spread keeps a constant that is added to every reward from loosening the search.
        return tolerance * float(min(abs(self.value), np.ptp(self.payoffs)))

    def is_solved(self, tolerance: float) -> bool:
        """Whether the bounds have met."""
        return bool(self.policies) and self.bound - self.value <= self.margin(tolerance)

    def gap(self) -> float:
        """Returns the relative gap between `value` and `bound`."""
        terms = self.weights @ np.abs(self.payoffs) @ self.shares
        return relative_gap(self.value, self.bound, max(terms, self._width))

    def _prune(self) -> None:
        """Drops the unplayed policies that do worst against `reply`, since each slows every solve.

        The value must rise between two calls, so no sequence of games can repeat.
        """
        n_options, self._pruned_at = len(self.reply), self.value
        kept = self.shares > 0
        kept[np.argsort(self.reply @ self.payoffs)[-self._n_kept :]] = True
        if self._basis is not None:
            # The simplex method numbers the options' slacks first, and then the policies.
            variables = np.concatenate([np.ones(n_options, dtype=bool), kept])
            variables[self._basis] = True
            self._basis, kept = np.cumsum(variables)[self._basis] - 1, variables[n_options:]
        self.policies = list(compress(self.policies, kept))
        self.payoffs = self.payoffs[:, kept]

    def _solve(self) -> tuple[FloatArray, FloatArray]:
        floors, ceilings = self.payoffs.min(axis=0), self.payoffs.max(axis=1)
        safest, harshest = floors.argmax(), ceilings.argmin()
        # The value lies between floors[safest] and ceilings[harshest]: take those as 0 and 1.
        self._width = width = ceilings[harshest] - floors[safest]
        if width == 0:
            self._basis = None
            return np.eye(1, len(floors), safest)[0], np.eye(1, len(ceilings), harshest)[0]
        losses = 2 - (self.payoffs - floors[safest]) / width
        scales = losses.max(axis=0)
        vertex = solve_packing((losses / scales)[..., None], (2 / scales)[:, None], self._basis)
        self._basis = vertex.basis
        shares, reply = vertex.primal[:, 0] / scales, vertex.dual[:, 0]
        # An option with a huge penalty needs a weight too small to resolve, but not 0.
        padded = reply + _LEAST_WEIGHT / np.maximum(-losses.min(axis=1), 1)
        reply, padded = reply / reply.sum(), padded / padded.sum()
        if (padded @ losses).min() > (reply @ losses).min() + _LEAST_WEIGHT:
            reply = padded
        return shares / shares.sum(), reply
