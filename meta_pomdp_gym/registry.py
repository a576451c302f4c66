"""Registers every environment with Gymnasium."""

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

NAMESPACE = "MetaPOMDP"
TABULAR = ("Bandit", "TwoStep", "GridWorld", "FourRooms", "Tabular")
CONTINUOUS = ("ContinuousBandit", "PointMass", "Reacher")
ROBUST = ("RobustBandit", "RobustHalfCheetah", "RobustHopper", "RobustWalker2d", "RobustAnt")


def meta_pomdp_id(env_id: str) -> str | None:
    """Returns the id of the meta-POMDP that `env_id` is or trains for, or None for another task.

    Example:
        >>> meta_pomdp_id("MetaPOMDP/PointMassMaxEnt-v0")
        'MetaPOMDP/PointMass-v0'
    """
    try:
        namespace, name, version = parse_env_id(env_id.rpartition(":")[2])
    except gym.error.Error:
        return None
    name = name.removesuffix("MaxEnt")
    if namespace != NAMESPACE or name not in TABULAR + CONTINUOUS:
        return None
    return f"{NAMESPACE}/{name}" + ("" if version is None else f"-v{version}")
