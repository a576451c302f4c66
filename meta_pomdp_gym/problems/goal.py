"""The meta-POMDP whose hidden target is where an attempt ends (the paper's Section 4.3)."""

from __future__ import annotations

import numpy as np
import scipy
from numpy.typing import ArrayLike

from meta_pomdp_gym.problems.checks import check_reachable, distribution, index_array
from meta_pomdp_gym.problems.immutable import Immutable
from meta_pomdp_gym.problems.mdp import TabularMDP, check_mdp
from meta_pomdp_wrappers.checks import FloatArray, IntArray

NO_GOAL = -1


class GoalProblem(Immutable):
    """Retry until an attempt ends in a hidden goal, drawn from `belief`.

    Args:
        mdp: The task. An attempt is one of its episodes.
        belief: The probability of each goal.
        goals: The goal, or -1 for none, of each state after `horizon` actions `(S,)`, or of each
            last state and action `(S, A)`. By default each state is its own goal. No action is
            taken in a terminal state, so its row of `(S, A)` must hold one value.

    Attributes:
        goal_matrix: A CSR array `(S * A, n_targets)`: the probability of hitting each goal, given
            the last state and action.

    Raises:
        ValueError: If a goal of positive belief is unreachable.

    Example:
        >>> GoalProblem.bandit([0.5, 0.3, 0.2])
        GoalProblem(TabularMDP(n_states=1, n_actions=3, horizon=1), n_targets=3)
    """

    mdp: TabularMDP
    belief: FloatArray
    goals: IntArray
    n_targets: int
    goal_matrix: scipy.sparse.csr_array

    def __init__(self, mdp: TabularMDP, belief: ArrayLike, goals: ArrayLike | None = None) -> None:
        mdp = check_mdp(mdp)
        belief = distribution("belief", belief)
        goals = _check_goals(goals, mdp, len(belief))
        labelled = np.flatnonzero(goals != NO_GOAL)
        matrix = scipy.sparse.csr_array(
            (np.ones(len(labelled)), (labelled, goals.flat[labelled])),
            shape=(goals.size, len(belief)),
        )
        if goals.ndim == 1:
            matrix = mdp.transitions @ matrix
        last_choices = np.repeat(mdp.reachable()[-2], mdp.n_actions)
        check_reachable("goal", belief, matrix.T @ last_choices > 0, mdp.horizon)
        self._freeze(mdp=mdp, belief=belief, goals=goals, n_targets=len(belief), goal_matrix=matrix)

    @classmethod
    def bandit(cls, belief: ArrayLike) -> GoalProblem:
        """Returns the problem with one state, one step and a goal for each action."""
        arms = len(distribution("belief", belief))
        mdp = TabularMDP(np.ones((1, arms, 1)), initial=[1.0], horizon=1)
        return cls(mdp, belief, goals=np.arange(arms)[None])

    @property
    def is_bandit(self) -> bool:
        """Whether there is one state, one step, and action `i` hits goal `i`."""
        arms = np.arange(self.n_targets)[None]
        return self.mdp.horizon == 1 and np.array_equal(self.goals, arms)

    def __repr__(self) -> str:
        return f"GoalProblem({self.mdp}, n_targets={self.n_targets})"


def _check_goals(goals: ArrayLike | None, mdp: TabularMDP, n_goals: int) -> IntArray:
    if goals is None:
        if n_goals != mdp.n_states:
            raise ValueError(
                f"belief must have {mdp.n_states} entries, one a state, unless goals is given; "
                f"it has {n_goals}"
            )
        return np.arange(n_goals)
    labels = index_array("goals", goals, n_goals, lowest=NO_GOAL)
    shapes = (mdp.n_states,), (mdp.n_states, mdp.n_actions)
    if labels.shape not in shapes:
        raise ValueError(
            f"goals must have shape (S,) = {shapes[0]} or (S, A) = {shapes[1]}, got {labels.shape}"
        )
    if labels.ndim == 2:
        mixed = np.flatnonzero(mdp.terminal & (np.ptp(labels, axis=1) > 0))
        if mixed.size:
            raise ValueError(
                f"goals must give all actions of terminal state {mixed[0]} the same goal, since "
                "no action is taken there"
            )
    return labels
