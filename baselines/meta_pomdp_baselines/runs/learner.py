"""An SB3 agent and its sub-environments, whose state can be saved and restored exactly."""

from __future__ import annotations

import io
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from copy import deepcopy
from operator import attrgetter
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor

from meta_pomdp_baselines.agents import cpu, make_agent
from meta_pomdp_baselines.agents.factory import PRESET_OPTIONS, count_sub_environments
from meta_pomdp_baselines.agents.sub_environments import SubEnvironments
from meta_pomdp_baselines.agents.table import AGENTS
from meta_pomdp_baselines.runs.checkpoint import Arrays, Progress
from meta_pomdp_baselines.runs.episodes import ReplayableEpisodes
from meta_pomdp_baselines.runs.scores import (
    get_random_state,
    keeping_random_state,
    score_run,
    set_random_state,
)
from meta_pomdp_baselines.runs.settings import RunSettings
from meta_pomdp_baselines.runs.trainable import Trainable, describe_platform
from meta_pomdp_baselines.search.snapshots import section
from meta_pomdp_baselines.tasks import find_meta_pomdp
from meta_pomdp_wrappers import get_task_info
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.errors import is_our_bug

_COUNTERS = ("num_timesteps", "_n_updates", "_episode_num")
_HYPERPARAMETERS = (
    "learning_rate",
    "buffer_size",
    "learning_starts",
    "batch_size",
    "tau",
    "gamma",
    "gradient_steps",
    "n_steps",
    "ent_coef",
    "target_update_interval",
    "policy_delay",
    "target_policy_noise",
    "target_noise_clip",
    "n_epochs",
    "gae_lambda",
    "normalize_advantage",
    "vf_coef",
    "max_grad_norm",
    "target_kl",
)
_OPTIONS = (*PRESET_OPTIONS, "current_policy")
_CHUNK_STEPS = 25  # per sub-environment

_logger = logging.getLogger(__name__)


class _KeepingLogger(Logger):
    """Holds SB3's values until they are taken. The default one also leaves a folder behind."""

    def __init__(self) -> None:
        super().__init__(None, [])

    def dump(self, step: int = 0) -> None:
        pass

    def take(self) -> dict[str, float]:
        """Returns those that SB3 would send to TensorBoard, except its speed over one chunk."""
        values = {
            name: float(value)
            for name, value in self.name_to_value.items()
            if "tensorboard" not in self.name_to_excluded[name] and name != "time/fps"
        }
        super().dump()
        return values


class _PausedError(Exception):
    """Leaves `learn` after an update. SB3's own way to stop would drop the last transition."""


class _PauseBetweenEpisodes(BaseCallback):
    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self._learner = learner

    def _on_rollout_start(self) -> None:
        # With gSDE, SB3 has already drawn this rollout's noise, and would draw it again.
        if self.n_calls and self._learner.between_episodes and not self.model.use_sde:
            raise _PausedError

    def _on_step(self) -> bool:
        return True


class Learner(Trainable):
    """An SB3 agent in a run.

    Args:
        settings: What to train.
        make_env: Makes a sub-environment, which the caller closes.
        precision: As for `make_agent`.
        starts: Those of the run's record, if the run has trained before.
    """

    has_training_values = True

    def __init__(
        self,
        settings: RunSettings,
        make_env: Callable[[], gym.Env[Any, Any]],
        precision: str,
        starts: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        self.settings = settings
        self._is_on_policy = AGENTS[settings.agent].is_on_policy
        count = count_sub_environments(settings.agent, settings.preset, settings.sb3_kwargs)
        # With the Monitor inside, a replay also restores the return of the episode under way.
        self._monitors = [Monitor(make_env()) for _ in range(count)]
        self.envs = [
            ReplayableEpisodes(env, settings.seed, i) for i, env in enumerate(self._monitors)
        ]
        kwargs = _hardware_kwargs(precision, starts) | _agent_kwargs(settings, self.envs[0])
        try:
            self.agent: Any = make_agent(
                settings.agent,
                SubEnvironments(self.envs),
                seed=settings.seed,
                preset=settings.preset,
                stock=settings.stock,
                **kwargs,
            )
        except (AssertionError, AttributeError, MemoryError, RuntimeError, TypeError) as error:
            if is_our_bug(error):
                raise
            raise ValueError(
                f"SB3 cannot make {settings.agent} for {settings.env} with sb3_kwargs "
                f"{settings.sb3_kwargs}: {error}"
            ) from error
        self.chunk_steps = count * (self.agent.n_steps if self._is_on_policy else _CHUNK_STEPS)
        self.replay_buffer = getattr(self.agent, "replay_buffer", None)
        self.agent.set_logger(_KeepingLogger())
        self._set_last_episodes([], [])
        self._reset()
        self._meta_pomdp = find_meta_pomdp(settings.env, self.envs[0])

    @classmethod
    @contextmanager
    def opened(
        cls, settings: RunSettings, starts: Sequence[Mapping[str, Any]]
    ) -> Iterator[Trainable]:
        with cpu.one_thread(), ExitStack() as envs:
            make = settings.training_env_factory()
            yield cls(settings, lambda: envs.enter_context(make()), settings.precision, starts)

    @property
    def steps(self) -> int:
        return self.agent.num_timesteps

    @property
    def transitions(self) -> int:
        return self.steps // len(self.envs)

    @property
    def between_episodes(self) -> bool:
        return all(env.between_episodes for env in self.envs)

    def learn_until(self, step: int, or_episode_end: bool = False) -> None:
        if (missing := step - self.steps) > 0:
            callback = _PauseBetweenEpisodes(self) if or_episode_end else None
            with suppress(_PausedError):
                # The class's own `learn` does not warn of a chunk that ends in the warm-up.
                type(self.agent).learn(
                    self.agent, missing, callback, log_interval=None, reset_num_timesteps=False
                )
            self.agent.dump_logs()

    def take_logged_values(self) -> dict[str, float]:
        return self.agent.logger.take()

    def scores(self, progress: Progress) -> dict[str, float]:
        # A curve keeps its columns, and version 0.1.0 scored a user's own meta-POMDP by return.
        by_return = progress.curve and "regret" not in progress.curve[0]
        return score_run(self.agent, self.settings, None if by_return else self._meta_pomdp)

    def shielded(self) -> AbstractContextManager[None]:
        return keeping_random_state()

    def hyperparameters(self) -> dict[str, Any]:
        agent = self.agent
        if self._is_on_policy:
            of_family = {"clip_range": agent.clip_range(1)} if hasattr(agent, "clip_range") else {}
        else:
            of_family = {
                "train_freq": [agent.train_freq.frequency, agent.train_freq.unit.value],
                "action_noise": agent.action_noise and float(agent.action_noise._sigma.max()),
                "n_critics": agent.critic.n_critics,
            }
        return {
            **{name: getattr(agent, name) for name in _HYPERPARAMETERS if hasattr(agent, name)},
            **of_family,
            "net_arch": agent.policy.net_arch,
            "activation_fn": agent.policy.activation_fn.__name__,
            # Only those in use, so that a run without them pools with one that predates them.
            **{name: value for name in _OPTIONS if (value := getattr(agent, name, None))},
            **({"n_envs": agent.n_envs} if agent.n_envs > 1 else {}),
        }

    def describe_platform(self) -> dict[str, Any]:
        return describe_platform(self.agent.precision, str(self.agent.device))

    def model_bytes(self) -> bytes:
        file = io.BytesIO()
        self.agent.save(file)
        return file.getvalue()

    def state_dict(self) -> Arrays:
        agent, file = self.agent, io.BytesIO()
        variables = agent._get_torch_save_params()[1]
        state = {
            "parameters": agent.get_parameters(),
            "variables": {name: attrgetter(name)(agent).detach() for name in variables},
            "counters": {name: getattr(agent, name) for name in _COUNTERS},
            "episodes": [{key: float(each[key]) for key in "rlt"} for each in agent.ep_info_buffer],
            "successes": [float(each) for each in agent.ep_success_buffer],
            "random": get_random_state(),
            "warm_up_random": agent.action_space.np_random.bit_generator.state,
        }
        torch.save(state, file)
        parts = {
            _prefix(index): env.state_dict() | {"rewards": np.array(self._monitors[index].rewards)}
            for index, env in enumerate(self.envs)
        }
        if adversary := self.envs[0].learning_adversary:
            parts["adversary."] = adversary.state_dict()
        return {
            "agent": np.frombuffer(file.getbuffer(), np.uint8),
            "observation": self._observation(),
            **{prefix + name: part[name] for prefix, part in parts.items() for name in part},
        }

    def load_state_dict(self, arrays: Mapping[str, np.ndarray]) -> None:
        agent = self.agent
        state = torch.load(io.BytesIO(arrays["agent"].data), map_location="cpu", weights_only=True)
        agent.set_parameters(state["parameters"])
        for name in agent._get_torch_save_params()[1]:
            attrgetter(name)(agent).detach().copy_(state["variables"][name])
        for name in _COUNTERS:
            setattr(agent, name, int(state["counters"][name]))
        self._set_last_episodes(state.get("episodes", []), state.get("successes", []))
        self._replay(arrays)
        if not np.array_equal(self._observation(), arrays["observation"], equal_nan=True):
            _logger.warning(
                "%s did not repeat the episode under way, so this run will differ from an "
                "unbroken one. The machine has changed, or the env depends on more than its seed.",
                self.settings.env,
            )
        # Last, since the env may have drawn from the global generators.
        agent.action_space.np_random.bit_generator.state = state["warm_up_random"]
        set_random_state(state["random"])

    def _set_last_episodes(self, episodes: list[dict[str, float]], successes: list[float]) -> None:
        """Sets the latest episodes, over which SB3 averages the values that it reports."""
        window = self.agent._stats_window_size
        self.agent.ep_info_buffer = deque(episodes, window)
        self.agent.ep_success_buffer = deque(successes, window)

    def _replay(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Brings each sub-environment back to where it stood in its episode."""
        for index, env in enumerate(self.envs):
            env.load_state_dict(section(arrays, _prefix(index)))
        adversary = self.envs[0].learning_adversary
        # Format 1 holds the adversary from the episode's start, and the replay updates it.
        at_start = section(arrays, "env.adversary.")
        if adversary and at_start:
            adversary.load_state_dict(at_start)
        self._reset()
        if adversary and not at_start:
            adversary.load_state_dict(section(arrays, "adversary."))
        for index, monitor in enumerate(self._monitors):
            # The replay met another state of a learning adversary, so its rewards are not the same.
            rewards = arrays.get(f"{_prefix(index)}rewards")
            if rewards is not None and len(rewards) == len(monitor.rewards):
                monitor.rewards = rewards.tolist()

    def _reset(self) -> None:
        self.agent._last_obs = self.agent.env.reset()
        self.agent._last_episode_starts = np.array([env.between_episodes for env in self.envs])

    def _observation(self) -> np.ndarray:
        observation = self.agent._last_obs
        parts = observation.values() if isinstance(observation, dict) else [np.asarray(observation)]
        return np.concatenate([np.ravel(part) for part in parts])


def _prefix(index: int) -> str:
    return f"env{index or ''}."


def _hardware_kwargs(precision: str, starts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the precision and the device of a run that may have trained on another machine."""
    if not starts:
        return {"precision": precision}
    if starts[0].get("cpu_has_bfloat16") and not cpu.HAS_BFLOAT16:
        precision = "float32"  # This CPU could only emulate bfloat16, slowly.
    # Another device would change the run's update and its random draws.
    device = str(starts[-1].get("device")).partition(":")[0]
    return {"precision": precision} | ({"device": device} if device in ("cpu", "cuda") else {})


def _agent_kwargs(settings: RunSettings, env: gym.Env[Any, Any]) -> dict[str, Any]:
    """Returns `sb3_kwargs` in the forms that SB3 needs and plain data lacks."""
    kwargs = deepcopy(settings.sb3_kwargs)
    info, kind = get_task_info(env), AGENTS[settings.agent]
    # An on-policy agent is standard RL, except on a task that is built for a temperature.
    has_bonus = kind.own_bonus and (info.temperature is not None or not kind.is_on_policy)
    if has_bonus and not info.adversary_temperature:
        temperature = kwargs.setdefault("ent_coef", settings.temperature)
        if info.kind == "maxent" and temperature != info.temperature:
            _logger.warning(
                "This run trains at temperature %s, but the reward of %s is built for %s.",
                temperature,
                settings.env,
                info.temperature,
            )
    for name in kwargs.keys() & {"batch_size", "buffer_size", "learning_starts", "n_steps"}:
        kwargs[name] = checks.int_if_whole(kwargs[name])
    if isinstance(kwargs.get("train_freq"), list):
        kwargs["train_freq"] = tuple(kwargs["train_freq"])
    policy_kwargs = kwargs.get("policy_kwargs")
    if isinstance(policy_kwargs, dict) and (layer := policy_kwargs.get("activation_fn")):
        if layer not in torch.nn.modules.activation.__all__:
            raise ValueError(
                f"activation_fn must name one in torch.nn, such as Tanh, got {layer!r}"
            )
        policy_kwargs["activation_fn"] = getattr(torch.nn, layer)
    return kwargs
