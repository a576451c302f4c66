"""Reads a distribution over actions from each family of SB3 networks.

SB3's own distribution objects are avoided: they score in float32, draw from torch's global
generator, and are stored on the model.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.preprocessing import maybe_transpose
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.td3.policies import Actor as TD3Actor
from torch import nn

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.actions import Actions, BoxActions, DiscreteActions
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.distributions import (
    Categorical,
    ClippedGaussian,
    Deterministic,
    Distribution,
    ProbabilityTable,
    TanhGaussian,
)

# These act the same in training and in evaluation.
_MODELESS = (nn.Linear, nn.ReLU, nn.Tanh, nn.Flatten, nn.Sequential, FlattenExtractor)


def network_of(policy: Any, exploration_rate: float) -> Network:
    """Returns the reader for an SB3 policy."""
    actor = getattr(policy, "actor", None)
    if isinstance(actor, SACActor):
        return _SquashedActor(actor)
    if isinstance(actor, TD3Actor):
        return _DeterministicActor(actor)
    if isinstance(policy, DQNPolicy):
        return _EpsilonGreedy(policy.q_net, exploration_rate)
    # A subclass with its own `get_distribution`, a recurrent or masked one say, acts differently.
    if getattr(type(policy), "get_distribution", None) is ActorCriticPolicy.get_distribution:
        continuous = isinstance(policy.action_space, spaces.Box)
        return _GaussianActorCritic(policy) if continuous else _CategoricalActorCritic(policy)
    raise TypeError(
        f"model must be SB3's SAC, TD3, DDPG, PPO, A2C or DQN, got {type(policy).__name__}"
    )


class Network(ABC):
    """Maps a batch of observations to a distribution, and leaves the model as it found it."""

    has_density = True
    actions: Actions

    def __init__(self, module: BasePolicy) -> None:
        self.module: Any = module
        self.observation_space = module.observation_space
        self._modal = [
            part for part in module.modules() if type(part) not in _MODELESS and part is not module
        ]
        self._first_parameter = next(module.parameters())

    def __call__(self, observations: Any) -> Distribution:
        training = [part for part in self._modal if part.training]
        for part in training:
            part.training = False
        try:
            with torch.no_grad():
                return self._distribution(self._features(observations))
        finally:
            for part in training:
                part.training = True

    @abstractmethod
    def _distribution(self, features: torch.Tensor) -> Distribution: ...

    def _features(self, observations: Any) -> torch.Tensor:
        space, module = self.observation_space, self.module
        extractor = getattr(module, "pi_features_extractor", None) or module.features_extractor
        flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        if flat and type(extractor) is FlattenExtractor:
            return self._tensor(observations, space)
        return BasePolicy.extract_features(module, self._tensor(observations, space), extractor)

    def _tensor(self, observations: Any, space: spaces.Space[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._tensor(observations[key], part) for key, part in space.items()}
        if isinstance(space, spaces.Box):
            array = np.array(observations, dtype=np.float32)
            if array.ndim == 4:
                array = maybe_transpose(array, space)
        else:
            array = np.array(observations) - getattr(space, "start", 0)
        if array.shape[1:] != space.shape:
            raise ValueError(
                f"observations must be a batch of shape (n, *{space.shape}), got {array.shape}"
            )
        return torch.from_numpy(array).to(self._first_parameter.device)


class _BoxNetwork(Network):
    actions: BoxActions

    def __init__(self, module: BasePolicy) -> None:
        super().__init__(module)
        assert isinstance(module.action_space, spaces.Box)
        self.actions = BoxActions(module.action_space).require_bounds("an SB3 model")

    def _sde_log_std(self, latent: torch.Tensor) -> FloatArray:
        """The log deviation of gSDE's noise, drawn afresh."""
        noise = self.module.action_dist
        variance = latent**2 @ noise.get_std(self.module.log_std) ** 2
        return 0.5 * np.log(_array(variance) + noise.epsilon)


class _SquashedActor(_BoxNetwork):
    def _distribution(self, features: torch.Tensor) -> Distribution:
        actor = self.module
        latent = actor.latent_pi(features)
        if actor.use_sde:
            log_std = self._sde_log_std(latent)
        else:
            log_std = np.minimum(
                np.maximum(_array(actor.log_std(latent)), LOG_STD_MIN), LOG_STD_MAX
            )
        return TanhGaussian(_array(actor.mu(latent)), log_std, self.actions)


class _DeterministicActor(_BoxNetwork):
    has_density = False

    def _distribution(self, features: torch.Tensor) -> Distribution:
        return Deterministic(self.actions.from_unit(_array(self.module.mu(features))), self.actions)


class _GaussianActorCritic(_BoxNetwork):
    def __init__(self, module: BasePolicy) -> None:
        super().__init__(module)
        self.has_density = module.squash_output

    def _distribution(self, features: torch.Tensor) -> Distribution:
        policy = self.module
        latent = policy.mlp_extractor.forward_actor(features)
        mean = _array(policy.action_net(latent))
        if policy.use_sde:
            log_std = self._sde_log_std(latent)
        else:
            log_std = np.broadcast_to(_array(policy.log_std.detach()), mean.shape)
        family = TanhGaussian if policy.squash_output else ClippedGaussian
        return family(mean, log_std, self.actions)


class _DiscreteNetwork(Network):
    actions: DiscreteActions

    def __init__(self, module: BasePolicy) -> None:
        super().__init__(module)
        self.actions = DiscreteActions(module.action_space)

    def _categorical(self, probabilities: list[FloatArray]) -> Categorical:
        tables = [ProbabilityTable(part) for part in probabilities]
        return Categorical(tables, np.arange(len(tables[0])), self.actions)


class _CategoricalActorCritic(_DiscreteNetwork):
    def _distribution(self, features: torch.Tensor) -> Distribution:
        policy = self.module
        logits = _array(policy.action_net(policy.mlp_extractor.forward_actor(features)))
        if isinstance(self.actions.space, spaces.MultiBinary):
            logits = np.stack((np.zeros_like(logits), logits), axis=-1).reshape(len(logits), -1)
        parts = np.split(logits, np.cumsum(self.actions.sizes)[:-1], axis=1)
        return self._categorical([scipy.special.softmax(part, axis=1) for part in parts])


class _EpsilonGreedy(_DiscreteNetwork):
    def __init__(self, module: BasePolicy, exploration_rate: float) -> None:
        super().__init__(module)
        self._epsilon = checks.number("exploration_rate", exploration_rate, minimum=0, maximum=1)
        self.has_density = self._epsilon > 0

    def _distribution(self, features: torch.Tensor) -> Distribution:
        values = _array(self.module.q_net(features))
        # At a rate of 1 the greedy action must still be the mode.
        epsilon = min(self._epsilon, 1 - 1e-12)
        probabilities = np.full(values.shape, epsilon / values.shape[1])
        probabilities[np.arange(len(values)), values.argmax(axis=1)] += 1 - epsilon
        return self._categorical([probabilities])


def _array(tensor: torch.Tensor) -> FloatArray:
    array = tensor.cpu().numpy().astype(np.float64)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("the model's output is not finite: check its weights and observations")
    return array
