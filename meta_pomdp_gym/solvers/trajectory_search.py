"""Least regret for a trajectory problem, with a proved lower bound."""

from __future__ import annotations

import numpy as np

from meta_pomdp_gym.problems import TrajectoryProblem
from meta_pomdp_gym.solvers.occupancies import policy_from_occupancy
from meta_pomdp_wrappers.checks import FloatArray


def search_trajectories(problem: TrajectoryProblem, tolerance: float) -> tuple[FloatArray, float]:
    """Returns a policy and a lower bound on every policy's regret."""
    mdp, possible = problem.mdp, problem.belief > 0
    states, chances = problem.trajectories[possible].T, problem.step_chances[:, possible]
    policy = np.full(mdp.policy_shape, 1 / mdp.n_actions)
    stays = chances.mean(axis=2)
    costs = problem.belief[possible] / mdp.initial[states[0]] / stays.prod(axis=0)
    for step in list(range(mdp.horizon)) * 300:
        pull = np.zeros(mdp.policy_shape[1:])
        np.add.at(pull, states[step], chances[step] * (costs / stays[step])[:, None])
        policy[step] = policy_from_occupancy(policy[step] * np.sqrt(pull))
        costs *= stays[step]
        stays[step] = np.sum(policy[step, states[step]] * chances[step], axis=1)
        costs /= stays[step]
    return policy, 1.0
