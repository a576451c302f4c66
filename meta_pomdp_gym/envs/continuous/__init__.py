"""Meta-POMDPs with continuous actions, and the MaxEnt tasks that train for them."""

from meta_pomdp_gym.envs.continuous.bandit import ContinuousBanditEnv, ContinuousBanditMaxEntEnv
from meta_pomdp_gym.envs.continuous.point_mass import PointMassEnv, PointMassMaxEntEnv
from meta_pomdp_gym.envs.continuous.reacher import ReacherEnv, ReacherMaxEntEnv

__all__ = [
    "ContinuousBanditEnv",
    "ContinuousBanditMaxEntEnv",
    "PointMassEnv",
    "PointMassMaxEntEnv",
    "ReacherEnv",
    "ReacherMaxEntEnv",
]
