"""Chooses an agent's class and settings from its name and its environment."""

import math
import warnings
from collections.abc import Mapping
from copy import deepcopy
from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

import meta_pomdp_gym  # noqa: F401  (registers the MetaPOMDP ids)
from meta_pomdp_baselines.agents import MAX_SEED, defaults
from meta_pomdp_baselines.agents.sub_environments import SubEnvironments
from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.agents.warm_up import warn_of_unfinished_warm_up
from meta_pomdp_wrappers import TaskInfo, checks, get_task_info
from meta_pomdp_wrappers.making import make_env
from meta_pomdp_wrappers.task_info import registered_id

Env = gym.Env[Any, Any] | VecEnv

PRESET_OPTIONS = ("soft_returns", "observation_min_std", "decay_updates")


def build(
    name: str,
    env: str | Env,
    seed: int | None,
    preset: str | None,
    stock: bool,
    precision: str,
    overrides: dict[str, Any],
) -> SAC | TD3:
    """Does the work of `make_agent`, which has checked `name`, `preset` and `precision`."""
    if seed is not None:
        seed = checks.integer("seed", seed, minimum=0, maximum=MAX_SEED)
    env_id = env if isinstance(env, str) else None
    env = make_env(env) if isinstance(env, str) else env
    _check_env(env)
    preset = _preset(env, preset)
    if env_id and (count := count_sub_environments(preset, overrides)) > 1:
        envs: list[Any] = [env, *(make_env(env_id) for _ in range(count - 1))]
        env = SubEnvironments([Monitor(each) for each in envs])
    settings = _settings(name, env, preset, overrides)
    _check_settings(settings)
    kind = AGENTS[name]
    if stock:
        algorithm = kind.extended if settings.keys() & PRESET_OPTIONS else kind.stock
        agent = _construct(algorithm, env, seed, settings)
        agent.precision = "float32"
    else:
        settings["precision"] = precision
        # The fast update needs the CPU, and only a built agent can tell whether it applies.
        agent = _construct(kind.fast, env, seed, {"device": "cpu"} | settings)
        if agent.fallback_reason and "device" not in settings and get_device().type != "cpu":
            agent = _construct(kind.fast, env, seed, settings)
    agent.preset = preset
    checks.integer("train_freq", agent.train_freq.frequency)
    if precision == "bfloat16" and agent.fallback_reason:
        warnings.warn(
            f"training is in float32: bfloat16 needs the fast update, but {agent.fallback_reason}",
            stacklevel=3,
        )
    warn_of_unfinished_warm_up(agent)
    return agent


def count_sub_environments(preset: str, overrides: Mapping[str, Any]) -> int:
    """Returns how many to make of an id. A `train_freq` that is given counts the steps of one."""
    return defaults.STEPS_PER_UPDATE if preset == "fast" and "train_freq" not in overrides else 1


def _preset(env: Env, asked: str | None) -> str:
    space = env.observation_space
    observes_vectors = isinstance(space, gym.spaces.Box) and len(space.shape) < 3
    if asked == "fast" and not observes_vectors:
        raise ValueError(f"preset 'fast' needs a Box of observations, not images, got {space}")
    return asked or (defaults.default_preset(get_task_info(env)) if observes_vectors else "paper")


def _construct(algorithm: str, env: Env, seed: int | None, settings: dict[str, Any]) -> Any:
    # SB3 writes into the dictionaries that it is given.
    copied = {key: dict(v) if isinstance(v, dict) else v for key, v in settings.items()}
    return resolve_name(algorithm)(env=env, seed=seed, **copied)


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
    if settings.get("decay_updates") is not None:
        checks.integer("decay_updates", settings["decay_updates"])
    if settings.get("observation_min_std") is not None:
        checks.positive("observation_min_std", settings["observation_min_std"])
    for key in settings.keys() & {"soft_returns", "current_policy"}:
        checks.flag(key, settings[key])


def _settings(name: str, env: Env, preset: str, overrides: dict[str, Any]) -> dict[str, Any]:
    info, kind = get_task_info(env), AGENTS[name]
    shared = deepcopy(defaults.default_settings(registered_id(env), info, preset))
    temperature = _temperature(name, info, shared["ent_coef"], overrides.get("ent_coef"))
    has_dict_observations = isinstance(env.observation_space, gym.spaces.Dict)
    shared["policy"] = "MultiInputPolicy" if has_dict_observations else "MlpPolicy"
    if preset == "fast":
        shared |= _fast_preset_here(env, overrides)

    settings = shared | kind.settings | overrides
    settings["policy_kwargs"] = {}
    for layer in (shared, kind.settings, overrides):
        settings["policy_kwargs"] |= layer.get("policy_kwargs") or {}
    if not isinstance(noise := settings.get("action_noise"), ActionNoise | None):
        zeros = np.zeros(env.action_space.shape or ())
        deviation = checks.non_negative("action_noise", noise)
        settings["action_noise"] = NormalActionNoise(zeros, zeros + deviation)
    del settings["ent_coef"]
    if kind.temperature_argument:
        settings[kind.temperature_argument] = temperature
    return settings


def _fast_preset_here(env: Env, overrides: dict[str, Any]) -> dict[str, Any]:
    """Fits the preset to the number of sub-environments, and lets the caller's choices stand."""
    changes: dict[str, Any] = {}
    if "train_freq" not in overrides:
        n_envs = env.num_envs if isinstance(env, VecEnv) else 1
        common = math.gcd(n_envs, defaults.STEPS_PER_UPDATE)
        changes["train_freq"] = defaults.STEPS_PER_UPDATE // common
        changes["gradient_steps"] = n_envs // common
    if "learning_rate" in overrides:
        changes["decay_updates"] = None
    if any(map(overrides.get, ("replay_buffer_class", "replay_buffer_kwargs", "use_sde"))):
        changes |= {"soft_returns": False, "n_steps": 1}
    normalizer = unwrap_vec_normalize(env) if isinstance(env, VecEnv) else None
    has_own_features = (
        (normalizer is not None and normalizer.norm_obs)
        or overrides.get("policy", "MlpPolicy") != "MlpPolicy"
        or "features_extractor_class" in (overrides.get("policy_kwargs") or {})
    )
    if has_own_features:
        changes["observation_min_std"] = None
    return changes


def _temperature(
    name: str, info: TaskInfo, default: float, asked: float | str | None
) -> float | str:
    is_learned = name == "sac" and isinstance(asked, str) and asked.startswith("auto")
    if asked is not None and not is_learned:
        asked = checks.non_negative("temperature (ent_coef)", asked)
    own_bonus = AGENTS[name].own_bonus
    if not own_bonus:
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
        f"{name} leaves out its own {own_bonus}: env's adversary already pays that bonus",
        stacklevel=5,
    )
    return 0.0
