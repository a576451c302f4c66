"""The forward and backward passes of the goal search, laid out for speed.

Arrays here are `(horizon, A, S)`: NumPy reduces over actions far faster that way round. A terminal
state is an ordinary state that loops. `weights` pay for hitting each goal of positive belief.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy

from meta_pomdp_gym.problems import GoalProblem
from meta_pomdp_wrappers.checks import FloatArray

TINY = 1e-300
# Above this share of non-zero entries, a dense product beats a sparse one.
_DENSE_SHARE = 0.2


class GoalPasses:
    """One policy, which each backward pass changes in place.

    Attributes:
        policy: Action probabilities, `(horizon, A, S)`. They start uniform.
    """

    def __init__(self, problem: GoalProblem) -> None:
        horizon, n_states, n_actions = problem.mdp.policy_shape
        by_action = np.arange(n_states * n_actions).reshape(n_states, n_actions).T.ravel()
        moves = problem.mdp.transitions[by_action]
        endings = problem.goal_matrix[by_action][:, problem.belief > 0]
        self._backward = [_fastest(moves)] * (horizon - 1) + [_fastest(endings)]
        self._forward = [_fastest(moves.T)] * (horizon - 1) + [_fastest(endings.T)]
        self._initial = problem.mdp.initial
        self.policy = np.full((horizon, n_actions, n_states), 1 / n_actions)
        self._states = np.empty((horizon, n_states))

    def hits(self) -> FloatArray:
        """Returns the probability that the policy hits each goal, kept above 0."""
        reached = self._initial
        for step, arrivals in enumerate(self._forward):
            self._states[step] = reached
            reached = arrivals @ (self.policy[step] * reached).ravel()
        return np.maximum(reached, TINY)

    def visits(self) -> FloatArray:
        """Returns the policy's occupancy. Call `hits` first."""
        return self.policy * self._states[:, None]

    def best_values(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """Returns the most that any policy earns, from the start and from each step and state."""
        values = np.empty_like(self._states)
        for step, action_values in self._backups(weights, values):
            action_values.max(axis=0, out=values[step])
        return float(self._initial @ values[0]), values

    def rebalance(self, weights: FloatArray) -> None:
        """Applies the square-root rule, which lowers the regret if `weights = belief / hits**2`.

        By Jensen's inequality the new regret is at most the old policy's mean of `weights` times
        the ratio of old to new path probability. This pass minimises that bound.
        """
        values = np.empty_like(self._states)
        for step, action_values in self._backups(weights, values):
            shares = self.policy[step] * np.sqrt(action_values + TINY)
            total = shares.sum(axis=0)
            np.divide(shares, total, out=self.policy[step])
            np.square(total, out=values[step])

    def respond(self, weights: FloatArray, prior: FloatArray, coldness: FloatArray) -> float:
        """Maximises earnings less `KL(policy || prior) / coldness` at each step and state.

        Returns that maximum, whose gradient in `weights` is the new policy's `hits`.
        """
        values = np.empty_like(self._states)
        for step, shares in self._backups(weights, values):
            best = shares.max(axis=0)
            shares -= best
            shares *= coldness[step]
            np.exp(shares, out=shares)
            shares *= prior[step]
            total = shares.sum(axis=0)
            np.divide(shares, total, out=self.policy[step])
            np.add(best, np.log(total) / coldness[step], out=values[step])
        return float(self._initial @ values[0])

    def _backups(self, weights: FloatArray, values: FloatArray) -> Iterator[tuple[int, FloatArray]]:
        """Yields each step, last first, and its action values. The caller fills `values[step]`."""
        later, shape = weights, self.policy.shape[1:]
        for step in reversed(range(len(values))):
            yield step, (self._backward[step] @ later).reshape(shape)
            later = values[step]


def _fastest(matrix: scipy.sparse.sparray) -> FloatArray | scipy.sparse.csr_array:
    """Returns `matrix` in the form that multiplies a vector soonest."""
    if matrix.nnz > _DENSE_SHARE * matrix.shape[0] * matrix.shape[1]:
        return matrix.toarray()
    rows = matrix.tocsr()
    narrow = scipy.sparse.safely_cast_index_arrays(rows, np.int32)
    return scipy.sparse.csr_array((rows.data, *narrow), shape=rows.shape)
