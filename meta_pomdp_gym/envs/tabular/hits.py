"""Decides whether an attempt hit its target. Each method takes integers or arrays of them."""

from __future__ import annotations

from typing import Any

import numpy as np

from meta_pomdp_gym.envs.tabular.sampling import pick
from meta_pomdp_gym.problems import GoalProblem, TrajectoryProblem


class Goals:
    """Judges an attempt by its last step."""

    def __init__(self, problem: GoalProblem) -> None:
        self._labels = problem.goals.ravel()
        self._by_state = problem.goals.ndim == 1
        self._is_its_own_goal = np.array_equal(problem.goals, np.arange(problem.mdp.n_states))
        self._can_end_early = bool(problem.mdp.terminal.any())
        self._n_actions = problem.mdp.n_actions

    def reached(self, row: Any, arrival: Any, at_horizon: Any) -> Any:
        """Returns the goal of an attempt whose last step led from `state * A + action`."""
        if self._by_state:
            return arrival if self._is_its_own_goal else pick(self._labels, arrival)
        if self._can_end_early:
            # The problem's view is that the attempt stays in its terminal state to the horizon.
            row = np.where(at_horizon, row, arrival * self._n_actions)
        return pick(self._labels, row)


class Trajectories:
    """Judges an attempt step by step."""

    def __init__(self, problem: TrajectoryProblem) -> None:
        self._n_states = problem.mdp.n_states
        _, n_targets, self._n_actions = problem.step_chances.shape
        allowed = problem.step_chances > 0
        # A forced target of belief 0 may leave a terminal state, and must not count as hit there.
        allowed &= allowed.any(axis=2, keepdims=True).all(axis=0)
        states = problem.trajectories.T[..., None]
        rows = states[:-1] * self._n_actions + np.arange(self._n_actions)
        self._is_certain = problem.mdp.is_deterministic
        self._moves = np.where(allowed, self._move(rows, states[1:]), -1).ravel()
        # Where in `_moves` the step that led to each observation begins.
        steps = np.arange(-1, len(allowed)).repeat(self._n_states)
        self._entries = steps * n_targets * self._n_actions

    def follows(self, target: Any, row: Any, action: Any, arrival: Any, observation: Any) -> Any:
        """Returns whether the step from `state * A + action` is one that the target takes."""
        entry = target * self._n_actions
        entry += action
        entry += pick(self._entries, observation)
        return pick(self._moves, entry) == self._move(row, arrival)

    def _move(self, row: Any, arrival: Any) -> Any:
        """Returns one number for a step. Where no outcome is random, its row says all."""
        return row if self._is_certain else row * self._n_states + arrival
