"""How a wrapper holds its adversary: its own copy of one that learns, any other by reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from os import PathLike
from typing import Any

import gymnasium as gym

from meta_pomdp_wrappers.adversaries.learning import LearningAdversary
from meta_pomdp_wrappers.base import TaskWrapper, layers
from meta_pomdp_wrappers.batches import snapshot
from meta_pomdp_wrappers.policies import ByReference, as_density
from meta_pomdp_wrappers.policies.adapt import Spaces

Adapter = Callable[[Any, Spaces, str], Any]


class Opponent:
    """An adversary, fitted to an environment's spaces.

    Attributes:
        adversary: The one that plays.
        learns: Whether it is a `LearningAdversary`.
        as_passed: What a spec records to rebuild the wrapper. It never learns.
    """

    def __init__(
        self,
        adversary: Any,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        adapt: Adapter = as_density,
    ) -> None:
        if isinstance(adversary, str | PathLike):
            raise TypeError(
                f"adversary must not be a path, got {adversary!r}; load_adversary opens a saved one"
            )
        if isinstance(adversary, type):
            raise TypeError(f"adversary must be an instance, got the class {adversary.__name__}")
        self.learns = isinstance(adversary, LearningAdversary)
        if self.learns:
            adversary.check_spaces(observation_space, action_space)
            self.adversary, self.as_passed = deepcopy(adversary), deepcopy(adversary)
        else:
            self.adversary = adapt(adversary, (observation_space, action_space), "adversary")
            self.as_passed = ByReference(self.adversary)

    def start_over(self) -> None:
        """Returns a learning adversary to the state in which it was passed, unless it is frozen."""
        if self.learns and not self.adversary.frozen:
            self.adversary.load_state_dict(self.as_passed.state_dict())


class OpposedWrapper(TaskWrapper):
    """A wrapper whose adversary sees each action with the observation that it was chosen at."""

    def __init__(self, env: gym.Env[Any, Any], opponent: Opponent, **arguments: Any) -> None:
        super().__init__(env, adversary=opponent.as_passed, **arguments)
        self._opponent = opponent
        self._observation: Any = None

    @property
    def adversary(self) -> Any:
        """The wrapper's own copy of a learning adversary, or else the policy that was passed."""
        return self._opponent.adversary

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._opponent.start_over()
        self._observation = snapshot(observation)
        return observation, info


def share_adversaries(envs: Sequence[gym.Env[Any, Any]]) -> None:
    """Makes environments that were built alike play against the adversaries of the first."""
    wrappers = [[each for each in layers(env) if isinstance(each, OpposedWrapper)] for env in envs]
    for first, *others in zip(*wrappers, strict=True):
        for other in others:
            other._opponent = first._opponent


def unpayable(action: Any, log_q: float) -> ValueError:
    """Returns the error for an action whose bonus is infinite or NaN."""
    return ValueError(
        f"the adversary gives action {action!r} the log-probability {log_q}, "
        "so the reward would not be finite"
    )
