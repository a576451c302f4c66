"""A problem, its place on the screen, and its answers, which are computed when first needed."""

from __future__ import annotations

import hashlib
import pickle
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from meta_pomdp_gym.problems import GoalProblem, Problem
from meta_pomdp_gym.problems.goal import NO_GOAL
from meta_pomdp_gym.solvers import Solution, floored_maxent_reward, minimize_regret
from meta_pomdp_gym.solvers.path_counts import final_reward
from meta_pomdp_gym.solvers.regret import has_closed_form
from meta_pomdp_wrappers.checks import FloatArray, IntArray, number

REWARDS = ("corrected", "paper")
# The most that the default floor on the paper's reward lets all misses weigh against any one goal.
_MISS_WEIGHT = 0.005


@dataclass(frozen=True)
class Payment:
    """What a training task pays: one of `REWARDS`, with a floor at `penalty`."""

    reward: str
    penalty: float | None

    def check(self, problem: Problem) -> None:
        """Refuses a payment that cannot be made on `problem`, without solving it."""
        if self.reward not in REWARDS:
            raise ValueError(f"reward must be one of {REWARDS}, got {self.reward!r}")
        if self.penalty is not None:
            number("penalty", self.penalty, maximum=0)
        if self.reward == "paper" and not isinstance(problem, GoalProblem):
            raise ValueError(
                "reward='paper' needs a goal problem: the paper's reward for a whole trajectory "
                "need not split into rewards for steps"
            )


@dataclass
class _Answers:
    solution: Solution | None = None
    rewards: dict[Payment, FloatArray] = field(default_factory=dict)


# Live environments with equal problems share answers, so a vector of copies solves once.
_ANSWERS: WeakValueDictionary[bytes, _Answers] = WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Task:
    """What the scalar, vector and training forms of an id have in common.

    Attributes:
        problem: The hidden-target problem.
        board: The state to draw in each cell, or -1 for a wall. None for a task with no geometry.
    """

    problem: Problem
    board: IntArray | None = None

    @property
    def solution(self) -> Solution:
        """The result of `minimize_regret`."""
        if self._answers.solution is None:
            self._answers.solution = minimize_regret(self.problem)
            self._answers.solution.policy.setflags(write=False)
        return self._answers.solution

    def reward_table(self, payment: Payment) -> FloatArray:
        """Returns what the training task pays at each step, state and action."""
        rewards, problem = self._answers.rewards, self.problem
        if payment not in rewards:
            if payment.reward == "paper" and isinstance(problem, GoalProblem):
                table = _floored_paper_reward(problem, payment.penalty)
            else:
                policy = None if has_closed_form(problem) else self.solution.policy
                table = floored_maxent_reward(problem, payment.penalty, policy=policy)
            rewards[payment] = np.ascontiguousarray(table)
            rewards[payment].setflags(write=False)
        return rewards[payment]

    @cached_property
    def _answers(self) -> _Answers:
        digest = hashlib.sha256(pickle.dumps(self.problem)).digest()
        return _ANSWERS.setdefault(digest, _Answers())


def _floored_paper_reward(problem: GoalProblem, penalty: float | None) -> FloatArray:
    """Floors each outcome, not the mean: one chance of a miss would flatten a slippery task."""
    mdp, belief = problem.mdp, np.append(problem.belief, 0)
    with np.errstate(divide="ignore"):
        payments = np.log(belief) / 2
    if penalty is None:
        log_sequences = mdp.horizon * np.log(mdp.n_actions)
        penalty = payments[belief > 0].min() + np.log(_MISS_WEIGHT) - log_sequences
    goals = np.where(problem.goals == NO_GOAL, problem.n_targets, problem.goals)
    return final_reward(GoalProblem(mdp, belief, goals), np.maximum(payments, penalty))
