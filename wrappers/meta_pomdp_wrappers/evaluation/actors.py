"""Asks each kind of policy for actions, and for what a Gaussian adversary would fit to them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers import batches
from meta_pomdp_wrappers.actions import Actions, BoxActions
from meta_pomdp_wrappers.checks import FloatArray, IntArray
from meta_pomdp_wrappers.distributions import Deterministic, Moments
from meta_pomdp_wrappers.evaluation.episodes import Outcome
from meta_pomdp_wrappers.policies import DistributionPolicy, FunctionPolicy, MemoryPolicy, Policy

_REDRAWS = 32
_REPEATS = 512


@dataclass(slots=True)
class Decision:
    """One action for each running episode.

    Attributes:
        actions: Checked against the action space.
        log_probs: As in `Policy.sample`.
        moments: Of the action at each observation. They are NaN where they cannot be known.
    """

    actions: Any
    log_probs: FloatArray
    moments: Moments


class Actor:
    """Drives any `Policy`."""

    def __init__(self, policy: Any, actions: Actions, rng: np.random.Generator) -> None:
        self._policy = policy
        self._actions = actions
        self._rng = rng
        # A stream of its own, so that asking for moments changes no action.
        self._redraw_rng = rng.spawn(1)[0]

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        """Returns the policy's actions in the running episodes."""
        result = self._policy.sample(observations, self._rng)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"sample must return (actions, log_probs), got {type(result).__name__}")
        actions, log_probs = self._checked(len(episodes), *result)
        return Decision(actions, log_probs, Moments(self._redrawn_moments, (observations,)))

    def observe(self, episodes: IntArray, outcome: Outcome) -> None:
        """Tells the policy what its actions led to."""

    def decisions_hold(self) -> bool:
        """After the last step, says whether the log-probabilities and moments were true."""
        return True

    def _checked(self, count: int, actions: Any, log_probs: Any) -> tuple[Any, FloatArray]:
        actions, log_probs = self._actions.checked(actions), np.array(log_probs, dtype=np.float64)
        if log_probs.shape != (count,) or len(actions) != count:
            raise ValueError(
                f"the policy must return one action and one log-probability for each of {count} "
                f"observations, got {len(actions)} and shape {log_probs.shape}"
            )
        # A certain action has the highest log-probability that there is.
        impossible = (log_probs == -np.inf) | (log_probs > 1e-5 - self._actions.point_entropy)
        if impossible.any():
            raise ValueError(
                f"the policy gave its own action the log-probability {log_probs[impossible][0]}"
            )
        return actions, log_probs

    def _redrawn_moments(self, observations: Any) -> tuple[FloatArray, FloatArray]:
        assert isinstance(self._actions, BoxActions)
        redraws = (self._policy.sample(observations, self._redraw_rng) for _ in range(_REDRAWS))
        draws = np.array([self._actions.to_unit(actions) for actions, _ in redraws])
        return draws.mean(axis=0), draws.var(axis=0, ddof=1)


class _DistributionActor(Actor):
    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        distribution = self._policy.distribution(observations)
        actions, log_probs = distribution.sample(self._rng)
        return Decision(actions, log_probs, distribution.moments)


class _MemoryActor(Actor):
    def __init__(self, policy: MemoryPolicy, actions: Actions, rng: np.random.Generator) -> None:
        super().__init__(policy, actions, rng)
        self._memories: dict[int, Any] = {}

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        numbers = episodes.tolist()
        memories = [
            self._memories[number] if number in self._memories else self._policy.initial_memory()
            for number in numbers
        ]
        actions, log_probs, memories = self._policy.act(observations, memories, self._rng)
        self._memories = dict(zip(numbers, memories, strict=True))
        actions, log_probs = self._checked(len(numbers), actions, log_probs)
        return Decision(actions, log_probs, Moments(_unknown_moments, (actions,)))

    def observe(self, episodes: IntArray, outcome: Outcome) -> None:
        ended = outcome.column("attempt_ended")
        if ended is not None:
            for number in episodes[ended & ~outcome.done].tolist():
                self._memories[number] = self._policy.end_attempt(self._memories[number])


class _FunctionActor(Actor):
    """Takes a plain function to be deterministic, and tests that once the episodes are over.

    Asking twice any earlier would disturb a function that keeps state.
    """

    def __init__(self, policy: FunctionPolicy, actions: Actions, rng: np.random.Generator) -> None:
        super().__init__(policy, actions, rng)
        self._kept: list[tuple[Any, Any]] = []
        self._stride = 1
        self._calls = 0

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        keep = self._calls % self._stride == 0
        # Taken first, since the function may write into what it is given.
        sample = (
            batches.take(observations, np.array([self._calls % len(episodes)])) if keep else None
        )
        actions = self._actions.checked(self._policy.mode(observations))
        if keep:
            self._kept.append((sample, actions[self._calls % len(episodes)]))
            if len(self._kept) == _REPEATS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._calls += 1
        certain = Deterministic(actions, self._actions)
        return Decision(*certain.sample(self._rng), certain.moments)

    def decisions_hold(self) -> bool:
        if math.isnan(self._actions.point_entropy):
            return False
        numbers: Any = partial(spaces.flatten, self._actions.space)
        for repeat in range(_REPEATS):
            observation, action = self._kept[repeat % len(self._kept)]
            again = self._actions.checked(self._policy.mode(batches.take(observation, [0])))
            if not np.allclose(numbers(again[0]), numbers(action), rtol=0, atol=1e-6):
                return False
        return True


def actor_for(policy: Policy | MemoryPolicy, actions: Actions, rng: np.random.Generator) -> Actor:
    """Returns the actor that gets the most out of `policy`."""
    if isinstance(policy, DistributionPolicy):
        return _DistributionActor(policy, actions, rng)
    if isinstance(policy, MemoryPolicy):
        return _MemoryActor(policy, actions, rng)
    if isinstance(policy, FunctionPolicy):
        return _FunctionActor(policy, actions, rng)
    return Actor(policy, actions, rng)


def _unknown_moments(actions: Any) -> tuple[FloatArray, FloatArray]:
    unknown = np.full(np.shape(actions), np.nan).reshape(len(actions), -1)
    return unknown, unknown
