"""The interfaces of policies with and without memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.distributions import Distribution, Moments

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

PolicyLike: TypeAlias = (
    "Policy | MemoryPolicy | BaseAlgorithm | BasePolicy | Predictor | Callable[[Any], Any]"
)
"""Anything that can be passed as a policy. A plain function maps one observation to one action."""


class Predictor(Protocol):
    """Any object with SB3's `predict`."""

    def predict(self, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Returns the actions for a batch of observations, and a state."""


@runtime_checkable
class Policy(Protocol):
    """A memoryless policy that acts on a batch of observations, one row each.

    Actions are in the environment's units. Log-probabilities have shape `(batch,)`, and on a
    bounded `Box` they are densities on that box rescaled to `[-1, 1]`. A point mass on a `Box` is
    `+inf`, and a probability that is not known is NaN.

    Example:
        >>> class CoinFlip:
        ...     def sample(self, observations, rng):
        ...         actions = rng.integers(2, size=len(observations))
        ...         return actions, self.log_prob(observations, actions)
        ...
        ...     def log_prob(self, observations, actions):
        ...         return np.full(len(actions), np.log(0.5))
        >>> isinstance(CoinFlip(), Policy)
        True
    """

    def sample(self, observations: Any, rng: np.random.Generator) -> tuple[Any, FloatArray]:
        """Returns actions drawn with `rng`, and their log-probabilities."""

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        """Returns the log-probability of each action at its observation."""


class DistributionPolicy(ABC):
    """A `Policy` that can state its whole distribution over actions."""

    has_density = True

    @abstractmethod
    def distribution(self, observations: Any) -> Distribution:
        """Returns the distribution over actions at each observation."""

    @abstractmethod
    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> DistributionPolicy:
        """Returns this policy ready to act in these spaces, or raises `ValueError`."""

    def mode(self, observations: Any) -> Any:
        """Returns the action at each observation with the noise turned off."""
        return self.distribution(observations).mode()

    def sample(self, observations: Any, rng: np.random.Generator) -> tuple[Any, FloatArray]:
        return self.distribution(observations).sample(rng)

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        return self.distribution(observations).log_prob(actions)


class MemoryPolicy(ABC):
    """A policy that remembers its episode, such as a recurrent one or a search that never repeats.

    An evaluation runs many episodes side by side, and keeps one memory for each. A memory can be
    any object.

    Example:
        The target is one of two cells. Trying the likelier one first takes 1.2 attempts on average.

        >>> import gymnasium as gym
        >>> import meta_pomdp_wrappers as mpw
        >>> class RightThenDown(MemoryPolicy):
        ...     def initial_memory(self):
        ...         return 0  # The number of failed attempts.
        ...
        ...     def act(self, observations, memories, rng):
        ...         actions = [1 if failures else 2 for failures in memories]
        ...         return actions, np.zeros(len(actions)), memories
        ...
        ...     def end_attempt(self, memory):
        ...         return memory + 1
        >>> lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=1)
        >>> env = mpw.MetaPOMDP(lake, mpw.Targets([1, 4], belief=[0.8, 0.2]), mpw.final_state)
        >>> report = mpw.evaluate_regret(env, RightThenDown(), episodes=100, seed=0)
        >>> round(report.regret.value, 3)
        1.2
    """

    @abstractmethod
    def initial_memory(self) -> Any:
        """Returns the memory with which an episode starts."""

    @abstractmethod
    def act(
        self, observations: Any, memories: list[Any], rng: np.random.Generator
    ) -> tuple[Any, FloatArray, list[Any]]:
        """Returns actions and log-probabilities as `Policy.sample` does, and the new memories."""

    def end_attempt(self, memory: Any) -> Any:
        """Returns the memory after a failed attempt."""
        return memory

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> MemoryPolicy:
        """Returns this policy ready to act in these spaces, or raises `ValueError`."""
        return self

    def report_notes(self) -> tuple[str, ...]:
        """Returns sentences for a report on this policy to print."""
        return ()


@dataclass(frozen=True)
class TaskView:
    """What the running episodes tell a policy beside their observations.

    Attributes:
        width: The most episodes that run at once.
        time_limit: The most steps in an episode, if the environment declares that.
        action_masks: Returns each episode's `action_masks()`, if the environment has the method.
    """

    width: int
    time_limit: int | None = None
    action_masks: Callable[[], Any] | None = None


@dataclass(slots=True)
class Draw:
    """What `MemoryPolicy.act` returns, and the moments of the actions if they are known."""

    actions: Any
    log_probs: FloatArray
    memories: list[Any]
    moments: Moments | None = None


class TaskAwarePolicy(MemoryPolicy):
    """A `MemoryPolicy` that an evaluation gives a `TaskView`.

    Attributes:
        reads_masks: Whether its view is to have the action masks.
        bounds_entropy: Whether its log-probabilities give only an upper bound on the entropy.
    """

    reads_masks = False
    bounds_entropy = False

    @abstractmethod
    def draw(
        self, observations: Any, memories: list[Any], rng: np.random.Generator, task: TaskView
    ) -> Draw:
        """Returns one action for each running episode."""

    def act(
        self, observations: Any, memories: list[Any], rng: np.random.Generator
    ) -> tuple[Any, FloatArray, list[Any]]:
        draw = self.draw(observations, memories, rng, TaskView(len(memories)))
        return draw.actions, draw.log_probs, draw.memories


def require_same_actions(own: spaces.Space[Any], given: spaces.Space[Any]) -> None:
    """Raises `ValueError` unless a policy's action space is the environment's."""
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        # A float32 network drives a float64 box just as well.
        same = own.shape == given.shape and np.allclose(
            (own.low, own.high), (given.low, given.high), atol=0
        )
    else:
        same = own == given
    if not same:
        raise ValueError(f"the policy acts in {own}, but the env's action space is {given}")
