"""Adversaries that learn from the agent's actions, and the wrappers that they play through."""

from meta_pomdp_wrappers.adversaries.counts import CountAdversary
from meta_pomdp_wrappers.adversaries.files import load_adversary, save_adversary
from meta_pomdp_wrappers.adversaries.gaussian import GaussianAdversary
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary
from meta_pomdp_wrappers.adversaries.neural import NeuralAdversary
from meta_pomdp_wrappers.adversaries.takeaway import TakeawayReward, takeaway_cost

__all__ = [
    "CountAdversary",
    "GaussianAdversary",
    "LearningAdversary",
    "NeuralAdversary",
    "TakeawayReward",
    "load_adversary",
    "save_adversary",
    "takeaway_cost",
]
