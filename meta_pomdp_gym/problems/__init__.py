"""Tabular MDPs and the hidden-target problems posed on them. All are immutable."""

from meta_pomdp_gym.problems.goal import GoalProblem
from meta_pomdp_gym.problems.kinds import Problem
from meta_pomdp_gym.problems.mdp import TabularMDP
from meta_pomdp_gym.problems.trajectory import TrajectoryProblem

__all__ = ["GoalProblem", "Problem", "TabularMDP", "TrajectoryProblem"]
