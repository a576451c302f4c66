"""Runs a fixed number of episodes side by side.

Every episode that starts also ends, so short episodes are not favoured. Episodes are numbered
as they start. Each reset takes the next of `seeds`, and has no seed once they run out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.wrappers import TimeLimit
from numpy.typing import NDArray

from meta_pomdp_wrappers._utils import batches, vector_resets
from meta_pomdp_wrappers._utils.checks import BoolArray, FloatArray, IntArray
from meta_pomdp_wrappers._utils.wrappers import layers
from meta_pomdp_wrappers.evaluation.environments import Env

# Surrounds each reset. It is given the environment and the number of episodes that start.
ResetHook = Callable[[Any, int], AbstractContextManager[object]]

# The method that MaskablePPO reads.
_MASKS = "action_masks"


def no_hook(env: Any, count: int) -> AbstractContextManager[object]:
    """Does nothing around a reset."""
    return nullcontext()


@dataclass(slots=True)
class StepResult:
    """What one step returned in each running episode.

    `next_observations` and `infos` are lists, or batches from a vector environment: read them with
    `next_observation`, `info` and `column`.
    """

    rewards: FloatArray
    done: BoolArray
    next_observations: Any
    infos: list[dict[str, Any]] | dict[str, Any]

    def next_observation(self, row: int) -> Any:
        """Returns one episode's new observation."""
        return batches.take(self.next_observations, row)

    def info(self, row: int) -> dict[str, Any]:
        """Returns one episode's `info`."""
        return batches.take(self.infos, row)

    def column(self, key: str, fill: NDArray[Any] | None = None) -> NDArray[Any] | None:
        """Returns `info[key]` from every episode, or None if none has it. `fill` fills the gaps."""
        if isinstance(self.infos, dict):
            if key not in self.infos or fill is None:
                return self.infos.get(key)
            return np.where(self.infos.get(f"_{key}", True), self.infos[key], fill)
        for info in self.infos:
            if key in info:
                gaps = repeat(0) if fill is None else fill
                return np.array(
                    [each.get(key, gap) for each, gap in zip(self.infos, gaps, strict=False)]
                )
        return None

    def nominal_rewards(self) -> NDArray[Any]:
        """Returns the task's own rewards, without any adversary's term."""
        nominal = self.column("nominal_reward", self.rewards)
        return self.rewards if nominal is None else nominal


class SingleEpisodes:
    """Gives each of several single environments a new episode as soon as its last one ends."""

    def __init__(self, envs: list[Env], count: int, seeds: Iterator[int], hook: ResetHook) -> None:
        self.width = len(envs)
        self._envs = list(envs)
        self._seeds = seeds
        self._hook = hook
        self._waiting = iter(range(len(envs), count))
        self._numbers = np.arange(len(envs))
        self._observations = [self._start(env) for env in envs]
        self._ended: list[int] = []

    def running(self) -> tuple[IntArray, Any] | None:
        """Returns the numbers and observations of the running episodes, or None at the end."""
        if self._ended:
            self._replace_ended()
        return (self._numbers, batches.stack(self._observations)) if self._envs else None

    def step(self, actions: Any) -> StepResult:
        """Takes one action in each running episode."""
        if type(actions) is np.ndarray:  # A task may scale its action in place.
            actions = actions.copy()
        results = [env.step(action) for env, action in zip(self._envs, actions, strict=True)]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        done = np.logical_or(terminated, truncated)
        self._observations = list(observations)
        self._ended = done.nonzero()[0].tolist()
        return StepResult(np.array(rewards, np.float64), done, list(observations), list(infos))

    def time_limit(self) -> int | None:
        """Returns the most steps in an episode, if the environment declares that."""
        return time_limit(self._envs[0])

    def has_action_masks(self) -> bool:
        """Whether the environment, or one of its wrappers, has `action_masks()`."""
        return self._envs[0].has_wrapper_attr(_MASKS)

    def action_masks(self) -> BoolArray:
        """Returns the actions that each running episode may take."""
        return np.array([env.get_wrapper_attr(_MASKS)() for env in self._envs], np.bool_)

    def _replace_ended(self) -> None:
        numbers = self._numbers.tolist()
        for row in reversed(self._ended):
            number = next(self._waiting, None)
            if number is None:
                del self._envs[row], self._observations[row], numbers[row]
            else:
                numbers[row] = number
                self._observations[row] = self._start(self._envs[row])
        self._numbers, self._ended = np.array(numbers), []

    def _start(self, env: Env) -> Any:
        with self._hook(env, 1):
            return env.reset(seed=next(self._seeds, None))[0]


class VectorEpisodes:
    """Runs rounds of one episode per sub-environment. One that ends early idles until all have."""

    def __init__(
        self, env: VectorEnv[Any, Any, Any], count: int, seeds: Iterator[int], hook: ResetHook
    ) -> None:
        mode = vector_resets.autoreset_mode(env)
        if mode != AutoresetMode.NEXT_STEP:
            raise ValueError(
                f"a vector env must use next-step autoreset here, got {mode}; pass its id instead"
            )
        if env.single_action_space.shape is None:
            raise TypeError(
                f"a vector env cannot be evaluated with actions in {env.single_action_space}; "
                "pass a factory instead"
            )
        self.width = min(env.num_envs, count)
        self._env = env
        self._count = count
        self._seeds = seeds
        self._hook = hook
        self._first_number = -env.num_envs
        self._rows: IntArray = np.arange(0)
        self._observations: Any = None
        self._actions: Any = None
        self._finished: BoolArray | None = None

    def running(self) -> tuple[IntArray, Any] | None:
        if not len(self._rows):
            self._first_number += self._env.num_envs
            if self._first_number >= self._count:
                return None
            self._rows = np.arange(min(self._env.num_envs, self._count - self._first_number))
            with self._hook(self._env, len(self._rows)):
                self._observations, _ = vector_resets.reset(
                    self._env, self._finished, seed=next(self._seeds, None)
                )
        return self._first_number + self._rows, batches.take(self._observations, self._rows)

    def step(self, actions: Any) -> StepResult:
        rows = self._rows
        if self._actions is None:
            self._actions = np.repeat(actions[:1], self._env.num_envs, axis=0)
        self._actions[rows] = actions
        self._observations, rewards, terminated, truncated, infos = self._env.step(self._actions)
        self._finished = terminated | truncated
        done = self._finished[rows]
        self._rows = rows[~done]
        observations = batches.take(self._observations, rows)
        own = [infos[row] for row in rows] if isinstance(infos, list) else batches.take(infos, rows)
        return StepResult(rewards[rows].astype(np.float64), done, observations, own)

    def time_limit(self) -> int | None:
        return time_limit(self._env)

    def has_action_masks(self) -> bool:
        if any(hasattr(layer, _MASKS) for layer in layers(self._env)):
            return True
        inner: Any = self._env.unwrapped
        return hasattr(inner, "call") and all(inner.call("has_wrapper_attr", _MASKS))

    def action_masks(self) -> BoolArray:
        own = next((layer for layer in layers(self._env) if hasattr(layer, _MASKS)), None)
        inner: Any = self._env.unwrapped
        masks = inner.call(_MASKS) if own is None else own.action_masks()
        return np.array(masks, np.bool_)[self._rows]


Episodes = SingleEpisodes | VectorEpisodes


def time_limit(env: Any) -> int | None:
    """Returns the time limit that a single or vector environment declares, if it has one."""
    *wrappers, task = layers(env)
    for wrapper in wrappers:
        if isinstance(wrapper, TimeLimit):
            return wrapper._max_episode_steps
    if not isinstance(task, VectorEnv):
        return None
    if hasattr(task, "envs"):
        limits = [time_limit(each) or 0 for each in task.envs]
    elif isinstance(task, AsyncVectorEnv):
        # Asking a worker for an attribute that it lacks would kill it.
        present = all(task.call("has_wrapper_attr", "_max_episode_steps"))
        limits = list(task.get_attr("_max_episode_steps")) if present else [0]
    else:
        spec = task.spec
        limits = [(spec and (spec.kwargs.get("max_episode_steps") or spec.max_episode_steps)) or 0]
    return max(limits) if min(limits) > 0 else None
