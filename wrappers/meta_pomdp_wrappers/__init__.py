"""Policies, adversaries, wrappers and evaluation that work on any Gymnasium environment."""

from meta_pomdp_wrappers import vector
from meta_pomdp_wrappers.adversaries import (
    CountAdversary,
    GaussianAdversary,
    LearningAdversary,
    NeuralAdversary,
    TakeawayReward,
    load_adversary,
    save_adversary,
)
from meta_pomdp_wrappers.adversaries.reward import AdversarialReward
from meta_pomdp_wrappers.disturbances import (
    ActionDelay,
    ActionNoise,
    ObservationDelay,
    ObservationNoise,
    Push,
    RandomActions,
    ScaleDamping,
    ScaleFriction,
    ScaleGear,
    ScaleGravity,
    ScaleMass,
    observation_spread,
)
from meta_pomdp_wrappers.disturbances.randomize import make_randomized
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.regret import RegretReport, evaluate_regret
from meta_pomdp_wrappers.evaluation.returns import ReturnReport, evaluate, min_width_bonus
from meta_pomdp_wrappers.evaluation.rewards import (
    RewardFunctions,
    RewardSetReport,
    TermWeights,
    Transition,
    evaluate_rewards,
)
from meta_pomdp_wrappers.meta_pomdp.mixing import best_mixture
from meta_pomdp_wrappers.meta_pomdp.observe_step import ObserveStep
from meta_pomdp_wrappers.meta_pomdp.retry import (
    Attempt,
    MetaPOMDP,
    Targets,
    WithinRadius,
    final_state,
    whole_trajectory,
)
from meta_pomdp_wrappers.meta_pomdp.search_reward import SearchReward
from meta_pomdp_wrappers.policies.adapt import NoisyPolicy
from meta_pomdp_wrappers.policies.custom import (
    CategoricalPolicy,
    FunctionPolicy,
    GaussianPolicy,
    TabularPolicy,
)
from meta_pomdp_wrappers.policies.interfaces import MemoryPolicy, Policy, PolicyLike
from meta_pomdp_wrappers.policies.mixture import MixturePolicy
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy
from meta_pomdp_wrappers.policies.sb3.predict import PredictPolicy
from meta_pomdp_wrappers.stress.grid import GridReport, dynamics_grid
from meta_pomdp_wrappers.stress.report import StressReport
from meta_pomdp_wrappers.stress.run import count_stress_episodes, stress_test
from meta_pomdp_wrappers.stress.worst import WorstDynamics, worst_dynamics
from meta_pomdp_wrappers.task_info import TaskInfo, get_task_info

__all__ = [
    "ActionDelay",
    "ActionNoise",
    "AdversarialReward",
    "Attempt",
    "CategoricalPolicy",
    "CountAdversary",
    "Estimate",
    "FunctionPolicy",
    "GaussianAdversary",
    "GaussianPolicy",
    "GridReport",
    "Kind",
    "LearningAdversary",
    "MemoryPolicy",
    "MetaPOMDP",
    "MixturePolicy",
    "NeuralAdversary",
    "NoisyPolicy",
    "ObservationDelay",
    "ObservationNoise",
    "ObserveStep",
    "Policy",
    "PolicyLike",
    "PredictPolicy",
    "Push",
    "RandomActions",
    "RegretReport",
    "ReturnReport",
    "RewardFunctions",
    "RewardSetReport",
    "SB3Policy",
    "ScaleDamping",
    "ScaleFriction",
    "ScaleGear",
    "ScaleGravity",
    "ScaleMass",
    "SearchReward",
    "StressReport",
    "TabularPolicy",
    "TakeawayReward",
    "Targets",
    "TaskInfo",
    "TermWeights",
    "Transition",
    "WithinRadius",
    "WorstDynamics",
    "best_mixture",
    "count_stress_episodes",
    "dynamics_grid",
    "evaluate",
    "evaluate_regret",
    "evaluate_rewards",
    "final_state",
    "get_task_info",
    "load_adversary",
    "make_randomized",
    "min_width_bonus",
    "observation_spread",
    "save_adversary",
    "stress_test",
    "vector",
    "whole_trajectory",
    "worst_dynamics",
]
