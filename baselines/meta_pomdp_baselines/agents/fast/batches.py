"""Draws a batch from a replay buffer, as float32 NumPy arrays."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import VecNormalize

from meta_pomdp_baselines.agents.multi_step import Batch, MultiStepBuffer, rows_at


def sample_batch(
    buffer: ReplayBuffer, size: int, gamma: float, normalizer: VecNormalize | None
) -> Batch:
    """Returns the transitions that `buffer.sample` would, by the same random draws."""
    if type(buffer) is MultiStepBuffer:
        return buffer.batch(np.random.randint(buffer.size(), size=size), normalizer)  # noqa: NPY002
    if type(buffer) is not ReplayBuffer or buffer.optimize_memory_usage or normalizer is not None:
        return _sample_through_sb3(buffer, size, gamma, normalizer)
    rows = np.random.randint(buffer.size(), size=size)  # noqa: NPY002  (SB3 seeds this generator)
    if buffer.n_envs > 1:
        rows = rows * buffer.n_envs + np.random.randint(buffer.n_envs, size=size)  # noqa: NPY002
    terminated = buffer.dones.take(rows) > buffer.timeouts.take(rows)
    return Batch(
        observations=rows_at(buffer.observations, rows),
        actions=rows_at(buffer.actions, rows),
        rewards=buffer.rewards.take(rows),
        next_observations=rows_at(buffer.next_observations, rows),
        discounts=~terminated * np.float32(gamma),
    )


def float_rows(array: Any) -> np.ndarray:
    """Returns a float32 copy, flat after the first axis, as SB3's networks see their inputs."""
    return array.astype(np.float32).reshape(len(array), -1)


def _sample_through_sb3(
    buffer: ReplayBuffer, size: int, gamma: float, normalizer: VecNormalize | None
) -> Batch:
    samples = buffer.sample(size, env=normalizer)
    discounts = gamma if samples.discounts is None else samples.discounts
    return Batch(
        observations=float_rows(samples.observations.numpy()),
        actions=float_rows(samples.actions.numpy()),
        rewards=float_rows(samples.rewards.numpy())[:, 0],
        next_observations=float_rows(samples.next_observations.numpy()),
        discounts=float_rows(((1 - samples.dones) * discounts).numpy())[:, 0],
    )
