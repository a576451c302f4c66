"""Scores any policy against a finite set of rewards, and gives Figure 7's two baselines."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from meta_pomdp_gym.problems.mdp import TabularMDP
from meta_pomdp_gym.robust.results import RobustSolution
from meta_pomdp_gym.robust.reward_set import Rewards, RewardSet
from meta_pomdp_gym.solvers.soft_values import soft_value_iteration
from meta_pomdp_wrappers.checks import FloatArray


def score_policy(mdp: TabularMDP, policy: ArrayLike, rewards: Rewards) -> RobustSolution:
    """Returns a policy's exact `returns` under each reward, and the least of them as `value`.

    Example:
        >>> two_arms = TabularMDP(np.ones((1, 2, 1)), initial=[1], horizon=1)
        >>> scored = score_policy(two_arms, [0.25, 0.75], [[2, 0], [0, 1]])
        >>> scored.returns, scored.value
        (array([0.5 , 0.75]), 0.5)
    """
    return _score(RewardSet(mdp, rewards), mdp.check_policy(policy))


def pointwise_minimum_baseline(mdp: TabularMDP, rewards: Rewards) -> RobustSolution:
    """Scores the greedy policy for the least reward that each state and action can pay."""
    options = RewardSet(mdp, rewards)
    return _score(options, soft_value_iteration(mdp, options.each_step(options.floor), 0).policy)


def uniform_baseline(mdp: TabularMDP, rewards: Rewards) -> RobustSolution:
    """Scores the policy that acts uniformly at random."""
    return _score(RewardSet(mdp, rewards), np.full(mdp.policy_shape, 1 / mdp.n_actions))


def _score(options: RewardSet, policy: FloatArray) -> RobustSolution:
    returns = options.returns(policy)
    return RobustSolution(policy=policy, value=float(returns.min()), returns=returns)
