"""Standardizes observations inside the policy, and folds that into the weights for saving."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.td3.policies import Actor as TD3Actor
from torch import Tensor, nn


class RunningStatistics(nn.Module):
    """The mean and the variance of all observations so far. Calling it standardizes a batch.

    Args:
        size: The length of an observation.
        min_std: Inputs are divided by `sqrt(variance + min_std**2)`, so that a coordinate that
            hardly moves is not blown up.
    """

    mean: Tensor
    scale: Tensor
    moments: Tensor
    count: Tensor

    def __init__(self, size: int, min_std: float) -> None:
        super().__init__()
        self.min_std = min_std
        for name, tensor in _identity(size).items():
            self.register_buffer(name, tensor)

    def forward(self, observations: Tensor) -> Tensor:
        return (observations - self.mean) * self.scale

    def standardize(self, rows: np.ndarray) -> np.ndarray:
        """As calling it, for NumPy rows on the CPU."""
        return (rows - self.mean.numpy()) * self.scale.numpy()

    def update(self, rows: np.ndarray) -> None:
        """Takes in more observations."""
        if self.count.isinf():
            return
        new = torch.as_tensor(rows, dtype=torch.float64, device=self.moments.device)
        mean, variance = self.moments
        self.count += len(new)
        weight, shift = len(new) / self.count, new.mean(dim=0) - mean
        variance += weight * (new.var(dim=0, correction=0) + (1 - weight) * shift**2 - variance)
        mean += weight * shift
        self.mean.copy_(mean)
        self.scale.copy_((variance + self.min_std**2).rsqrt())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        # Weights that come without statistics, as a saved model's do, take raw observations.
        if f"{prefix}count" not in state:
            fixed = _identity(len(self.mean)) | {"count": torch.tensor(torch.inf)}
            state = state | {prefix + name: tensor for name, tensor in fixed.items()}
        super()._load_from_state_dict(state, prefix, *args)


class Standardizer(BaseFeaturesExtractor):
    """A features extractor over statistics that all of a policy's networks share."""

    def __init__(self, observation_space: spaces.Box, statistics: RunningStatistics) -> None:
        super().__init__(observation_space, len(statistics.mean))
        self.statistics = statistics

    def forward(self, observations: Tensor) -> Tensor:
        return self.statistics(observations.flatten(1))


@torch.no_grad()
def fold(statistics: RunningStatistics, policy: nn.Module, plain: nn.Module) -> None:
    """Gives `plain`, which has no `Standardizer`, the weights that make it equal `policy`."""
    weights = policy.state_dict()
    plain.load_state_dict({name: weights[name] for name in plain.state_dict()})
    size = len(statistics.mean)
    for layer in _input_layers(plain):
        # A critic's inputs end with the action.
        layer.weight[:, :size] *= statistics.scale
        layer.bias -= layer.weight[:, :size] @ statistics.mean


def _input_layers(policy: nn.Module) -> list[Any]:
    layers: list[Any] = []
    for network in policy.children():
        if isinstance(network, ContinuousCritic):
            layers += [next(q.children()) for q in network.q_networks]
        elif isinstance(network, TD3Actor):
            layers.append(network.mu[0])
        elif isinstance(network, SACActor):
            hidden = list(network.latent_pi)
            layers += hidden[:1] or [network.mu, network.log_std]
    return layers


def _identity(size: int) -> dict[str, Tensor]:
    return {
        "mean": torch.zeros(size),
        "scale": torch.ones(size),
        "moments": torch.zeros(2, size, dtype=torch.float64),
        "count": torch.zeros((), dtype=torch.float64),
    }
