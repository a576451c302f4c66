"""The memoryless policy with the fewest expected attempts."""

from __future__ import annotations

import warnings
from typing import TypeGuard

import numpy as np

from meta_pomdp_gym.problems import GoalProblem, Problem
from meta_pomdp_gym.solvers.attempts import check_problem, expected_attempts
from meta_pomdp_gym.solvers.goal_search import search_goals
from meta_pomdp_gym.solvers.path_counts import counted_reward
from meta_pomdp_gym.solvers.soft_values import soft_value_iteration
from meta_pomdp_gym.solvers.solution import Solution
from meta_pomdp_gym.solvers.trajectory_search import search_trajectories
from meta_pomdp_wrappers.checks import number

# Past this, hit probabilities and their reciprocals leave the range of a float.
MAX_REGRET = 1e280


def minimize_regret(problem: Problem, *, tolerance: float = 1e-4) -> Solution:
    """Returns the memoryless policy with the fewest expected attempts.

    Args:
        problem: A goal or trajectory problem.
        tolerance: The relative gap to certify.

    Returns:
        The policy, its exact regret as `value`, and a proved `gap`: no Markov policy has a regret
        below `value / (1 + gap)`.

    Example:
        >>> best = minimize_regret(GoalProblem.bandit([0.5, 0.3, 0.2]))
        >>> best.policy.round(4), round(best.value, 5), best.gap
        (array([[[0.4154, 0.3218, 0.2628]]]), 2.89695, 0.0)
    """
    tolerance = number("tolerance", tolerance, minimum=1e-8)
    if has_closed_form(check_problem(problem)):
        roots = np.sqrt(problem.belief)
        if problem.is_bandit:
            policy = (roots / roots.sum())[None, None]
        else:
            policy = soft_value_iteration(problem.mdp, counted_reward(problem)).policy
        return Solution(policy=policy, value=float(roots.sum() ** 2))
    # The searches aim a little lower, since the gap is measured afresh from the policy.
    if isinstance(problem, GoalProblem):
        policy, log_bound = search_goals(problem, 0.999 * tolerance)
    else:
        policy, log_bound = search_trajectories(problem, 0.999 * tolerance)
    value = expected_attempts(problem, policy)
    if value > MAX_REGRET:
        raise ValueError(
            f"problem has a target that is all but unreachable: the regret exceeds {MAX_REGRET:g}"
        )
    gap = max(float(np.expm1(np.log(value) - log_bound)), 0.0)
    if gap > tolerance:
        message = f"minimize_regret proved a gap of {gap:.3g}, not the {tolerance:g} asked for"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return Solution(policy=policy, value=value, gap=gap)


def has_closed_form(problem: Problem) -> TypeGuard[GoalProblem]:
    """Whether the policy alone decides which goal is hit, so that `sqrt(belief)` is achievable."""
    return isinstance(problem, GoalProblem) and problem.mdp.is_deterministic
