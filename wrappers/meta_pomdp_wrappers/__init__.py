"""Policies, adversaries, wrappers and evaluation that work on any Gymnasium environment."""

from meta_pomdp_wrappers.adversarial_reward import AdversarialReward
from meta_pomdp_wrappers.evaluation import (
    Estimate,
    Kind,
    RegretReport,
    ReturnReport,
    evaluate,
    evaluate_regret,
    min_width_bonus,
)
from meta_pomdp_wrappers.meta_pomdp import Attempt, MetaPOMDP
from meta_pomdp_wrappers.observe_step import ObserveStep
from meta_pomdp_wrappers.policies import (
    FunctionPolicy,
    GaussianPolicy,
    MemoryPolicy,
    NoisyPolicy,
    Policy,
    SB3Policy,
    TabularPolicy,
)
from meta_pomdp_wrappers.targets import Targets, WithinRadius, final_state, whole_trajectory

__all__ = [
    "AdversarialReward",
    "Attempt",
    "Estimate",
    "FunctionPolicy",
    "GaussianPolicy",
    "Kind",
    "MemoryPolicy",
    "MetaPOMDP",
    "NoisyPolicy",
    "ObserveStep",
    "Policy",
    "RegretReport",
    "ReturnReport",
    "SB3Policy",
    "TabularPolicy",
    "Targets",
    "WithinRadius",
    "evaluate",
    "evaluate_regret",
    "final_state",
    "min_width_bonus",
    "whole_trajectory",
]
