"""Tasks whose reward a learning adversary picks."""

from meta_pomdp_gym.envs.robust.bandit import RobustBanditEnv
from meta_pomdp_gym.envs.robust.locomotion import (
    RobustAntEnv,
    RobustHalfCheetahEnv,
    RobustHopperEnv,
    RobustWalker2dEnv,
)

__all__ = [
    "RobustAntEnv",
    "RobustBanditEnv",
    "RobustHalfCheetahEnv",
    "RobustHopperEnv",
    "RobustWalker2dEnv",
]
