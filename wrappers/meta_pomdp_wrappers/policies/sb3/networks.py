"""Reads a distribution over actions from each family of networks in SB3 and sb3-contrib.

Each family has a fast path through the stock layers, and a way to read what the model's own
`predict` computed. Neither scores or draws with SB3's distribution objects, which work in float32,
draw from torch's global generator, and are stored on the model.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.distributions import (
    SquashedDiagGaussianDistribution,
    StateDependentNoiseDistribution,
)
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import maybe_transpose, preprocess_obs
from stable_baselines3.common.torch_layers import FlattenExtractor, MlpExtractor
from stable_baselines3.dqn.policies import DQNPolicy
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN
from stable_baselines3.sac.policies import Actor as SACActor
from stable_baselines3.td3.policies import Actor as TD3Actor
from torch import nn

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.actions import Actions, BoxActions, DiscreteActions
from meta_pomdp_wrappers.policies.distributions import Categorical, Deterministic, Distribution
from meta_pomdp_wrappers.policies.gaussians import (
    ClippedGaussian,
    StateDependentNoise,
    TanhGaussian,
)
from meta_pomdp_wrappers.policies.sb3.isolation import ancestry
from meta_pomdp_wrappers.policies.sb3.observations import Context, counted_from_zero

Layer = Callable[[torch.Tensor], torch.Tensor]

# By name, since sb3-contrib need not be installed.
_SAC_LIKE_ACTORS = {"sb3_contrib.tqc.policies.Actor", "sb3_contrib.crossq.policies.Actor"}
_ARS = "sb3_contrib.ars.policies.ARSPolicy"
_QR_DQN = "sb3_contrib.qrdqn.policies.QRDQNPolicy"
_RECURRENT = "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy"
_MASKABLE = "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy"
_MASKED_CATEGORICAL = "sb3_contrib.common.maskable.distributions.MaskableCategorical"
# MaskablePPO's. It is finite, so that a choice whose actions are all masked is uniform.
_MASKED_LOGIT = -1e8


class _Layers:
    """Calls a module's layers in turn, the common ones as bare functions on its live weights."""

    def __init__(self, module: nn.Module) -> None:
        self._layers = list(_flatten(module))

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            values = layer(values)
        return values


def _call_in_eval_mode(module: nn.Module, values: object) -> torch.Tensor:
    """Calls `module` with dropout and batch statistics off, and leaves its mode as it was."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        return module(values)
    finally:
        for part in training:
            part.training = True


def _flatten(module: nn.Module) -> Iterator[Layer]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _flatten(part)
    # Pruning and spectral norm replace the weight with a tensor that a hook recomputes.
    elif type(module) is nn.Linear and isinstance(module.weight, nn.Parameter):
        yield partial(_linear, module.weight, module.bias)
    elif type(module) is nn.ReLU:
        yield torch.relu
    elif type(module) is nn.Tanh:
        yield torch.tanh
    else:
        yield partial(_call_in_eval_mode, module)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, values: torch.Tensor) -> torch.Tensor:
    return nn.functional.linear(values, weight, bias)


def uncompiled(module: Any) -> Any:
    """Returns the module that `torch.compile` wrapped, or else `module` itself."""
    return getattr(module, "_orig_mod", module)


class UnknownFamilyError(TypeError):
    """A model's networks are none that a distribution can be read from."""


def network_of(policy: Any, exploration_rate: float) -> SB3Network:
    """Returns the `SB3Network` for the family that an SB3 policy belongs to."""
    actor = uncompiled(getattr(policy, "actor", None))
    names = ancestry(policy)
    if isinstance(actor, SACActor) or ancestry(actor) & _SAC_LIKE_ACTORS:
        return _GaussianNetwork(actor, actor.latent_pi, actor.mu)
    if isinstance(actor, TD3Actor):
        return _DeterministicActor(actor, actor.mu, squashed=True)
    if isinstance(policy, DQNPolicy):
        module = uncompiled(policy.q_net)
        return _EpsilonGreedy(module, module.q_net, exploration_rate)
    if _QR_DQN in names:
        module = uncompiled(policy.quantile_net)
        return _EpsilonGreedy(module, module.quantile_net, exploration_rate)
    if _ARS in names:
        if isinstance(policy.action_space, spaces.Box):
            return _DeterministicActor(policy, policy.action_net, squashed=policy.squash_output)
        return _EpsilonGreedy(policy, policy.action_net, 0.0)
    if isinstance(policy, ActorCriticPolicy) or _MASKABLE in names:
        if isinstance(policy.action_space, spaces.Box):
            return _GaussianNetwork(policy, _trunk(policy), policy.action_net)
        return _CategoricalActorCritic(policy)
    raise UnknownFamilyError(
        f"model must be one of SB3's or sb3-contrib's, got {type(policy).__name__}; "
        "PredictPolicy adapts any other object with SB3's predict"
    )


class SB3Network(ABC):
    """Maps a batch of observations to a distribution, and leaves the model as it found it."""

    has_density = True
    uses_sde = False
    actions: Actions

    def __init__(self, module: Any) -> None:
        self.module = module
        self.action_dist: Any = getattr(module, "action_dist", None)
        space = self.observation_space = module.observation_space
        self._extractor = getattr(module, "pi_features_extractor", module.features_extractor)
        flat = isinstance(space, spaces.Box) and len(space.shape) == 1
        self._needs_features = not (flat and type(self._extractor) is FlattenExtractor)
        self._first_parameter = next(module.parameters())
        self._lstm = module.lstm_actor if _RECURRENT in ancestry(module) else None
        self.takes_masks = _MASKABLE in ancestry(module)
        self.needs_context = self.takes_masks or self._lstm is not None
        if isinstance(module.action_space, spaces.Box):
            self.actions = BoxActions(module.action_space).require_bounds("an SB3 model")
        else:
            self.actions = DiscreteActions(module.action_space)

    def initial_state(self) -> NDArray[np.float32] | None:
        """Returns an LSTM's two states at the start of an episode, `(2, layers, units)`."""
        if self._lstm is None:
            return None
        layers, _, units = self.module.lstm_hidden_state_shape
        return np.zeros((2, layers, units), np.float32)

    def __call__(self, observations: Any, context: Context) -> Distribution:
        with torch.set_grad_enabled(False):
            features = self._tensor(
                counted_from_zero(observations, self.observation_space), self.observation_space
            )
            if self._needs_features:
                inputs = preprocess_obs(
                    features, self.observation_space, self.module.normalize_images
                )
                features = _call_in_eval_mode(self._extractor, inputs)
            if self._lstm is not None:
                features = _lstm_step(self._lstm, features, context)
            return self._distribution(features, context)

    @abstractmethod
    def read(self, observations: Any, mode: Any) -> Distribution | None:
        """Returns the distribution of the pass that `predict` just made, if it is of this family.

        `mode` holds the deterministic actions, and is given only if there is no `action_dist`.
        """

    @abstractmethod
    def redraw(self, model: Any, distribution: Distribution) -> NDArray[Any]:
        """Draws from what `read` returned as stock SB3 would, with the global generators."""

    @abstractmethod
    def _distribution(self, features: torch.Tensor, context: Context) -> Distribution: ...

    def _torch_distribution(self, observations: Any) -> Any:
        """Returns what the last pass drew from. A subclass may leave `action_dist` unused."""
        left = self._left_distribution()
        if left is None and hasattr(self.module, "get_distribution") and not self.needs_context:
            own = self.module.get_distribution(self.module.obs_to_tensor(observations)[0])
            left = self.action_dist.distribution = getattr(own, "distribution", None)
        return left

    def _left_distribution(self) -> Any:
        # MaskablePPO keeps those of several choices under a name of its own.
        return self.action_dist.distributions or self.action_dist.distribution

    def _tensor(self, observations: Any, space: spaces.Space[Any]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: self._tensor(observations[key], part) for key, part in space.items()}
        if isinstance(space, spaces.Box):
            array = np.array(observations, dtype=np.float32)
            if array.ndim == 4:
                array = maybe_transpose(array, space)
        else:
            array = np.array(observations)
        if array.shape[1:] != space.shape:
            raise ValueError(
                f"observations must be a batch of shape (n, *{space.shape}), got {array.shape}"
            )
        tensor = torch.from_numpy(array)
        return tensor if self._first_parameter.is_cpu else tensor.to(self._first_parameter.device)


class _DeterministicActor(SB3Network):
    actions: BoxActions
    has_density = False

    def __init__(self, module: Any, layers: nn.Module, *, squashed: bool) -> None:
        super().__init__(module)
        self._action = _Layers(layers)
        self._squashed = squashed

    def read(self, observations: Any, mode: Any) -> Distribution:
        return Deterministic(mode, self.actions)

    def redraw(self, model: Any, distribution: Distribution) -> NDArray[Any]:
        return distribution.mode()

    def _distribution(self, features: torch.Tensor, context: Context) -> Distribution:
        unit = _array(self._action(features))
        if not self._squashed:
            unit = (unit - self.actions.centre) / self.actions.radius
        return Deterministic(self.actions.from_unit(unit), self.actions)


class _GaussianNetwork(SB3Network):
    actions: BoxActions

    def __init__(self, module: Any, trunk: nn.Module, mean: nn.Module) -> None:
        super().__init__(module)
        self.uses_sde = isinstance(self.action_dist, StateDependentNoiseDistribution)
        self.has_density = (
            self.action_dist.bijector is not None
            if self.uses_sde
            else isinstance(self.action_dist, SquashedDiagGaussianDistribution)
        )
        self._family = TanhGaussian if self.has_density else ClippedGaussian
        self._trunk, self._mean = _Layers(trunk), _Layers(mean)
        # SAC's standard deviation is a layer, and PPO's a parameter.
        is_layer = isinstance(getattr(module, "log_std", None), nn.Module)
        self._log_std_layer = _Layers(module.log_std) if is_layer else None

    def read(self, observations: Any, mode: Any) -> Distribution | None:
        normal = self._torch_distribution(observations)
        if type(normal) is not torch.distributions.Normal:
            return None
        if self.uses_sde:
            return self._state_dependent(_array(normal.loc), self.action_dist._latent_sde)
        return self._family(_array(normal.loc), np.log(_array(normal.scale)), self.actions)

    def redraw(self, model: Any, distribution: Distribution) -> NDArray[Any]:
        noise = self.action_dist
        if not self.uses_sde:
            raw = noise.distribution.rsample()
        else:
            offset = StateDependentNoiseDistribution.get_noise(noise, noise._latent_sde)
            raw = noise.distribution.loc + offset
        return self._family(_array(raw), np.zeros(raw.shape), self.actions).mode()

    def _distribution(self, features: torch.Tensor, context: Context) -> Distribution:
        latent = self._trunk(features)
        mean = _array(self._mean(latent))
        if self._log_std_layer:
            log_std = _array(self._log_std_layer(latent).clamp_(LOG_STD_MIN, LOG_STD_MAX))
        elif self.uses_sde:
            return self._state_dependent(mean, latent)
        else:
            log_std = np.broadcast_to(_array(self.module.log_std.detach()), mean.shape)
        return self._family(mean, log_std, self.actions)

    def _state_dependent(self, mean: FloatArray, latent: torch.Tensor) -> Distribution:
        features, weight_std = _array(latent), _array(self.action_dist.get_std(self.module.log_std))
        std = np.sqrt(features**2 @ weight_std**2 + self.action_dist.epsilon)
        marginal = self._family(mean, np.log(std), self.actions)
        return StateDependentNoise(marginal, std, features, weight_std)


class _CategoricalActorCritic(SB3Network):
    actions: DiscreteActions

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._logits = _Layers(nn.Sequential(_trunk(module), module.action_net))

    def read(self, observations: Any, mode: Any) -> Distribution | None:
        parts = self._parts(self._torch_distribution(observations))
        if all(map(self._is_categorical, parts)):
            logits = torch.cat([part.logits for part in parts], dim=1)
        elif type(parts[0]) is torch.distributions.Bernoulli:
            # A mask of +inf would leave the two choices without a finite maximum.
            logits = parts[0].logits.clamp(max=torch.finfo(parts[0].logits.dtype).max)
        else:
            return None
        return self._softmax(logits.cpu().double().numpy())

    def redraw(self, model: Any, distribution: Distribution) -> NDArray[Any]:
        draws = [part.sample() for part in self._parts(self._left_distribution())]
        return self.actions.from_indices(torch.column_stack(draws).long().cpu().numpy())

    @staticmethod
    def _is_categorical(part: Any) -> bool:
        name = f"{type(part).__module__}.{type(part).__name__}"
        return type(part) is torch.distributions.Categorical or name == _MASKED_CATEGORICAL

    @staticmethod
    def _parts(distribution: Any) -> list[Any]:
        return distribution if isinstance(distribution, list) else [distribution]

    def _distribution(self, features: torch.Tensor, context: Context) -> Distribution:
        logits, masks = _array(self._logits(features)), context.action_masks
        if masks is None:
            return self._softmax(logits)
        if masks.size != logits.size:
            raise ValueError(
                f"action_masks() must return {logits.shape[1]} values for {self.actions.space}, "
                f"got shape {masks.shape[1:]}"
            )
        return self._softmax(np.where(masks.reshape(logits.shape), logits, _MASKED_LOGIT))

    def _softmax(self, logits: FloatArray) -> Distribution:
        # MaskablePPO has two logits for each bit, and the others one.
        if isinstance(self.actions.space, spaces.MultiBinary) and not self.takes_masks:
            logits = np.stack((np.zeros_like(logits), logits), axis=-1).reshape(len(logits), -1)
        return Categorical.from_logits(logits, self.actions)


class _EpsilonGreedy(SB3Network):
    actions: DiscreteActions

    def __init__(self, module: Any, layers: nn.Module, exploration_rate: float) -> None:
        super().__init__(module)
        self._epsilon = exploration_rate
        self.has_density = exploration_rate > 0
        self._values = _Layers(layers)

    def read(self, observations: Any, mode: Any) -> Distribution:
        return self._around(self.actions.to_indices(mode)[:, 0])

    def redraw(self, model: Any, distribution: Distribution) -> NDArray[Any]:
        greedy = distribution.mode()
        # Only the algorithm explores. Its policy is greedy, and has no rate.
        if np.random.rand() < getattr(model, "exploration_rate", 0):  # noqa: NPY002
            return np.array([model.action_space.sample() for _ in greedy])
        return greedy

    def _distribution(self, features: torch.Tensor, context: Context) -> Distribution:
        values = self._values(features)
        if values.shape[1] > self.actions.sizes[0]:  # QR-DQN has many quantiles of each.
            values = values.view(len(values), -1, self.actions.sizes[0]).mean(dim=1)
        return self._around(_array(values).argmax(axis=1))

    def _around(self, greedy: NDArray[Any]) -> Distribution:
        # At a rate of 1 the greedy action must still be the mode.
        epsilon, choices = min(self._epsilon, 1 - 1e-12), self.actions.sizes[0]
        probabilities = np.full((len(greedy), choices), epsilon / choices)
        probabilities[np.arange(len(greedy)), greedy] += 1 - epsilon
        return Categorical.from_rows([probabilities], self.actions)


def _lstm_step(lstm: nn.LSTM, features: torch.Tensor, context: Context) -> torch.Tensor:
    """Returns the LSTM's output. For one step its cells are faster than the module."""
    hidden, cell = (torch.from_numpy(part).to(features.device) for part in context.state)
    states = []
    for layer, weights in enumerate(lstm.all_weights):
        state = torch.lstm_cell(features, (hidden[layer], cell[layer]), *weights)
        features = state[0]
        states.append([part.cpu().numpy() for part in state])
    context.next_state = tuple(zip(*states, strict=True))
    return features


def _trunk(policy: Any) -> nn.Module:
    """Returns the layers between an actor-critic's features and its action head."""
    extractor = policy.mlp_extractor
    return extractor.policy_net if type(extractor) is MlpExtractor else _ActorHalf(extractor)


class _ActorHalf(nn.Module):
    def __init__(self, extractor: Any) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.extractor.forward_actor(features)


def _array(tensor: torch.Tensor) -> FloatArray:
    array = (tensor if tensor.is_cpu else tensor.cpu()).numpy().astype(np.float64)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError("the model's output is not finite: check its weights and observations")
    return array
