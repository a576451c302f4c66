"""Asks each kind of policy for its actions, their log-probabilities and their moments."""

from __future__ import annotations

import math
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches
from meta_pomdp_wrappers._utils.checks import FloatArray, IntArray
from meta_pomdp_wrappers.evaluation.episodes import Episodes, StepResult
from meta_pomdp_wrappers.policies.actions import Actions, BoxActions
from meta_pomdp_wrappers.policies.adapt import NoisyPolicy
from meta_pomdp_wrappers.policies.custom import FunctionPolicy
from meta_pomdp_wrappers.policies.distributions import Deterministic, Distribution, Moments
from meta_pomdp_wrappers.policies.interfaces import (
    DistributionPolicy,
    Draw,
    MemoryPolicy,
    Policy,
    TaskAwarePolicy,
    TaskView,
)
from meta_pomdp_wrappers.policies.mixture import MixturePolicy
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy

# The mean and variance of a user's own `Policy` are estimated from this many further draws.
_REDRAWS = 32
# Limits on the calls that test whether a plain function is deterministic.
_FEWEST_CALLS = 512
_MOST_CALLS = 16_384
_MOST_BYTES = 2**26
_CALLS_AT_ONCE = 128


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
    """Drives any `Policy`.

    Attributes:
        policy: The policy, fitted to the environment's spaces.
        bounds_entropy: Whether its log-probabilities give only an upper bound on the entropy.
    """

    bounds_entropy = False

    def __init__(self, policy: Any, actions: Actions, rng: np.random.Generator) -> None:
        self.policy = policy
        self._actions = actions
        self._rng = rng
        # A stream of its own, so that asking for moments changes no action.
        self._redraw_rng = rng.spawn(1)[0]

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        """Returns the policy's actions in the running episodes."""
        result = self.policy.sample(observations, self._rng)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"sample must return (actions, log_probs), got {type(result).__name__}")
        actions, log_probs = self._checked(len(episodes), *result)
        return Decision(actions, log_probs, Moments(self._redrawn_moments, (observations,)))

    def observe(self, episodes: IntArray, outcome: StepResult) -> None:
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
        redraws = (self.policy.sample(observations, self._redraw_rng) for _ in range(_REDRAWS))
        draws = np.array([self._actions.to_unit(actions) for actions, _ in redraws])
        return draws.mean(axis=0), draws.var(axis=0, ddof=1)


class _DistributionActor(Actor):
    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        distribution = self.policy.distribution(observations)
        actions, log_probs = distribution.sample(self._rng)
        return Decision(actions, log_probs, distribution.moments)


class _HeldNoiseActor(Actor):
    """Draws a gSDE model's noise matrix once per episode, or per attempt on a meta-POMDP.

    The states that an episode visits reveal its matrix. An adversary that knows only the
    marginal distribution is therefore not the worst one, and its score is an upper bound.
    """

    bounds_entropy = True

    def __init__(self, policy: SB3Policy, actions: Actions, rng: np.random.Generator) -> None:
        super().__init__(policy, actions, rng)
        self._episodes: list[int] = []
        self._weights: Any = None

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        distribution, numbers = self.policy.distribution(observations), episodes.tolist()
        if numbers != self._episodes:
            held = {number: self._weights[row] for row, number in enumerate(self._episodes)}
            self._weights = np.array(
                [
                    held[number] if number in held else distribution.draw_weights(self._rng)
                    for number in numbers
                ]
            )
            self._episodes = numbers
        actions, log_probs = distribution.at_weights(self._weights)
        return Decision(actions, log_probs, distribution.moments)

    def observe(self, episodes: IntArray, outcome: StepResult) -> None:
        ended = outcome.column("attempt_ended")
        if ended is not None:
            for row in ended.nonzero()[0]:
                self._episodes[row] = -1


class _MemoryActor(Actor):
    def __init__(self, policy: MemoryPolicy, actions: Actions, rng: np.random.Generator) -> None:
        super().__init__(policy, actions, rng)
        self._memories: dict[int, Any] = {}

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        numbers = episodes.tolist()
        memories = [
            self._memories[number] if number in self._memories else self.policy.initial_memory()
            for number in numbers
        ]
        draw = self._draw(observations, memories)
        self._memories = dict(zip(numbers, draw.memories, strict=True))
        if draw.moments:  # It comes from one of our distributions, which need no check.
            return Decision(draw.actions, draw.log_probs, draw.moments)
        actions, log_probs = self._checked(len(numbers), draw.actions, draw.log_probs)
        return Decision(actions, log_probs, Moments(_unknown_moments, (actions,)))

    def _draw(self, observations: Any, memories: list[Any]) -> Draw:
        actions, log_probs, memories = self.policy.act(observations, memories, self._rng)
        return Draw(actions, log_probs, memories)

    def observe(self, episodes: IntArray, outcome: StepResult) -> None:
        ended = outcome.column("attempt_ended")
        if ended is not None:
            for number in episodes[ended & ~outcome.done].tolist():
                self._memories[number] = self.policy.end_attempt(self._memories[number])


class _TaskAwareActor(_MemoryActor):
    def __init__(
        self, policy: TaskAwarePolicy, actions: Actions, rng: np.random.Generator, source: Episodes
    ) -> None:
        super().__init__(policy, actions, rng)
        self.bounds_entropy = policy.bounds_entropy
        has_masks = policy.reads_masks and source.has_action_masks()
        masks = source.action_masks if has_masks else None
        self._task = TaskView(source.width, source.time_limit(), masks)

    def _draw(self, observations: Any, memories: list[Any]) -> Draw:
        return self.policy.draw(observations, memories, self._rng, self._task)


class _FunctionActor(Actor):
    """Takes a plain function to be deterministic, and tests that once the episodes are over.

    Noise around the function has its stated density only if the function passes that test too.
    """

    def __init__(self, policy: Any, actions: Actions, rng: np.random.Generator) -> None:
        super().__init__(policy, actions, rng)
        self._is_noisy = isinstance(policy, NoisyPolicy)
        function = policy.policy if self._is_noisy else policy
        self._test = _DeterminismTest(function, actions, self._redraw_rng)

    def decide(self, episodes: IntArray, observations: Any) -> Decision:
        actions = self._test.ask(observations)
        if self._is_noisy:
            distribution: Distribution = self.policy.around(actions)
        else:
            distribution = Deterministic(actions, self._actions)
        return Decision(*distribution.sample(self._rng), distribution.moments)

    def decisions_hold(self) -> bool:
        return self._test.passes()


class _DeterminismTest:
    """Keeps a function's actions, or a uniform sample of them, to see whether it repeats them.

    A sample at regular intervals could miss a function that is random on every other step.
    """

    def __init__(self, policy: FunctionPolicy, actions: Actions, rng: np.random.Generator) -> None:
        self._policy = policy
        self._space = actions
        self._rng = rng
        self._observations: list[Any] = []
        self._actions: list[Any] = []
        # Each step gets a random rank, and the lowest ranks stay.
        self._ranks = np.empty(0)
        self._unranked = self._capacity = 0

    def ask(self, observations: Any) -> Any:
        """Returns the function's checked actions, and keeps them."""
        # Copied first, since the function may write into what it is given.
        self._observations.append(batches.snapshot(observations))
        actions = self._space.checked(self._policy.mode(observations))
        self._actions.append(batches.snapshot(actions))
        if not self._capacity:
            size = len(pickle.dumps(observations)) / len(actions)
            self._capacity = min(max(int(_MOST_BYTES / size), _FEWEST_CALLS), _MOST_CALLS)
        self._unranked += len(actions)
        if self._unranked > self._capacity:
            self._thin()
        return actions

    def passes(self) -> bool:
        """Whether the function repeats every action that was kept.

        Call it once the episodes are over: asking twice would disturb a function that keeps state.
        """
        if math.isnan(self._space.point_entropy):
            return False
        self._thin()
        (observations,), (actions,) = self._observations, self._actions
        order = np.resize(np.arange(len(actions)), max(len(actions), _FEWEST_CALLS))
        for rows in np.array_split(order, len(order) // _CALLS_AT_ONCE):
            again = self._space.checked(self._policy.mode(batches.take(observations, rows)))
            before = [actions[row] for row in rows]
            if not np.allclose(self._numbers(again), self._numbers(before), rtol=0, atol=1e-6):
                return False
        return True

    def _thin(self) -> None:
        """Joins the steps into one batch, in random order, of at most the capacity."""
        actions = [action for batch in self._actions for action in batch]
        ranks = np.append(self._ranks, self._rng.random(self._unranked))
        rows = ranks.argsort()[: self._capacity]
        self._ranks, self._unranked = ranks[rows], 0
        self._observations = [batches.take(batches.join(self._observations), rows)]
        self._actions = [[actions[row] for row in rows]]

    def _numbers(self, actions: Any) -> Any:
        if self._space.space.shape is not None:
            return np.asarray(actions, dtype=np.float64)
        return [spaces.flatten(self._space.space, action) for action in actions]


def may_keep_state(policy: Policy | MemoryPolicy) -> bool:
    """A plain function may keep state, and cannot tell episodes apart, so they must run in turn."""
    if isinstance(policy, MixturePolicy):
        return any(map(may_keep_state, policy.policies))
    return isinstance(policy.policy if isinstance(policy, NoisyPolicy) else policy, FunctionPolicy)


def has_independent_attempts(policy: Policy | MemoryPolicy) -> bool:
    """Whether the policy is known to carry nothing from one attempt to the next."""
    forgets = isinstance(policy, MixturePolicy) or not isinstance(policy, MemoryPolicy)
    return forgets and not may_keep_state(policy)


def actor_for(
    policy: Policy | MemoryPolicy, actions: Actions, rng: np.random.Generator, source: Episodes
) -> Actor:
    """Returns the actor for this kind of policy, in the episodes of `source`."""
    if isinstance(policy, TaskAwarePolicy):
        return _TaskAwareActor(policy, actions, rng, source)
    if isinstance(policy, SB3Policy) and policy.holds_noise:
        return _HeldNoiseActor(policy, actions, rng)
    if isinstance(policy, MemoryPolicy):
        return _MemoryActor(policy, actions, rng)
    if may_keep_state(policy):
        return _FunctionActor(policy, actions, rng)
    if isinstance(policy, DistributionPolicy):
        return _DistributionActor(policy, actions, rng)
    return Actor(policy, actions, rng)


def _unknown_moments(actions: Any) -> tuple[FloatArray, FloatArray]:
    unknown = np.full(np.shape(actions), np.nan).reshape(len(actions), -1)
    return unknown, unknown
