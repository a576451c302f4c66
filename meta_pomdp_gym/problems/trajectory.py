"""The meta-POMDP whose hidden target is a whole trajectory (the paper's Section 4.1)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from meta_pomdp_gym.problems.checks import check_reachable, distribution, index_array
from meta_pomdp_gym.problems.immutable import Immutable
from meta_pomdp_gym.problems.mdp import TabularMDP, check_mdp
from meta_pomdp_wrappers.checks import FloatArray, IntArray
from meta_pomdp_wrappers.limits import check_entries


class TrajectoryProblem(Immutable):
    """Retry until an attempt follows a hidden trajectory, drawn from `belief`.

    Args:
        mdp: The task. An attempt is one of its episodes.
        trajectories: The states of each target, `(n_targets, horizon + 1)`. One that enters a
            terminal state stays there.
        belief: The probability of each target.
        actions: The actions of each target, `(n_targets, horizon)`, if they must match too. Those
            in terminal states are never taken, and do not count.

    Attributes:
        step_chances: `(horizon, n_targets, A)`: the probability that an action, taken in the
            target's state, keeps the attempt on that target.

    Raises:
        ValueError: If a trajectory of positive belief is unreachable.

    Example:
        >>> mdp = TabularMDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], initial=[1, 0], horizon=2)
        >>> TrajectoryProblem(mdp, [[0, 0, 1], [0, 1, 1]], belief=[0.8, 0.2])
        TrajectoryProblem(TabularMDP(n_states=2, n_actions=2, horizon=2), n_targets=2)
    """

    mdp: TabularMDP
    trajectories: IntArray
    belief: FloatArray
    actions: IntArray | None
    n_targets: int
    step_chances: FloatArray

    def __init__(
        self,
        mdp: TabularMDP,
        trajectories: ArrayLike,
        belief: ArrayLike,
        actions: ArrayLike | None = None,
    ) -> None:
        mdp = check_mdp(mdp)
        belief = distribution("belief", belief)
        n_targets = len(belief)
        check_entries("trajectories x horizon x actions", n_targets * mdp.horizon * mdp.n_actions)
        states = _sequences("trajectories", trajectories, mdp.n_states, n_targets, mdp.horizon + 1)
        chances = _transition_chances(mdp, states)
        if actions is not None:
            actions = _sequences("actions", actions, mdp.n_actions, n_targets, mdp.horizon)
            ended = mdp.terminal[states[:, :-1].T, None]
            chances *= ended | (actions.T[..., None] == np.arange(mdp.n_actions))
        possible = (mdp.initial[states[:, 0]] > 0) & chances.any(axis=2).all(axis=0)
        check_reachable("trajectory", belief, possible, mdp.horizon)
        self._freeze(
            mdp=mdp,
            trajectories=states,
            belief=belief,
            actions=actions,
            n_targets=n_targets,
            step_chances=chances,
        )

    def __repr__(self) -> str:
        return f"TrajectoryProblem({self.mdp}, n_targets={self.n_targets})"


def _sequences(name: str, value: ArrayLike, count: int, n_targets: int, length: int) -> IntArray:
    array = index_array(name, value, count)
    if array.shape != (n_targets, length):
        raise ValueError(
            f"{name} must have shape {(n_targets, length)}, a row of {length} for each entry of "
            f"belief, got {array.shape}"
        )
    return array


def _transition_chances(mdp: TabularMDP, states: IntArray) -> FloatArray:
    rows = states[:, :-1].T[..., None] * mdp.n_actions + np.arange(mdp.n_actions)
    columns = np.broadcast_to(states[:, 1:].T[..., None], rows.shape)
    chances = mdp.transitions[rows.ravel(), columns.ravel()]
    return np.asarray(chances).reshape(rows.shape)
