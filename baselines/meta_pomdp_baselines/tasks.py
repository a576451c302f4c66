"""Makes the environment that a command or a run names by id."""

import logging
from typing import Any

import gymnasium as gym

import meta_pomdp_gym  # noqa: F401  (registers the MetaPOMDP ids)
from meta_pomdp_wrappers.making import make_env


def make_task(env_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """Makes `env_id` for a process of our own, in which MuJoCo's warnings go to `logging`.

    MuJoCo would otherwise write `MUJOCO_LOG.TXT` into the working folder. Its hook is
    process-wide, which is why the library proper leaves it alone.
    """
    import mujoco

    mujoco.set_mju_user_warning(_log_mujoco_warning)
    return make_env(env_id, **kwargs)


def _log_mujoco_warning(message: str) -> None:
    # Users cannot act on deprecations in Gymnasium's own model files.
    level = logging.DEBUG if "deprecated" in message else logging.WARNING
    logging.getLogger("mujoco").log(level, message)
