"""Makes the environment that a command or a run names by id."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym

import meta_pomdp_gym  # noqa: F401  (registers the MetaPOMDP ids)
from meta_pomdp_wrappers.making import EnvSource, make_env

# What a `MaxEnt` task takes beyond the arguments of its meta-POMDP.
_TRAINING_TASK_ONLY = ("penalty", "reward")


def make_task(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Makes `env_id` for a process of our own."""
    log_mujoco_warnings()
    return make_env(env_id, **kwargs)


def task_source(env_id: str, kwargs: Mapping[str, Any]) -> EnvSource:
    """Returns what to give `evaluate`: the bare id where it can, since that may be vectorized."""
    log_mujoco_warnings()
    return partial(make_env, env_id, **kwargs) if kwargs else env_id


def meta_pomdp_kwargs(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments of a `MaxEnt` task that its meta-POMDP takes too."""
    return {key: value for key, value in kwargs.items() if key not in _TRAINING_TASK_ONLY}


def log_mujoco_warnings() -> None:
    """Sends MuJoCo's warnings to `logging`, and not to `MUJOCO_LOG.TXT` in the working folder.

    The hook is process-wide, which is why the library proper leaves it alone.
    """
    import mujoco

    mujoco.set_mju_user_warning(_log_mujoco_warning)


def _log_mujoco_warning(message: str) -> None:
    # Users cannot act on deprecations in Gymnasium's own model files.
    level = logging.DEBUG if "deprecated" in message else logging.WARNING
    logging.getLogger("mujoco").log(level, message)
