"""The matrix game between the policies found so far and the adversary's options."""

from __future__ import annotations

from itertools import compress
from typing import Any

import numpy as np

from meta_pomdp_gym.robust.matrix_game import solve_game
from meta_pomdp_gym.robust.results import relative_gap
from meta_pomdp_wrappers.checks import FloatArray, IntArray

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
        self.policies: list[Any] = []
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

    def replace(self, policies: list[Any], payoffs: FloatArray, shares: FloatArray) -> None:
        """Holds a mixture that was found another way, in place of the policies so far."""
        self.policies, self.payoffs, self.shares = policies, payoffs, shares
        self.value = float((payoffs @ shares).min())
        self._basis, self._width = None, float(np.abs(payoffs).max())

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
        sizes = np.abs(self.payoffs)
        # An option in a huge unit widens the game, but must not pass the others off as rounding.
        largest = sizes.max(axis=1, initial=0)
        width = min(self._width, largest[largest > 0].min(initial=np.inf))
        return relative_gap(self.value, self.bound, max(self.weights @ sizes @ self.shares, width))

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
        # The value lies between these two.
        self._width = self.payoffs.max(axis=1).min() - self.payoffs.min(axis=0).max()
        shares, reply, self._basis = solve_game(self.payoffs, self._basis)
        return shares, reply
