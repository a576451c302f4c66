"""Brings raw observations into the form that an SB3 network was trained on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces


@dataclass(slots=True)
class Context:
    """What `predict` takes beside a batch of observations, under its names.

    Attributes:
        state: An LSTM's hidden and cell states, each `(layers, batch, units)`. They are zeros at
            the start of an episode, which is all that `episode_start` would do.
        action_masks: Which actions each row may take.
        next_state: Where the state after this step is left.
    """

    state: Any = None
    action_masks: Any = None
    next_state: Any = None

    def arguments(self) -> dict[str, Any]:
        """Returns the keyword arguments for `predict`."""
        names = "state", "action_masks"
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(frozen=True)
class ObservationScaler:
    """The part of a `VecNormalize` that acts on observations, under the same attribute names.

    Attributes:
        obs_rms: An object with `mean` and `var`, or a dict of them for `Dict` observations.
        clip_obs: The largest magnitude of a scaled observation.
        epsilon: What is added to the variance.
    """

    obs_rms: Any
    clip_obs: float = 10.0
    epsilon: float = 1e-8

    def __call__(self, observations: Any) -> Any:
        if isinstance(self.obs_rms, dict):
            scaled = {key: self._scale(observations[key], rms) for key, rms in self.obs_rms.items()}
            return {**observations, **scaled}
        return self._scale(observations, self.obs_rms)

    def fitted(self, space: spaces.Space[Any], raw: Any = None) -> ObservationScaler | StackScaler:
        """Returns the scaler for observations from `space`, which may be stacks of frames.

        Args:
            space: What the model observes.
            raw: A batch of the observations that `VecNormalize` saw in training, if one is known.
        """
        by_key = isinstance(self.obs_rms, dict)
        found = {key: np.shape(rms.mean) for key, rms in _by_key(self.obs_rms).items()}
        expected = _by_key(_shapes(space))
        stacks = {_stack_of(shape, expected.get(key)) for key, shape in found.items()}
        if stacks <= {(-1, 1)}:
            return self
        seen = {key: np.shape(part)[1:] for key, part in _by_key(raw).items()}
        stack = stacks.pop()
        if stack and not stacks and (raw is None or found.items() <= seen.items()):
            return StackScaler(self, *stack)
        raise ValueError(
            f"the VecNormalize statistics have shape {found if by_key else found[None]}, but the "
            f"model observes {_shapes(space)}"
        )

    def _scale(self, values: Any, rms: Any) -> Any:
        scaled = (values - rms.mean) / np.sqrt(rms.var + self.epsilon)
        return np.minimum(np.maximum(scaled, -self.clip_obs), self.clip_obs)


@dataclass(frozen=True)
class StackScaler:
    """Scales each frame of a stack, as `VecFrameStack(VecNormalize(...))` does.

    The zeros that fill a stack at the start of an episode are added after the scaling, so they
    stay zeros.
    """

    frame_scaler: ObservationScaler
    axis: int
    frames: int

    def __call__(self, observations: Any) -> Any:
        keys = _by_key(self.frame_scaler.obs_rms)
        # Each becomes (frames, batch, ...), oldest first.
        raw = {
            key: np.array(np.split(np.asarray(part), self.frames, self.axis))
            for key, part in _by_key(observations).items()
            if key in keys
        }
        empty = np.all([~part.reshape(*part.shape[:2], -1).any(2) for part in raw.values()], axis=0)
        if empty[-1].any():
            raise ValueError(
                "an observation is all zeros, and cannot be told from the padding of a frame "
                "stack; apply the VecNormalize's normalize_obs in a TransformObservation wrapper "
                "beneath the stack, and pass vec_normalize=False"
            )
        scaled = _by_key(self.frame_scaler(raw.get(None, raw)))
        for part in scaled.values():
            part[empty] = 0
        stacks = {key: np.concatenate(part, self.axis) for key, part in scaled.items()}
        return {**observations, **stacks} if isinstance(observations, dict) else stacks[None]


def counted_from_zero(observations: Any, space: spaces.Space[Any]) -> Any:
    """Takes a discrete space's `start`, which SB3 ignores, off a batch of observations."""
    if isinstance(space, spaces.Box):
        return observations
    if isinstance(space, spaces.Dict):
        return {key: counted_from_zero(observations[key], part) for key, part in space.items()}
    return np.asarray(observations) - getattr(space, "start", 0)


def require_same_observations(own: spaces.Space[Any], given: spaces.Space[Any]) -> None:
    """Raises `ValueError` unless a network built for `own` can read observations from `given`."""
    if not is_readable(own, given):
        raise ValueError(
            f"the model observes {describe(own)}, but the env gives {describe(given)}"
            + _stacking_advice(own, given)
        )


def _stacking_advice(own: spaces.Space[Any], given: spaces.Space[Any]) -> str:
    if not (isinstance(own, spaces.Box) and isinstance(given, spaces.Box)):
        return ""
    frames, rest = divmod(math.prod(own.shape), math.prod(given.shape))
    if rest or frames < 2 or len(own.shape) > 1:
        return ""
    return (
        "; if it was trained under VecFrameStack, wrap the env in Gymnasium's "
        f"FlattenObservation(FrameStackObservation(env, {frames}, padding_type='zero'))"
    )


def _stack_of(frame: tuple[int, ...], stack: tuple[int, ...] | None) -> tuple[int, int] | None:
    """Returns the axis, from the end, and the number of frames that make up `stack`, if any do."""
    if frame == stack:
        return -1, 1
    if stack and len(frame) == len(stack):
        if frame[:-1] == stack[:-1] and stack[-1] % frame[-1] == 0:
            return -1, stack[-1] // frame[-1]
        if frame[1:] == stack[1:] and stack[0] % frame[0] == 0:
            return -len(frame), stack[0] // frame[0]
    return None


def _by_key(value: Any) -> dict[Any, Any]:
    """Lets a plain observation be treated as a `Dict` one, whose only key is None."""
    return value if isinstance(value, dict) else {None: value}


def is_readable(own: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
    """Whether a network built for `own` can read observations from `given`."""
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(is_readable(own[key], given[key]) for key in own)
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box):
        # Bounds may differ, since a network ignores them. SB3 moves an image's channels first.
        return own.shape == given.shape or (
            len(given.shape) == 3 and own.shape == (given.shape[2], *given.shape[:2])
        )
    return own == given


def _shapes(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: part.shape for key, part in space.items()}
    return space.shape


def describe(space: spaces.Space[Any]) -> str:
    """Names a space by what a network depends on, which leaves out its bounds."""
    if isinstance(space, spaces.Box | spaces.Dict):
        return f"a {type(space).__name__} of shape {_shapes(space)}"
    return str(space)
