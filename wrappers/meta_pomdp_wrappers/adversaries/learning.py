"""The base class of adversaries that learn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.interfaces import require_same_actions
from meta_pomdp_wrappers.policies.sb3.observations import require_same_observations

State = dict[str, np.ndarray]


class LearningAdversary(ABC):
    """Learns a distribution `q(a|s)` from the actions that it sees, with no access to the agent.

    A subclass writes `log_prob`, `_learn` and `_state`, and extends `settings` if its constructor
    takes other keyword arguments. Seeded resets, freezing, files and the vector wrapper then work.

    Args:
        action_space: The actions that it scores.
        observation_space: What `q` is conditioned on, or None to ignore observations.
        memory: The number of steps over which an action's weight falls to `1/e`, or None.

    Attributes:
        frozen: Whether it has stopped learning.

    Example:
        >>> class Coin(LearningAdversary):
        ...     def __init__(self, action_space):
        ...         super().__init__(action_space)
        ...         self.counts = np.ones(2)
        ...
        ...     def log_prob(self, observations, actions):
        ...         return np.log(self.counts[actions] / self.counts.sum())
        ...
        ...     def _learn(self, observations, actions):
        ...         np.add.at(self.counts, actions, 1)
        ...
        ...     def _state(self):
        ...         return {"counts": self.counts}
        >>> coin = Coin(spaces.Discrete(2))
        >>> np.exp([coin.answer(None, 1), coin.answer(None, 1)]).round(3)
        array([0.5  , 0.667])
    """

    def __init__(
        self,
        action_space: spaces.Space[Any],
        observation_space: spaces.Space[Any] | None = None,
        memory: float | None = None,
    ) -> None:
        self.action_space = action_space
        self.observation_space = observation_space
        self.memory = None if memory is None else checks.number("memory", memory, minimum=1)
        self.frozen = False

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments of the constructor, as values that JSON can hold."""
        return {"memory": self.memory}

    @abstractmethod
    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        """Returns `log q` of each action in a batch, and learns nothing."""

    def learn(self, observations: Any, actions: Any) -> None:
        """Learns from a batch of actions, unless it is frozen."""
        if not self.frozen:
            self._learn(observations, actions)

    def answer(self, observation: Any, action: Any) -> float:
        """Returns `log q` of one action, and only then learns from it."""
        observations = None if self.observation_space is None else batches.stack([observation])
        log_q = float(self.log_prob(observations, [action])[0])
        self.learn(observations, [action])
        return log_q

    def answer_batch(self, observations: Any, actions: Any) -> FloatArray:
        """Does what `answer` does for one step of a vector environment."""
        log_q = self.log_prob(observations, actions)
        self.learn(observations, actions)
        return log_q

    def freeze(self) -> Self:
        """Stops it from learning. A seeded reset then leaves its state alone too."""
        self.frozen = True
        return self

    def unfreeze(self) -> Self:
        """Undoes `freeze`."""
        self.frozen = False
        return self

    def state_dict(self) -> State:
        """Returns a copy of all that it has learned."""
        return {name: np.array(array) for name, array in self._state().items()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Restores what `state_dict` returned, bit for bit. A bad state changes nothing."""
        own = self._state()
        if set(state) != set(own):
            raise ValueError(f"state must hold {sorted(own)}, got {sorted(state)}")
        self._restore({name: _copy_like(name, state[name], np.asarray(own[name])) for name in own})

    def check_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> None:
        """Raises `ValueError` unless it was made for an environment with these spaces."""
        try:
            require_same_actions(self.action_space, action_space)
            if self.observation_space is not None:
                require_same_observations(self.observation_space, observation_space)
        except ValueError as error:
            raise ValueError(f"adversary was made for another env: {error}") from None

    def __eq__(self, other: object) -> bool:
        # By value, so that an env's spec equals that of the env rebuilt from it.
        if not isinstance(other, LearningAdversary):
            return NotImplemented
        theirs = other._state()
        return self._identity() == other._identity() and all(
            np.array_equal(array, theirs[name]) for name, array in self._state().items()
        )

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"{type(self).__name__}({self.action_space}, {self.observation_space}{settings})"

    def _identity(self) -> tuple[Any, ...]:
        return type(self), self.action_space, self.observation_space, self.settings, self.frozen

    def _scores_like(self, base: type[LearningAdversary]) -> bool:
        """Whether a fast `answer` in `base` still agrees with `log_prob` and `learn` here."""
        methods = "log_prob", "learn", "_learn"
        return all(getattr(type(self), name) is getattr(base, name) for name in methods)

    @abstractmethod
    def _learn(self, observations: Any, actions: Any) -> None:
        """Updates `q` with a batch of actions."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """Returns all that it has learned, as numbers and uncopied arrays of fixed shapes."""

    def _restore(self, state: State) -> None:
        """Takes over new arrays like those of `_state`. By default each name is an attribute."""
        for name, array in state.items():
            setattr(self, name, array[()])


def _copy_like(name: str, value: np.ndarray, own: np.ndarray) -> np.ndarray:
    array = np.asarray(value)
    if array.shape != own.shape or array.dtype.kind not in "biuf":
        raise ValueError(
            f"state[{name!r}] must be real numbers of shape {own.shape}, "
            f"got {array.dtype} of shape {array.shape}"
        )
    # Not always float64, which would change float32 weights' arithmetic and round 64-bit seeds.
    return array.astype(np.result_type(array, own))


def require_one_each(observations: int, actions: int) -> None:
    """Raises `ValueError` unless two batches are of one size."""
    if observations != actions:
        raise ValueError(f"got {observations} observations for {actions} actions")
