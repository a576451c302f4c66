"""The two kinds of hidden-target problem, as one type."""

from typing import Any

from meta_pomdp_gym.problems.goal import GoalProblem
from meta_pomdp_gym.problems.trajectory import TrajectoryProblem

Problem = GoalProblem | TrajectoryProblem


def check_problem(problem: Any) -> Problem:
    """Returns `problem`, which must be a goal or trajectory problem."""
    if not isinstance(problem, Problem):
        raise TypeError(
            f"problem must be a GoalProblem or a TrajectoryProblem, got {type(problem).__name__}"
        )
    return problem
