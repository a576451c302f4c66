"""Runs an SB3 model that needs more than the present observation."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches
from meta_pomdp_wrappers.policies.interfaces import Draw, TaskAwarePolicy, TaskView
from meta_pomdp_wrappers.policies.sb3.history import FrameStack, TimeFeature
from meta_pomdp_wrappers.policies.sb3.observations import (
    Context,
    StackScaler,
    describe,
    is_readable,
)
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy

_NO_MASKS = (
    "a MaskablePPO model needs the environment's action_masks() method, which neither this one nor "
    "any of its wrappers has; add it with sb3_contrib.common.wrappers.ActionMasker"
)


class _Memory(NamedTuple):
    steps: int = 0
    frames: Any = None
    lstm_state: Any = None
    noise_weights: Any = None


@dataclass(eq=False)
class SB3MemoryPolicy(TaskAwarePolicy):
    """An `SB3Policy` with its LSTM state, its action masks, its time feature and its frame stack.

    Each lasts for an episode, and by default through all the attempts of a meta-POMDP.

    Attributes:
        policy: The model.
        time_feature: What is appended to each observation, first of all.
        frame_stack: How observations are then stacked.
        restarts_attempts: Whether the last two start anew at each attempt, as they should if an
            episode of training was one attempt.
    """

    policy: SB3Policy
    time_feature: TimeFeature | None = None
    frame_stack: FrameStack | None = None
    restarts_attempts: bool = False

    def __post_init__(self) -> None:
        self.reads_masks = self.policy.network.takes_masks
        self.bounds_entropy = self.policy.holds_noise

    def for_spaces(  # type: ignore[override]
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> SB3MemoryPolicy | SB3Policy:
        """Leaves out a time feature or a stack if the shape shows that the env has it already."""
        network, stack = self.policy.network, self.frame_stack
        stack = stack and stack.fitted(observation_space)
        for time, frames in ((self.time_feature, stack), (None, stack), (None, None)):
            space = time.space(observation_space) if time else observation_space
            space = frames.space(space) if frames else space
            if is_readable(network.observation_space, space):
                break
        else:
            if own := self._added():
                raise ValueError(
                    f"the model observes {describe(network.observation_space)}, which is not the "
                    f"env's observation, {describe(observation_space)}, with {own}"
                )
        policy = copy(self.policy.for_spaces(space, action_space))
        policy.observation_notes += tuple(
            f"The observations have the shape of those with {each}, so none was added."
            for each in (self.time_feature, stack)
            if each not in (None, time, frames)
        )
        if time or frames or network.needs_context:
            return replace(self, policy=policy, time_feature=time, frame_stack=frames)
        return policy

    def report_notes(self) -> tuple[str, ...]:
        added = self._added()
        return (f"The model was given {added}, as in its training.",) if added else ()

    def _added(self) -> str:
        return " and ".join(str(each) for each in (self.time_feature, self.frame_stack) if each)

    def initial_memory(self) -> _Memory:
        return _Memory(lstm_state=self.policy.network.initial_state())

    def end_attempt(self, memory: _Memory) -> _Memory:
        if self.restarts_attempts:
            return _Memory(lstm_state=memory.lstm_state)
        return memory._replace(noise_weights=None)

    def draw(
        self, observations: Any, memories: list[_Memory], rng: np.random.Generator, task: TaskView
    ) -> Draw:
        counts, frames, states, weights = zip(*memories, strict=True)
        steps, context = np.array(counts), Context()
        inputs, frames = self._inputs(observations, steps, frames, task)
        if states[0] is not None:
            context.state = tuple(np.stack(states, axis=2))
        if self.reads_masks:
            if not task.action_masks:
                raise ValueError(_NO_MASKS)
            context.action_masks = task.action_masks()
        distribution: Any = self.policy.distribution_at(inputs, context)
        if context.next_state is not None:
            states = tuple(np.moveaxis(np.array(context.next_state), 2, 0))
        if self.policy.holds_noise:
            weights = tuple(distribution.draw_weights(rng) if w is None else w for w in weights)
            actions, log_probs = distribution.at_weights(np.array(weights))
        else:
            actions, log_probs = distribution.sample(rng)
        memories = list(map(_Memory, (steps + 1).tolist(), frames, states, weights))
        return Draw(actions, log_probs, memories, distribution.moments)

    def _inputs(
        self, observations: Any, steps: Any, frames: tuple[Any, ...], task: TaskView
    ) -> tuple[Any, tuple[Any, ...]]:
        """Returns what the network sees, and each episode's new stack of frames."""
        statistics = self.policy.statistics
        if self.time_feature:
            observations = self.time_feature(observations, steps, task.time_limit)
        if not self.frame_stack:
            return statistics.scaled(observations), frames
        if isinstance(statistics.scaler, StackScaler):
            # Scaled first, so that the zeros which fill a new stack stay zeros.
            inputs = stacks = self.frame_stack(statistics.scaler.frame_scaler(observations), frames)
        else:
            stacks = self.frame_stack(observations, frames)
            inputs = statistics.scaled(stacks)
        return inputs, tuple(batches.take(stacks, row) for row in range(len(steps)))
