"""Reads a distribution over actions from each family of SB3 networks.

SB3's own distribution objects are avoided: they score in float32, draw from torch's global
generator, and are stored on the model.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import maybe_transpose, preprocess_obs
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.td3.policies import Actor as TD3Actor

from meta_pomdp_wrappers.actions import Actions, BoxActions, DiscreteActions
from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.distributions import (
    Categorical,
    ClippedGaussian,
    Deterministic,
    Distribution,
    TanhGaussian,
)
from meta_pomdp_wrappers.policies.sb3.layers import Layers, call_in_eval_mode


def network_of(policy: Any, exploration_rate: float) -> Network:
    """Returns the reader for an SB3 policy."""
    actor = getattr(policy, "actor", None)
    if isinstance(actor, SACActor):
        return _GaussianNetwork(actor, actor.latent_pi, actor.mu)
    if isinstance(actor, TD3Actor):
        return _DeterministicActor(actor)
    if isinstance(policy, DQNPolicy):
        return _EpsilonGreedy(policy.q_net, exploration_rate)
    # A subclass with its own `get_distribution`, a recurrent or masked one say, acts differently.
    if getattr(type(policy), "get_distribution", None) is ActorCriticPolicy.get_distribution:
        if isinstance(policy.action_space, spaces.Box):
            return _GaussianNetwork(policy, _trunk(policy), policy.action_net)
        return _CategoricalActorCritic(policy)
    raise TypeError(
        f"model must be SB3's SAC, TD3, DDPG, PPO, A2C or DQN, got {type(policy).__name__}"
    )


class Network(ABC):
    """Maps a batch of observations to a distribution, and leaves the model as it found it."""

    has_density = True
    actions: Actions

    def __init__(self, module: Any) -> None:
        self.module = module
        space = self.observation_space = module.observation_space
        self._extractor = getattr(module, "pi_features_extractor", module.features_extractor)
        flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        self._needs_features = not (flat and type(self._extractor) is FlattenExtractor)
        self._first_parameter = next(module.parameters())

    def __call__(self, observations: Any) -> Distribution:
        with torch.set_grad_enabled(False):
            features = self._tensor(observations, self.observation_space)
            if self._needs_features:
                inputs = preprocess_obs(
                    features, self.observation_space, self.module.normalize_images
                )
                features = call_in_eval_mode(self._extractor, inputs)
            return self._distribution(features)

    @abstractmethod
    def _distribution(self, features: torch.Tensor) -> Distribution: ...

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
        tensor = torch.from_numpy(array)
        return tensor if self._first_parameter.is_cpu else tensor.to(self._first_parameter.device)


class _BoxNetwork(Network):
    actions: BoxActions

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        assert isinstance(module.action_space, spaces.Box)
        self.actions = BoxActions(module.action_space).require_bounds("an SB3 model")


class _DeterministicActor(_BoxNetwork):
    has_density = False

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._action = Layers(module.mu)

    def _distribution(self, features: torch.Tensor) -> Distribution:
        return Deterministic(self.actions.from_unit(_array(self._action(features))), self.actions)


class _GaussianNetwork(_BoxNetwork):
    def __init__(self, module: Any, trunk: torch.nn.Module, mean: torch.nn.Module) -> None:
        super().__init__(module)
        self.has_density = module.squash_output
        self._trunk, self._mean = Layers(trunk), Layers(mean)
        # SAC's deviation is a layer, and PPO's a parameter.
        is_layer = isinstance(module.log_std, torch.nn.Module)
        self._log_std_layer = Layers(module.log_std) if is_layer else None

    def _distribution(self, features: torch.Tensor) -> Distribution:
        latent = self._trunk(features)
        mean = _array(self._mean(latent))
        if self._log_std_layer:
            log_std = _array(self._log_std_layer(latent).clamp_(LOG_STD_MIN, LOG_STD_MAX))
        elif self.module.use_sde:
            noise = self.module.action_dist
            variance = latent**2 @ noise.get_std(self.module.log_std) ** 2
            log_std = 0.5 * np.log(_array(variance) + noise.epsilon)
        else:
            log_std = np.broadcast_to(_array(self.module.log_std.detach()), mean.shape)
        family = TanhGaussian if self.has_density else ClippedGaussian
        return family(mean, log_std, self.actions)


class _DiscreteNetwork(Network):
    actions: DiscreteActions

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.actions = DiscreteActions(module.action_space)


class _CategoricalActorCritic(_DiscreteNetwork):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._logits = Layers(torch.nn.Sequential(_trunk(module), module.action_net))

    def _distribution(self, features: torch.Tensor) -> Distribution:
        logits = _array(self._logits(features))
        if isinstance(self.actions.space, spaces.MultiBinary):
            logits = np.stack((np.zeros_like(logits), logits), axis=-1).reshape(len(logits), -1)
        return Categorical.from_logits(logits, self.actions)


class _EpsilonGreedy(_DiscreteNetwork):
    def __init__(self, module: Any, exploration_rate: float) -> None:
        super().__init__(module)
        self._epsilon = exploration_rate
        self.has_density = self._epsilon > 0
        self._values = Layers(module.q_net)

    def _distribution(self, features: torch.Tensor) -> Distribution:
        values = _array(self._values(features))
        # At a rate of 1 the greedy action must still be the mode.
        epsilon = min(self._epsilon, 1 - 1e-12)
        probabilities = np.full(values.shape, epsilon / values.shape[1])
        probabilities[np.arange(len(values)), values.argmax(axis=1)] += 1 - epsilon
        return Categorical.from_rows([probabilities], self.actions)


class _ActorHalf(torch.nn.Module):
    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.extractor.forward_actor(features)


def _trunk(policy: Any) -> torch.nn.Module:
    """Returns the layers between an actor-critic's features and its action head."""
    extractor = policy.mlp_extractor
    return extractor.policy_net if type(extractor) is MlpExtractor else _ActorHalf(extractor)


def _array(tensor: torch.Tensor) -> FloatArray:
    array = (tensor if tensor.is_cpu else tensor.cpu()).numpy().astype(np.float64)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("the model's output is not finite: check its weights and observations")
    return array
