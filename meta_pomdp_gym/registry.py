"""Registers every environment with Gymnasium."""

import gymnasium as gym
from gymnasium.envs.registration import parse_env_id

from meta_pomdp_wrappers.checks import instance

NAMESPACE = "MetaPOMDP"
TABULAR = ("Bandit", "TwoStep", "GridWorld", "FourRooms", "Tabular")
CONTINUOUS = ("ContinuousBandit", "PointMass", "Reacher")
ROBUST = ("RobustBandit", "RobustHalfCheetah", "RobustHopper", "RobustWalker2d", "RobustAnt")

_ENVS = "meta_pomdp_gym.envs"


def meta_pomdp_id(env_id: str) -> str | None:
    """Returns the id of the meta-POMDP that `env_id` is or trains for, or None for another task.

    Example:
        >>> meta_pomdp_id("MetaPOMDP/PointMassMaxEnt-v0")
        'MetaPOMDP/PointMass-v0'
    """
    try:
        namespace, name, version = parse_env_id(instance("env_id", env_id, str).rpartition(":")[2])
    except gym.error.Error:
        return None
    name = name.removesuffix("MaxEnt")
    if namespace != NAMESPACE or name not in TABULAR + CONTINUOUS:
        return None
    return f"{NAMESPACE}/{name}" + ("" if version is None else f"-v{version}")


def registered_ids() -> list[str]:
    """Returns every id of this package, each meta-POMDP followed by its training task."""
    twinned = [name + twin for name in TABULAR + CONTINUOUS for twin in ("", "MaxEnt")]
    return [_id(name) for name in (*twinned, *ROBUST)]


def _id(name: str) -> str:
    return f"{NAMESPACE}/{name}-v0"


def _register() -> None:
    for twin in ("", "MaxEnt"):
        for name in TABULAR:
            gym.register(
                _id(name + twin),
                entry_point=f"{_ENVS}.tabular:Tabular{twin}Env",
                vector_entry_point=f"{_ENVS}.tabular:Tabular{twin}VectorEnv",
                kwargs={"task": name},
            )
        for name in CONTINUOUS:
            gym.register(_id(name + twin), entry_point=f"{_ENVS}.continuous:{name}{twin}Env")
    for name in ROBUST:
        limit = None if name == "RobustBandit" else 1000
        gym.register(_id(name), entry_point=f"{_ENVS}.robust:{name}Env", max_episode_steps=limit)


_register()
