"""Adapts anything that a user may pass as a policy, and gives a deterministic one a density."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

from gymnasium import spaces

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.actions import BoxActions
from meta_pomdp_wrappers.policies.custom import FunctionPolicy
from meta_pomdp_wrappers.policies.gaussians import TruncatedGaussian
from meta_pomdp_wrappers.policies.interfaces import (
    DistributionPolicy,
    MemoryPolicy,
    Policy,
    PolicyLike,
    require_same_actions,
)
from meta_pomdp_wrappers.policies.sb3.memory import SB3MemoryPolicy
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy
from meta_pomdp_wrappers.policies.sb3.predict import PredictPolicy

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

Spaces = tuple[spaces.Space[Any], spaces.Space[Any]]


@dataclass(frozen=True)
class ByReference:
    """Keeps a policy out of the deep copies that `env.spec` makes of a wrapper's arguments."""

    policy: Policy

    def __deepcopy__(self, memo: dict[int, Any]) -> ByReference:
        return self


def as_policy(
    policy: PolicyLike | ByReference, fit_to: Spaces | None = None, name: str = "policy"
) -> Policy | MemoryPolicy:
    """Adapts a policy, an SB3 model or a plain function, to observation and action spaces."""
    if isinstance(policy, ByReference):
        policy = policy.policy
    elif _is_sb3(policy):
        policy = _adapted_sb3(policy)
    if isinstance(policy, SB3Policy) and policy.network.needs_context:
        policy = SB3MemoryPolicy(policy)
    if isinstance(policy, DistributionPolicy | MemoryPolicy):
        return policy.for_spaces(*fit_to) if fit_to else policy
    if isinstance(policy, Policy):
        return policy
    is_network = hasattr(policy, "state_dict") and callable(policy)
    if hasattr(policy, "predict") and (is_network or not callable(policy)):
        return as_policy(PredictPolicy(policy), fit_to)
    if is_network:
        raise TypeError(
            f"{name} is a network, {type(policy).__name__}, whose outputs could mean anything: "
            "wrap it in GaussianPolicy or CategoricalPolicy, or in a function from one "
            "observation to one action"
        )
    if callable(policy):
        return FunctionPolicy(policy)
    raise TypeError(
        f"{name} must be an object with sample and log_prob, an SB3 model or another object with "
        f"its predict, or a function from an observation to an action, got "
        f"{type(policy).__name__}; TabularPolicy adapts an array, and "
        "meta_pomdp_baselines.models.load_policy opens a file"
    )


def as_density(adversary: PolicyLike | ByReference, fit_to: Spaces, name: str) -> Policy:
    """Adapts a policy that is to score actions, and refuses one that cannot."""
    policy = as_policy(adversary, fit_to, name)
    if isinstance(policy, FunctionPolicy | MemoryPolicy):
        raise TypeError(
            f"{name} must have log_prob(observations, actions), which a plain function and a "
            "policy with memory lack"
        )
    if isinstance(policy, DistributionPolicy) and not policy.has_density:
        raise ValueError(
            f"{name} has no density: the actions of this {type(adversary).__name__} are "
            "deterministic or clipped; NoisyPolicy gives it one"
        )
    return policy


def as_centres(
    policy: PolicyLike | ByReference, fit_to: Spaces | None = None, name: str = "policy"
) -> DistributionPolicy | FunctionPolicy:
    """Adapts a policy of which only the deterministic action is wanted."""
    adapted = as_policy(policy, fit_to, name)
    if not isinstance(adapted, DistributionPolicy | FunctionPolicy):
        raise TypeError(
            f"{name} must have a deterministic action, which {type(policy).__name__} lacks"
        )
    return adapted


class NoisyPolicy(DistributionPolicy):
    """A truncated Gaussian around another policy's deterministic action.

    Clipped noise would put point masses on the bounds, and so keep the worst case at `-inf`.

    Args:
        policy: An SB3 model such as TD3, a `GaussianPolicy`, or a deterministic plain function.
        width: The standard deviation before truncation, on the action box rescaled to `[-1, 1]`.
        action_space: A bounded `Box`.

    Example:
        >>> policy = NoisyPolicy(lambda observation: [0.0], 0.1, spaces.Box(-1, 1, (1,)))
        >>> policy.log_prob([0, 0], [[0.0], [0.1]]).round(3)
        array([1.384, 0.884])
    """

    def __init__(self, policy: PolicyLike, width: float, action_space: spaces.Space[Any]) -> None:
        box = checks.instance("action_space", action_space, spaces.Box)
        self.policy = as_centres(policy)
        self.width = checks.positive("width", width)
        self._actions = BoxActions(box).require_bounds("NoisyPolicy")

    def distribution(self, observations: Any) -> TruncatedGaussian:
        return self.around(self.policy.mode(observations))

    def around(self, actions: Any) -> TruncatedGaussian:
        """Returns the noise around a batch of actions."""
        return TruncatedGaussian(self._actions.to_unit(actions), self.width, self._actions)

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> NoisyPolicy:
        require_same_actions(self._actions.space, action_space)
        fitted = as_centres(self.policy, (observation_space, action_space))
        return NoisyPolicy(fitted, self.width, action_space)


def policy_notes(
    policy: Policy | MemoryPolicy, returns: FloatArray | None = None
) -> tuple[str, ...]:
    """Returns sentences on how an adapted policy was run, for any report to print.

    Args:
        policy: What `as_policy` returned.
        returns: Its return in each episode of the unchanged task, to compare with its training.
    """
    if isinstance(policy, SB3MemoryPolicy):
        return (*policy.report_notes(), *policy_notes(policy.policy, returns))
    if isinstance(policy, MemoryPolicy):
        return policy.report_notes()
    if isinstance(policy, NoisyPolicy) and isinstance(policy.policy, SB3Policy):
        return policy.policy.observation_notes
    if not isinstance(policy, SB3Policy):
        return ()
    shortfall = None if returns is None else policy.shortfall(returns)
    return (*policy.action_notes, *policy.observation_notes, *filter(None, [shortfall]))


def _adapted_sb3(model: BaseAlgorithm | BasePolicy) -> SB3Policy | PredictPolicy:
    from meta_pomdp_wrappers.policies.sb3.networks import UnknownFamilyError

    try:
        return SB3Policy(model)
    except UnknownFamilyError:  # SBX, for one, builds on SB3's base classes.
        return PredictPolicy(model)


def _is_sb3(policy: Any) -> TypeGuard[BaseAlgorithm | BasePolicy]:
    # Whoever holds a model has imported SB3, and nobody else should wait for torch.
    if "stable_baselines3" not in sys.modules:
        return False
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.policies import BasePolicy

    from meta_pomdp_wrappers.policies.sb3.networks import uncompiled

    return isinstance(uncompiled(policy), BaseAlgorithm | BasePolicy)
