"""The adapter for SB3 models."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.distributions import Deterministic, Distribution
from meta_pomdp_wrappers.policies.interfaces import DistributionPolicy, require_same_actions
from meta_pomdp_wrappers.policies.sb3.observations import (
    ObservationScaler,
    require_same_observations,
)


class SB3Policy(DistributionPolicy):
    """An SB3 model that acts as its `predict` does, scored in float64 and without torch's RNG.

    SAC, PPO and A2C sample, TD3 is deterministic, and DQN is epsilon-greedy at the rate that it
    had when it was adapted. gSDE draws new noise at every step. The networks are shared with the
    model, so further training shows here.

    Args:
        model: A SAC, TD3, DDPG, PPO, A2C or DQN model, or its `.policy`.
        deterministic: Whether to take the action of `predict(deterministic=True)`.
        vec_normalize: The `VecNormalize` (or `ObservationScaler`) that the model was trained
            under. By default it is the one that the model is attached to, if any. A saved model
            does not hold one, and is refused if it shows signs of needing one; `False` says that
            it takes raw observations all the same.
        exploration_rate: DQN's epsilon, in place of the model's own.
    """

    def __init__(
        self,
        model: Any,
        *,
        deterministic: bool = False,
        vec_normalize: Any = None,
        exploration_rate: float | None = None,
    ) -> None:
        from meta_pomdp_wrappers.policies.sb3.networks import network_of

        if exploration_rate is None:
            exploration_rate = getattr(model, "exploration_rate", 0.0)
        exploration_rate = checks.number("exploration_rate", exploration_rate, minimum=0, maximum=1)
        self._network = network_of(getattr(model, "policy", model), exploration_rate)
        self.deterministic = checks.flag("deterministic", deterministic)
        self.has_density = self._network.has_density and not deterministic
        if vec_normalize is None and hasattr(model, "get_vec_normalize_env"):
            vec_normalize = model.get_vec_normalize_env()
        if vec_normalize is None and _was_normalized(model):
            raise ValueError(
                "the model was trained under VecNormalize, whose statistics are not saved with it: "
                "pass them as vec_normalize (--vec-normalize FILE), or pass vec_normalize=False "
                "(--raw-observations) if only rewards were normalized"
            )
        self._scaler = _scaler_of(vec_normalize)
        if self._scaler:
            self._scaler.check(self._network.observation_space)

    def distribution(self, observations: Any) -> Distribution:
        distribution = self._network(self._scaler(observations) if self._scaler else observations)
        if self.deterministic:
            return Deterministic(distribution.mode(), self._network.actions)
        return distribution

    def for_spaces(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]
    ) -> SB3Policy:
        require_same_observations(self._network.observation_space, observation_space)
        require_same_actions(self._network.actions.space, action_space)
        return self


def _was_normalized(model: Any) -> bool:
    """Reads the trace that `VecNormalize` leaves in a model's last observations."""
    raw = getattr(model, "_last_original_obs", None)
    if raw is None:
        return False
    on_policy = hasattr(model.policy, "value_net")
    return on_policy or _looks_scaled(raw, model._last_obs, model.policy.observation_space)


def _looks_scaled(raw: Any, seen: Any, space: Any) -> bool:
    """An off-policy model always keeps both, but scaling casts to float32 and may leave the box."""
    if seen is None:
        return False
    if isinstance(raw, dict):
        return any(_looks_scaled(raw[key], seen[key], space[key]) for key in raw)
    if not isinstance(space, spaces.Box) or seen.dtype != "float32":
        return False
    was_inside, is_inside = ((space.low <= part) & (part <= space.high) for part in (raw, seen))
    return raw.dtype != "float32" or (was_inside.all() and not is_inside.all())


def _scaler_of(vec_normalize: Any) -> ObservationScaler | None:
    if vec_normalize is None or vec_normalize is False:
        return None
    if isinstance(vec_normalize, ObservationScaler):
        return vec_normalize
    if not hasattr(vec_normalize, "norm_obs"):
        raise TypeError(f"vec_normalize must be a VecNormalize, got {vec_normalize!r}")
    if not vec_normalize.norm_obs:
        return None
    return ObservationScaler(vec_normalize.obs_rms, vec_normalize.clip_obs, vec_normalize.epsilon)
