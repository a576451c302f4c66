"""The tables of the `MetaPOMDP/` tasks, and their registration with Gymnasium."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import get_env_id, parse_env_id

from meta_pomdp_wrappers.evaluation.environments import bare_id
from meta_pomdp_wrappers.task_info import TaskInfo

NAMESPACE = "MetaPOMDP"
MAX_ATTEMPTS = 1000

_ENVS = "meta_pomdp_gym.envs"


@dataclass(frozen=True)
class Row:
    """How to make a meta-POMDP and its MaxEnt variant.

    Code is named as `module:name`, so that it is imported only when an environment is made.

    Attributes:
        task: The class or function that makes the `Task` from the arguments of `gym.make`.
        env: The environment that runs the task as a meta-POMDP.
        maxent_env: The environment of the MaxEnt variant, or None if the task has no such variant.
        vector_env: The native vector form of `env`, if there is one.
        maxent_vector_env: The native vector form of `maxent_env`, if there is one.
        temperature: The entropy temperature for agents that train on the meta-POMDP itself.
        discount: Their discount. For both, None leaves the choice to the agent.
    """

    task: str
    env: str
    maxent_env: str | None
    vector_env: str | None = None
    maxent_vector_env: str | None = None
    temperature: float | None = None
    discount: float | None = None


tabular = partial(
    Row,
    env=f"{_ENVS}.tabular.scalar:TabularEnv",
    maxent_env=f"{_ENVS}.tabular.scalar:TabularMaxEntEnv",
    vector_env=f"{_ENVS}.tabular.vector:TabularVectorEnv",
    maxent_vector_env=f"{_ENVS}.tabular.vector:TabularMaxEntVectorEnv",
)
continuous = partial(
    Row,
    env=f"{_ENVS}.continuous.task:ContinuousEnv",
    maxent_env=f"{_ENVS}.continuous.task:ContinuousMaxEntEnv",
    # At a higher temperature, the entropy of one more attempt would outweigh the -1 for failing.
    temperature=0.01,
    discount=0.95,
)

# A row gives the ids `MetaPOMDP/NAME-v0` and, if it has a `maxent_env`, `MetaPOMDP/NAMEMaxEnt-v0`.
META_POMDPS = {
    "Bandit": tabular(f"{_ENVS}.tabular.catalog:bandit"),
    "TwoStep": tabular(f"{_ENVS}.tabular.catalog:two_step"),
    "GridWorld": tabular(f"{_ENVS}.tabular.catalog:grid_world"),
    "FourRooms": tabular(f"{_ENVS}.tabular.catalog:four_rooms"),
    "Tabular": tabular(f"{_ENVS}.tabular.catalog:tabular"),
    "ContinuousBandit": continuous(f"{_ENVS}.continuous.bandit:ContinuousBandit"),
    "PointMass": continuous(f"{_ENVS}.continuous.point_mass:PointMass"),
    "Maze": continuous(
        f"{_ENVS}.continuous.maze:Maze",
        maxent_env=None,
        vector_env=f"{_ENVS}.continuous.maze_vector:MazeVectorEnv",
    ),
    "Reacher": continuous(f"{_ENVS}.continuous.reacher:Reacher"),
    "HalfCheetah": continuous(f"{_ENVS}.continuous.robots:HalfCheetah", maxent_env=None),
    "Ant": continuous(f"{_ENVS}.continuous.robots:Ant", maxent_env=None),
}


def robust_mujoco(task: str, **kwargs: str) -> dict[str, Any]:
    """Returns the row for one of Gymnasium's MuJoCo tasks against an adversary."""
    entry_point = f"{_ENVS}.robust:RobustMujocoEnv"
    kwargs = {"task": task} | kwargs
    return {"entry_point": entry_point, "max_episode_steps": 1000, "kwargs": kwargs}


# A row holds the arguments of `gym.register` for one id.
ROBUST: dict[str, dict[str, Any]] = {
    "MetaPOMDP/RobustBandit-v0": {"entry_point": f"{_ENVS}.robust:RobustBanditEnv"},
    "MetaPOMDP/RobustHalfCheetah-v0": robust_mujoco("HalfCheetah-v5"),
    "MetaPOMDP/RobustHalfCheetah-v1": robust_mujoco("HalfCheetah-v5", default_adversary="neural"),
    "MetaPOMDP/RobustHopper-v0": robust_mujoco("Hopper-v5"),
    "MetaPOMDP/RobustHopper-v1": robust_mujoco("Hopper-v5", default_adversary="neural"),
    "MetaPOMDP/RobustWalker2d-v0": robust_mujoco("Walker2d-v5"),
    "MetaPOMDP/RobustWalker2d-v1": robust_mujoco("Walker2d-v5", default_adversary="neural"),
    "MetaPOMDP/RobustAnt-v0": robust_mujoco("Ant-v5"),
    "MetaPOMDP/RobustAnt-v1": robust_mujoco("Ant-v5", default_adversary="neural"),
}

# The record of each meta-POMDP and MaxEnt variant with default arguments, which `register` adds.
TASK_INFO: dict[str, TaskInfo] = {}


def registered_ids() -> list[str]:
    """Lists the ids that this package registers.

    Returns:
        Each meta-POMDP followed by any MaxEnt variant, and then the `Robust` tasks.

    Example:
        >>> registered_ids()[:2]
        ['MetaPOMDP/Bandit-v0', 'MetaPOMDP/BanditMaxEnt-v0']
    """
    return [*TASK_INFO, *ROBUST]


def meta_pomdp_id(env_id: str) -> str | None:
    """Finds the meta-POMDP on which policies for one of this package's tasks are scored.

    For a task from elsewhere, see `meta_pomdp_wrappers.get_task_info`.

    Args:
        env_id: An id, in any form that `gym.make` takes.

    Returns:
        The meta-POMDP's id if `env_id` is a meta-POMDP or its MaxEnt variant, and otherwise None.

    Example:
        >>> meta_pomdp_id("MetaPOMDP/PointMassMaxEnt-v0")
        'MetaPOMDP/PointMass-v0'
    """
    try:
        namespace, name, version = parse_env_id(bare_id(env_id))
    except gym.error.Error:
        return None
    info = TASK_INFO.get(get_env_id(namespace, name, 0))
    if info is None:
        return None
    # The version that was asked for is kept, so that `gym.make` can refuse one that does not exist.
    return get_env_id(*parse_env_id(str(info.meta_pomdp_id))[:2], version)


def task_info(name: str, kind: str, arguments: dict[str, Any]) -> TaskInfo:
    """Returns the record of a meta-POMDP or of its MaxEnt variant, made with these arguments."""
    row, env_id = META_POMDPS[name], f"{NAMESPACE}/{name}-v0"
    info = TaskInfo(kind=kind, task_id=env_id, meta_pomdp_id=env_id)
    if kind == "maxent":
        return replace(info, task_id=f"{NAMESPACE}/{name}MaxEnt-v0", meta_pomdp_kwargs=arguments)
    return replace(info, temperature=row.temperature, discount=row.discount)


def register(name: str) -> None:
    """Registers the ids of one row of `META_POMDPS`."""
    row = META_POMDPS[name]
    for kind, env, vector_env in (
        ("meta-pomdp", row.env, row.vector_env),
        ("maxent", row.maxent_env, row.maxent_vector_env),
    ):
        if env is not None:
            info = task_info(name, kind, {})
            env_id = str(info.task_id)
            TASK_INFO[env_id] = info
            gym.register(env_id, env, vector_entry_point=vector_env, kwargs={"task": name})


for _name in META_POMDPS:
    register(_name)
for _env_id, _arguments in ROBUST.items():
    gym.register(_env_id, **_arguments)
