"""Finds out what task an environment holds, through any of SB3's and Gymnasium's vector forms."""

import re
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from stable_baselines3.common.vec_env import VecEnv

from meta_pomdp_baselines.tasks import layers
from meta_pomdp_baselines.vec_env import SB3VecEnv
from meta_pomdp_wrappers import vector

Env = gym.Env[Any, Any] | VecEnv


def task_id(env: Env) -> str:
    """Returns the id that `env` was made from, or an empty string."""
    match = re.search(r"<([^<>]+)>+$", _describe(env))
    return match[1] if match else ""


def pays_log_q_bonus(env: Env) -> bool:
    """Tells whether an adversary in `env` pays the entropy bonus, so that no agent should."""
    inner = env.unwrapped
    if isinstance(inner, SB3VecEnv) and any(
        isinstance(layer, vector.AdversarialReward) and layer.temperature
        for layer in layers(inner.envs)
    ):
        return True
    if "<AdversarialReward<" not in _describe(env):
        return False
    return any(_ask_copies(env, "get_wrapper_attr", "temperature"))


def _describe(env: Env) -> str:
    """Returns text like `<Monitor<TimeLimit<PendulumEnv<Pendulum-v1>>>>`.

    Unlike `env.spec`, it copies no wrapper's arguments and always crosses a process boundary.
    """
    try:
        return str(_ask_copies(env, "__str__")[0])
    except (AttributeError, NotImplementedError):  # A VecEnv need not hold Gymnasium envs.
        return ""


def _ask_copies(env: Env, method: str, *args: Any) -> Sequence[Any]:
    if not isinstance(env, VecEnv):
        return [getattr(env, method)(*args)]
    if not isinstance(env.unwrapped, SB3VecEnv):
        return env.env_method(method, *args)
    copies = env.unwrapped.envs.unwrapped
    if not isinstance(copies, SyncVectorEnv | AsyncVectorEnv):
        raise NotImplementedError
    return copies.call(method, *args)
