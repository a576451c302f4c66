"""Wrappers that let an adversary choose the reward of any task (Section 5 of the paper)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.batches import snapshot
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers._utils.wrappers import Step, TaskWrapper, layers, require_env, reset_needed
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary
from meta_pomdp_wrappers.policies.actions import BoxActions, actions_of
from meta_pomdp_wrappers.policies.adapt import ByReference, Spaces, as_density
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, PolicyLike
from meta_pomdp_wrappers.task_info import TaskInfo, get_task_info


class AdversaryAdapter:
    """Gives learning adversaries and policies one interface, for scalar and vector wrappers.

    Attributes:
        adversary: A copy of a learning adversary, or else the policy as `adapt` returned it.
        learns: Whether it is a `LearningAdversary`.
        as_passed: What a spec records to rebuild the wrapper. It never learns.
        actions: The actions of the task.
    """

    def __init__(
        self,
        adversary: LearningAdversary | PolicyLike,
        spaces: Spaces,
        adapt: Callable[[Any, Spaces, str], Any] = as_density,
    ) -> None:
        if isinstance(adversary, str | PathLike):
            raise TypeError(
                f"adversary must not be a path, got {adversary!r}; load_adversary opens a saved one"
            )
        if isinstance(adversary, type):
            raise TypeError(f"adversary must be an instance, got the class {adversary.__name__}")
        self.learns = isinstance(adversary, LearningAdversary)
        self.adversary: Any
        self.as_passed: Any
        if isinstance(adversary, LearningAdversary):
            adversary.check_spaces(*spaces)
            self.adversary, self.as_passed = deepcopy(adversary), deepcopy(adversary)
        else:
            self.adversary = adapt(adversary, spaces, "adversary")
            self.as_passed = ByReference(self.adversary)
        self.actions = actions_of(spaces[1])
        self._checks_actions = isinstance(self.adversary, DistributionPolicy)

    def start_over(self) -> None:
        """Returns a learning adversary to the state in which it was passed, unless it is frozen."""
        if self.learns and not self.adversary.frozen:
            self.adversary.load_state_dict(self.as_passed.state_dict())

    def answer(self, observation: Any, action: Any, temperature: float) -> float:
        """Returns `log q` of one action, and then learns from it."""
        if self.learns:
            log_q = self.adversary.answer(observation, action)
        else:
            actions = [action] if self._checks_actions else self.actions.checked([action])
            log_q = float(self.adversary.log_prob(batches.stack([observation]), actions)[0])
        if temperature and not math.isfinite(log_q):
            raise _infinite_reward(action, log_q)
        return log_q

    def answer_batch(self, observations: Any, actions: Any, temperature: float) -> FloatArray:
        """Returns `log q` of each action in a batch, and then learns from them."""
        if self.learns:
            log_q = self.adversary.answer_batch(observations, actions)
        else:
            log_q = self.adversary.log_prob(observations, self.actions.checked(actions))
        if temperature and not np.isfinite(log_q).all():
            row = np.isfinite(log_q).argmin()
            raise _infinite_reward(actions[row].tolist(), log_q[row])
        return log_q


def _infinite_reward(action: Any, log_q: float) -> ValueError:
    return ValueError(
        f"the adversary gives action {action!r} the log-probability {log_q}, "
        "so the reward would not be finite"
    )


class HasAdversary:
    """A scalar or vector wrapper that holds an adversary."""

    _adapter: AdversaryAdapter

    @property
    def adversary(self) -> Any:
        """The wrapper's own copy of a learning adversary, or else the policy that was passed."""
        return self._adapter.adversary


class AdversarialBonus(HasAdversary):
    """The part of `AdversarialReward` that its scalar and vector forms share."""

    env: Any
    temperature: float

    @property
    def task_info(self) -> TaskInfo:
        """The inner task's record, with this adversary's temperature added."""
        info = get_task_info(self.env)
        total = (info.adversary_temperature or 0) + self.temperature
        return replace(info, adversary_temperature=total)

    def _with_bonus(self, reward: Any, log_q: Any) -> Any:
        # At temperature 0, `log_q` may be infinite.
        return reward - self.temperature * log_q if self.temperature else reward


class AdversaryWrapper(HasAdversary, TaskWrapper):
    """A wrapper whose adversary sees each action with the observation that it was chosen at."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        adversary: LearningAdversary | PolicyLike,
        adapt: Callable[[Any, Spaces, str], Any],
        **arguments: Any,
    ) -> None:
        require_env(env)
        adapter = AdversaryAdapter(adversary, (env.observation_space, env.action_space), adapt)
        super().__init__(env, adversary=adapter.as_passed, **arguments)
        self._adapter = adapter
        self._observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._adapter.start_over()
        self._observation = snapshot(observation)
        return observation, info


def share_adversaries(envs: Sequence[gym.Env[Any, Any]]) -> None:
    """Makes environments that were built alike play against the adversaries of the first."""
    wrappers = [[each for each in layers(env) if isinstance(each, HasAdversary)] for env in envs]
    for first, *others in zip(*wrappers, strict=True):
        for other in others:
            other._adapter = first._adapter


class AdversarialReward(AdversarialBonus, AdversaryWrapper):
    """Changes the reward to `r - temperature * log q(a|s)`, where an adversary chooses `q`.

    The worst `q` for a policy is that policy itself, and the expected return is then the MaxEnt
    objective (Theorem 5.2). Against any other `q` it is higher. `info` gains `nominal_reward`,
    which is `r`, and `log_q`. A finite continuous action is clipped to its box, before the
    adversary and the task see it.

    Args:
        env: A task with `Discrete`, `MultiDiscrete` or `Box` actions.
        adversary: A `LearningAdversary`, or a `Policy` or SB3 model that has a density. The first
            is copied to `.adversary`, scores each action before it learns from it, and unless
            frozen returns to its initial state at a seeded reset. The others are held by
            reference, so they follow further training; in a subprocess they are snapshots.
        temperature: The weight of `-log q`. At 0 the task is unchanged.

    Example:
        >>> from meta_pomdp_wrappers.adversaries import CountAdversary
        >>> task = gym.make("CartPole-v1")
        >>> env = AdversarialReward(task, CountAdversary(task.action_space))
        >>> _ = env.reset(seed=0)
        >>> [round(env.step(action)[1], 3) for action in (0, 0, 1)]
        [1.693, 1.405, 2.386]
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        adversary: LearningAdversary | PolicyLike,
        temperature: float = 1.0,
    ) -> None:
        self.temperature = checks.non_negative("temperature", temperature)
        super().__init__(env, adversary, as_density, temperature=self.temperature)
        self._clips = isinstance(self._adapter.actions, BoxActions)

    def step(self, action: Any) -> Step:
        if self._observation is None:
            raise reset_needed()
        if self._clips:
            action = self._adapter.actions.clipped(action)
        log_q = self._adapter.answer(self._observation, action, self.temperature)
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._observation = snapshot(observation)
        nominal = float(reward)
        info = {"nominal_reward": nominal, **info, "log_q": log_q}
        return observation, self._with_bonus(nominal, log_q), terminated, truncated, info
