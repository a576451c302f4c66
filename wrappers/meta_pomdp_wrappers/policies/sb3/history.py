"""What SB3's wrappers add to an observation from its episode so far, done for a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches
from meta_pomdp_wrappers._utils.checks import IntArray

# The part of a `Dict` observation that gets the time feature.
_KEY = "observation"


@dataclass(frozen=True)
class TimeFeature:
    """Appends the fraction of the episode that is left, as sb3-contrib's `TimeFeatureWrapper` does.

    Attributes:
        max_steps: The length of an episode, if the environment has no time limit.
        test_mode: Whether the feature stays at 1.
    """

    max_steps: int = 1000
    test_mode: bool = False

    def __str__(self) -> str:
        return "a time feature"

    def __call__(self, observations: Any, steps: IntArray, time_limit: int | None) -> Any:
        if isinstance(observations, dict):
            return observations | {_KEY: self(observations[_KEY], steps, time_limit)}
        left = 1 - (0 if self.test_mode else steps) / (time_limit or self.max_steps)
        result = np.empty_like(observations, shape=(len(steps), observations.shape[1] + 1))
        result[:, :-1], result[:, -1] = observations, left
        return result

    def space(self, space: spaces.Space[Any]) -> spaces.Space[Any]:
        """Returns a space of the new shape, or `space` itself if it cannot take the feature."""
        if isinstance(space, spaces.Dict) and _KEY in space.spaces:
            return spaces.Dict(space.spaces | {_KEY: self.space(space[_KEY])})
        if isinstance(space, spaces.Box) and len(space.shape) == 1:
            return spaces.Box(-np.inf, np.inf, (space.shape[0] + 1,))
        return space


@dataclass(frozen=True)
class FrameStack:
    """Joins an episode's last observations, oldest first and after zeros, as `VecFrameStack` does.

    Attributes:
        frames: How many.
        channels_first: The keys of the images that are joined on their first axis and not their
            last. The key of a plain observation is None.
    """

    frames: int
    channels_first: frozenset[str | None] = field(default=frozenset(), compare=False)

    def __str__(self) -> str:
        return f"a stack of {self.frames} frames"

    def fitted(self, space: spaces.Space[Any]) -> FrameStack:
        """Returns the stack for observations from `space`."""
        from stable_baselines3.common import preprocessing

        parts: Any = space.items() if isinstance(space, spaces.Dict) else [(None, space)]
        images = [(key, part) for key, part in parts if preprocessing.is_image_space(part)]
        first = (key for key, part in images if preprocessing.is_image_space_channels_first(part))
        return replace(self, channels_first=frozenset(first))

    def __call__(self, observations: Any, stacks: Sequence[Any], key: str | None = None) -> Any:
        """Returns the new stacks, given each episode's last one, or None at its start."""
        if isinstance(observations, dict):
            return {
                key: self(part, [stack and stack[key] for stack in stacks], key)
                for key, part in observations.items()
            }
        axis = 1 if key in self.channels_first else -1
        empty = np.zeros_like(observations[:1]).repeat(self.frames, axis)[0]
        old = batches.stack([empty if stack is None else stack for stack in stacks])
        kept = np.split(old, [observations.shape[axis]], axis)[1]
        return np.concatenate((kept, observations), axis)

    def space(self, space: spaces.Space[Any], key: str | None = None) -> spaces.Space[Any]:
        """Returns a space of the new shape, or `space` itself if it cannot be stacked."""
        if isinstance(space, spaces.Dict):
            return spaces.Dict({key: self.space(part, key) for key, part in space.items()})
        if not (isinstance(space, spaces.Box) and space.shape):
            return space
        shape = list(space.shape)
        shape[0 if key in self.channels_first else -1] *= self.frames
        return spaces.Box(-np.inf, np.inf, shape)
