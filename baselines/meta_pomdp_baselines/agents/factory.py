"""Chooses an agent's class and settings from its name and its environment."""

import warnings
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv

import meta_pomdp_gym  # noqa: F401  (registers the MetaPOMDP ids)
from meta_pomdp_baselines.agents import MAX_SEED, defaults
from meta_pomdp_baselines.agents.fast.algorithms import FastFictitiousPlay, FastSAC, FastTD3
from meta_pomdp_baselines.agents.fictitious_play import FictitiousPlay
from meta_pomdp_baselines.agents.warm_up import warn_of_unfinished_warm_up
from meta_pomdp_wrappers import TaskInfo, checks, get_task_info
from meta_pomdp_wrappers.making import make_env
from meta_pomdp_wrappers.task_info import registered_id

Env = gym.Env[Any, Any] | VecEnv

_STOCK: dict[str, Any] = {"sac": SAC, "td3": TD3, "svg": SAC, "fictitious-play": FictitiousPlay}
_FAST: dict[str, Any] = {
    "sac": FastSAC,
    "td3": FastTD3,
    "svg": FastSAC,
    "fictitious-play": FastFictitiousPlay,
}
OWN_BONUS = {"sac": "entropy term", "fictitious-play": "bonus"}


def build(
    name: str,
    env: str | Env,
    seed: int | None,
    stock: bool,
    precision: str,
    overrides: dict[str, Any],
) -> SAC | TD3:
    """Does the work of `make_agent`, which has checked `name` and `precision`."""
    if seed is not None:
        seed = checks.integer("seed", seed, minimum=0, maximum=MAX_SEED)
    if isinstance(env, str):
        env = make_env(env)
    _check_env(env)
    settings = _settings(name, env, overrides)
    _check_settings(settings)
    if stock:
        agent = _construct(_STOCK[name], env, seed, settings)
        agent.precision = "float32"
    else:
        settings["precision"] = precision
        # The fast update needs the CPU, and only a built agent can tell whether it applies.
        agent = _construct(_FAST[name], env, seed, {"device": "cpu"} | settings)
        if agent.fallback_reason and "device" not in settings and get_device().type != "cpu":
            agent = _construct(_FAST[name], env, seed, settings)
    checks.integer("train_freq", agent.train_freq.frequency)
    if precision == "bfloat16" and agent.fallback_reason:
        warnings.warn(
            f"training is in float32: bfloat16 needs the fast update, but {agent.fallback_reason}",
            stacklevel=3,
        )
    warn_of_unfinished_warm_up(agent)
    return agent


def _construct(algorithm: Any, env: Env, seed: int | None, settings: dict[str, Any]) -> Any:
    # SB3 writes into the dictionaries that it is given.
    copied = {key: dict(v) if isinstance(v, dict) else v for key, v in settings.items()}
    return algorithm(env=env, seed=seed, **copied)


def _check_env(env: Env) -> None:
    if not isinstance(env, gym.Env | VecEnv):
        raise TypeError(
            f"env must be an id, a Gymnasium Env or an SB3 VecEnv, got {type(env).__name__}"
        )
    actions = env.action_space
    if not isinstance(actions, gym.spaces.Box) or not np.issubdtype(actions.dtype, np.floating):
        raise ValueError(f"env must have continuous actions (a Box of floats), but has {actions}")
    if not actions.is_bounded() or (actions.low == actions.high).any():
        raise ValueError(f"env's actions need finite bounds with low < high, but are {actions}")
    # SB3 rescales actions by `high - low` in the space's own type, and networks are in float32.
    limit = min(float(np.finfo(actions.dtype).max), float(np.finfo(np.float32).max)) / 2
    if float(np.abs([actions.low, actions.high]).max()) > limit:
        raise ValueError(
            f"env's actions need finite bounds of at most {limit:.2g} in size, or rescaling them "
            f"overflows, but are {actions}; give the task the bounds that it really uses"
        )


def _check_settings(settings: dict[str, Any]) -> None:
    """SB3 takes any value for these, and fails only after the warm-up, if at all."""
    for key in ("batch_size", "buffer_size", "n_steps", "policy_delay", "target_update_interval"):
        checks.integer(key, settings.get(key, 1))
    checks.integer("gradient_steps", settings.get("gradient_steps", 1), minimum=-1)
    for key in ("target_policy_noise", "target_noise_clip"):
        checks.non_negative(key, settings.get(key, 0))
    for key in ("gamma", "tau"):
        checks.number(key, settings[key], minimum=0, maximum=1)
    checks.non_negative("learning_starts", settings["learning_starts"])
    if not callable(settings["learning_rate"]):
        checks.non_negative("learning_rate", settings["learning_rate"])


def _settings(name: str, env: Env, overrides: dict[str, Any]) -> dict[str, Any]:
    info = get_task_info(env)
    settings = defaults.default_settings(registered_id(env), info)
    policy_kwargs = deepcopy(settings["policy_kwargs"])
    if name == "td3":  # Its twin critics are part of the algorithm.
        policy_kwargs.pop("n_critics", None)
    policy_kwargs |= overrides.get("policy_kwargs") or {}
    temperature = _temperature(name, info, settings.pop("ent_coef"), overrides.get("ent_coef"))
    has_dict_observations = isinstance(env.observation_space, gym.spaces.Dict)
    settings["policy"] = "MultiInputPolicy" if has_dict_observations else "MlpPolicy"
    if name == "td3":
        settings |= defaults.TD3_ONLY | {"action_noise": defaults.TD3_EXPLORATION_NOISE}

    settings |= overrides
    settings["policy_kwargs"] = policy_kwargs
    if not isinstance(noise := settings.get("action_noise"), ActionNoise | None):
        zeros = np.zeros(env.action_space.shape or ())
        deviation = checks.non_negative("action_noise", noise)
        settings["action_noise"] = NormalActionNoise(zeros, zeros + deviation)
    settings.pop("ent_coef", None)
    if name != "td3":
        settings["temperature" if name == "fictitious-play" else "ent_coef"] = temperature
    return settings


def _temperature(
    name: str, info: TaskInfo, default: float, asked: float | str | None
) -> float | str:
    is_learned = name == "sac" and isinstance(asked, str) and asked.startswith("auto")
    if asked is not None and not is_learned:
        asked = checks.non_negative("temperature (ent_coef)", asked)
    if name not in OWN_BONUS:
        if asked:
            raise ValueError(f"{name} has no temperature (ent_coef), got {asked}; sac has one")
        return 0.0
    if asked is not None and not asked:
        return 0.0
    if not info.adversary_temperature:
        return default if asked is None else asked
    if asked:
        raise ValueError(
            f"temperature (ent_coef) must be 0, got {asked!r}: env's adversary already pays "
            "the entropy bonus, at the temperature that env was made with"
        )
    warnings.warn(
        f"{name} leaves out its own {OWN_BONUS[name]}: env's adversary already pays that bonus",
        stacklevel=5,
    )
    return 0.0
