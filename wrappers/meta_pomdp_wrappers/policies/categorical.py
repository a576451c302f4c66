"""A function that returns logits as a policy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from numpy.typing import ArrayLike

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.actions import DiscreteActions
from meta_pomdp_wrappers.distributions import Categorical
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, require_same_actions
from meta_pomdp_wrappers.policies.outputs import output_rows


class CategoricalPolicy(DistributionPolicy):
    """A softmax over discrete actions, as PPO's is.

    Args:
        fn: Maps a batch of observations to logits: a row an observation, or one row for all of
            them. A logit of `-inf` masks its action. For a `MultiDiscrete` space a row holds each
            dimension's logits in turn.
        action_space: A `Discrete` or `MultiDiscrete` space.

    Example:
        >>> import numpy as np
        >>> policy = CategoricalPolicy(lambda obs: np.log([3, 1]), spaces.Discrete(2))
        >>> np.exp(policy.log_prob(np.zeros((2, 4)), [0, 1]))
        array([0.75, 0.25])
    """

    def __init__(self, fn: Callable[[Any], ArrayLike], action_space: spaces.Space[Any]) -> None:
        if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise TypeError(f"action_space must be Discrete or MultiDiscrete, got {action_space!r}")
        self.fn = checks.function("fn", fn)
        self._actions = DiscreteActions(action_space)
        self._row = (int(self._actions.sizes.sum()),)

    def distribution(self, observations: Any) -> Categorical:
        logits = output_rows("logits", self.fn(observations), batches.size(observations), self._row)
        return Categorical.from_logits(logits, self._actions)

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> CategoricalPolicy:
        require_same_actions(self._actions.space, action_space)
        return self
