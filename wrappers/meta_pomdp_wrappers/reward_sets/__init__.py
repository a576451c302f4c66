"""A policy's worst case over a set of rewards, on any environment (Definition 3.1)."""

from meta_pomdp_wrappers.reward_sets.evaluation import RewardSetReport, evaluate_rewards
from meta_pomdp_wrappers.reward_sets.sets import RewardFunctions, RewardSet, TermWeights, Transition

__all__ = [
    "RewardFunctions",
    "RewardSet",
    "RewardSetReport",
    "TermWeights",
    "Transition",
    "evaluate_rewards",
]
