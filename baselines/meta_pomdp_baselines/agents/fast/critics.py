"""The half of an update that every agent shares: fitting the critics, and climbing them."""

import math

import numpy as np
import torch

from meta_pomdp_baselines.agents.fast.adam import adam_step
from meta_pomdp_baselines.agents.fast.ensemble import Ensemble, Network, is_wide
from meta_pomdp_baselines.agents.multi_step import Batch

# oneDNN compiles a kernel for each new shape, so a varying number of rows is rounded up.
_ROW_MULTIPLE = 16


class Critics:
    """The Q-networks and their slowly moving targets, with products in `dtype`."""

    def __init__(self, online: list[Network], targets: list[Network], dtype: torch.dtype) -> None:
        # Running the critics together saves calls, but in float32 wide ones overflow the cache.
        size = 1 if dtype is torch.float32 and is_wide(online[0].hidden) else len(online)
        starts = range(0, len(online), size)
        self._online = [Ensemble(online[start : start + size], dtype) for start in starts]
        self._targets = [Ensemble(targets[start : start + size], dtype) for start in starts]
        self._first = self._online[0] if size == 1 else Ensemble(online[:1], dtype)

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
        inputs = _joined(batch.next_observations, next_actions)
        next_values = np.concatenate([targets.forward(inputs)[0] for targets in self._targets])
        goal = batch.rewards + batch.discounts * (next_values.min(axis=0)[:, 0] + next_bonus)

        inputs = _joined(batch.observations, batch.actions)
        weight, loss = loss_scale / len(goal), 0.0
        for critics in self._online:
            values, trace = critics.forward(inputs)
            errors = values - goal[:, None]
            loss += weight * float((errors * errors).sum())
            critics.backward(trace, 2 * weight * errors)
        if not math.isfinite(loss):
            raise ValueError(
                f"the critics' loss is {loss}: env gave a reward or an observation that is not "
                "finite, or training has diverged"
            )
        adam_step(optimizer)
        return loss

    def first(self, observations: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns the first critic's mean value, and each value's gradient in its action."""
        values, trace = self._first.forward(_joined(observations, actions))
        gradients = self._first.input_gradient(trace, actions.shape[1])
        return float(values.sum()) / len(actions), gradients

    def least(self, observations: np.ndarray, actions: np.ndarray) -> tuple[float, np.ndarray]:
        """Like `first`, for the least of the critics' values in each row."""
        inputs = _joined(observations, actions)
        outputs, traces = zip(*(critics.forward(inputs) for critics in self._online), strict=True)
        values = np.concatenate(outputs)
        least = values[..., 0].argmin(axis=0)
        gradients = np.empty_like(actions)
        for index in range(len(values)):
            # A row's gradient comes from one critic alone, so the others skip that row.
            (rows,) = (least == index).nonzero()
            if len(rows):
                rows = rows.take(np.arange(len(rows) + -len(rows) % _ROW_MULTIPLE), mode="wrap")
                group, member = divmod(index, len(outputs[0]))
                gradients[rows] = self._online[group].input_gradient(
                    traces[group], actions.shape[1], member, rows
                )
        return float(values.min(axis=0).sum()) / len(actions), gradients

    def move_targets(self, tau: float) -> None:
        """Moves each target the fraction `tau` of the way to its critic."""
        for targets, critics in zip(self._targets, self._online, strict=True):
            targets.move_towards(critics, tau)


def _joined(observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.concatenate([observations, actions], axis=1)
