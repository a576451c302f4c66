"""Makes the environment that a command or a run names by id, and says what that id implies."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from inspect import signature
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorWrapper

from meta_pomdp_gym import meta_pomdp_id
from meta_pomdp_wrappers import MetaPOMDP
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


def bare_id(env_id: str) -> str:
    """Returns the id without the `module:` that may lead it."""
    return env_id.rpartition(":")[2]


def layers(env: Any) -> Iterator[Any]:
    """Yields each wrapper of a scalar or vector environment, and then what they wrap."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)


def find_meta_pomdp(env_id: str, env: gym.Env[Any, Any]) -> str | None:
    """As `meta_pomdp_id`, but it also knows a user's own by the wrapper in `env`."""
    is_wrapped = any(isinstance(layer, MetaPOMDP) for layer in layers(env))
    return meta_pomdp_id(env_id) or (env_id if is_wrapped else None)


def is_training_task(env_id: str) -> bool:
    """Tells whether the id is the `MaxEnt` task of one of our meta-POMDPs."""
    return meta_pomdp_id(env_id) not in (None, bare_id(env_id))


def meta_pomdp_kwargs(env_id: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `kwargs`, less those that `env_id` takes only because it is a `MaxEnt` task."""
    dropped = _TRAINING_TASK_ONLY if is_training_task(env_id) else ()
    return {key: value for key, value in kwargs.items() if key not in dropped}


def adversary_temperature(env_id: str) -> float | None:
    """Returns the default temperature of a `Robust` id, or None for another id."""
    # Unlike `gym.spec`, a look-up imports no module that the id names.
    spec = gym.registry.get(bare_id(env_id))
    if spec is None or not spec.id.startswith("MetaPOMDP/Robust"):
        return None
    return signature(load_env_creator(str(spec.entry_point))).parameters["temperature"].default


def at_temperature(env_id: str, kwargs: Mapping[str, Any], temperature: float) -> dict[str, Any]:
    """Returns `kwargs`, with `temperature` for the adversary of a `Robust` id if they have none."""
    defaults = {} if adversary_temperature(env_id) is None else {"temperature": temperature}
    return defaults | dict(kwargs)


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
