"""Least regret for a goal problem with random dynamics, with a proved lower bound."""

from __future__ import annotations

import numpy as np
import scipy

from meta_pomdp_gym.problems import GoalProblem
from meta_pomdp_gym.solvers.attempts import hit_probabilities
from meta_pomdp_gym.solvers.soft_values import soft_value_iteration
from meta_pomdp_wrappers.checks import FloatArray


def search_goals(problem: GoalProblem, tolerance: float) -> tuple[FloatArray, float]:
    """Returns a policy and a lower bound on every policy's regret."""
    mdp = TabularCopy = problem.mdp
    mdp = type(TabularCopy)(mdp.transitions, mdp.initial, mdp.horizon)
    possible = problem.belief > 0
    belief, goals = problem.belief[possible], problem.goal_matrix[:, possible]
    best: dict = {"value": np.inf, "policy": None, "bound": np.sqrt(belief).sum() ** 2}

    def solve(weights: FloatArray, temperature: float):  # type: ignore[no-untyped-def]
        reward = np.zeros(mdp.policy_shape)
        reward[-1].flat = goals @ weights
        return soft_value_iteration(mdp, reward, temperature)

    def dual(x: FloatArray, temperature: float) -> tuple[float, FloatArray]:
        weights = np.exp(x)
        soft = solve(weights, temperature)
        hits = hit_probabilities(problem, soft.policy)[possible]
        value = np.sum(belief / np.maximum(hits, 1e-300))
        if value < best["value"]:
            best.update(value=value, policy=soft.policy)
        roots = np.sqrt(belief * weights)
        return soft.value - 2 * roots.sum(), hits * weights - roots

    x = np.full(len(belief), np.log(best["bound"]))
    for temperature in best["bound"] * 0.3 ** np.arange(14):
        bounds = [(value - 10, value + 10) for value in x]
        options = {"maxiter": 150, "ftol": 1e-14}
        x = scipy.optimize.minimize(
            dual, x, (temperature,), "L-BFGS-B", True, bounds=bounds, options=options
        ).x
        bound = np.sqrt(belief * np.exp(x)).sum() ** 2 / solve(np.exp(x), 0).value
        best["bound"] = max(best["bound"], bound)
        if best["value"] <= best["bound"] * (1 + tolerance):
            break
    return best["policy"], best["bound"]
