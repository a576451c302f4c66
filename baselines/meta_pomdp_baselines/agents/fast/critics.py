"""The half of an update that every agent shares: fitting the critics, and climbing them."""

import math

import numpy as np
import torch

from meta_pomdp_baselines.agents.fast.adam import adam_step
from meta_pomdp_baselines.agents.fast.batches import Batch
from meta_pomdp_baselines.agents.fast.mlp import Mlp

# oneDNN compiles a kernel for each new shape, so a varying number of rows is rounded up.
_ROW_MULTIPLE = 16


class Critics:
    """The Q-networks and their slowly moving targets."""

    def __init__(self, online: list[Mlp], targets: list[Mlp]) -> None:
        self._online = online
        self._targets = targets

    def fit(
        self,
        optimizer: torch.optim.Optimizer,
        batch: Batch,
        next_actions: np.ndarray,
        next_bonus: np.ndarray | float,
        loss_scale: float,
    ) -> float:
        """Takes one step on `loss_scale` times the critics' summed mean squared errors.

        Returns:
            That loss, before the step.
        """
        next_inputs = _side_by_side(batch.next_observations, next_actions)
        next_values = [target.forward(next_inputs)[0].numpy() for target in self._targets]
        next_value = np.minimum.reduce(next_values)[:, 0] + next_bonus
        goal = (batch.rewards + batch.discounts * next_value)[:, None]

        inputs = _side_by_side(batch.observations, batch.actions)
        weight = loss_scale / len(goal)
        loss = 0.0
        for critic in self._online:
            values, trace = critic.forward(inputs)
            errors = values.numpy() - goal
            loss += weight * float(np.vdot(errors, errors))
            critic.backward(trace, torch.from_numpy(2 * weight * errors))
        if not math.isfinite(loss):
            raise ValueError(
                f"the critics' loss is {loss}: env gave a reward or an observation that is not "
                "finite, or training has diverged"
            )
        adam_step(optimizer)
        return loss

    def first(self, observations: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the first critic's mean value, and each value's gradient in its action."""
        critic = self._online[0]
        values, trace = critic.forward(_side_by_side(observations, actions))
        gradients = critic.input_gradient(trace, actions.shape[1])
        return float(values.numpy().sum()) / len(actions), gradients.numpy()

    def least(self, observations: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
        """Like `first`, for the least of the critics' values in each row."""
        inputs = _side_by_side(observations, actions)
        passes = [critic.forward(inputs) for critic in self._online]
        values = np.concatenate([outputs.numpy().T for outputs, _ in passes])
        least = values.argmin(axis=0)
        gradients = np.empty_like(actions)
        for index, (critic, (_, trace)) in enumerate(zip(self._online, passes, strict=True)):
            # A row's gradient comes from one critic alone, so the others skip that row.
            (rows,) = (least == index).nonzero()
            if len(rows):
                rows = rows.take(np.arange(len(rows) + -len(rows) % _ROW_MULTIPLE), mode="wrap")
                slopes = critic.input_gradient(trace, actions.shape[1], torch.from_numpy(rows))
                gradients[rows] = slopes.numpy()
        return float(values.min(axis=0).sum()) / len(actions), gradients

    def move_targets(self, tau: float) -> None:
        """Moves each target the fraction `tau` of the way to its critic."""
        for target, critic in zip(self._targets, self._online, strict=True):
            target.move_towards(critic, tau)


def _side_by_side(observations: np.ndarray, actions: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.concatenate([observations, actions], axis=1))
