"""What a model records about its training, and the `VecNormalize` statistics that it needs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.policies.sb3.isolation import ancestry
from meta_pomdp_wrappers.policies.sb3.observations import ObservationScaler, StackScaler

# Earlier episodes are those of a policy that had learned less.
_RECENT_EPISODES = 20
_STANDARD_ERRORS = 3
_SHORTFALL = 0.2

_HOW_TO_CHOOSE = (
    "pass them as vec_normalize (--vec-normalize FILE), or pass vec_normalize=False "
    "(--raw-observations) if its observations were not normalized"
)


class Statistics:
    """How a model's observations are scaled. `SB3Policy` documents the arguments.

    Attributes:
        scaler: None for raw observations.
        may_lack: Whether they are raw only because nothing tells how the model was trained.
        notes: What a report says about them.
    """

    def __init__(self, model: Any, vec_normalize: Any, space: spaces.Space[Any] | None) -> None:
        self._training = Training.of(model)
        if vec_normalize is None:
            vec_normalize = _attached_statistics(model, self._training)
        self.may_lack = vec_normalize is None and self._training.normalized is None
        scaler = _scaler_of(vec_normalize)
        self.scaler: ObservationScaler | StackScaler | None = scaler
        if scaler and space is not None:
            self.scaler = scaler.fitted(space, self._training.raw_observations)
        self.notes: tuple[str, ...] = ()
        if self.may_lack:
            self.notes = (
                "The model was given raw observations. Nothing in it tells whether it was trained "
                "under VecNormalize; if it was, pass the statistics as vec_normalize "
                "(--vec-normalize FILE).",
            )
        elif isinstance(self.scaler, StackScaler):
            self.notes = (
                f"The VecNormalize statistics were applied to each of {self.scaler.frames} "
                "stacked frames.",
            )

    def scaled(self, observations: Any) -> Any:
        """Returns a batch of observations as the model saw them in training."""
        return self.scaler(observations) if self.scaler else observations

    def shortfall(self, returns: FloatArray) -> str | None:
        """Returns a warning if `returns` are far below those that a loaded model recorded."""
        if not self._training.is_far_above(returns):
            return None
        recorded = self._training.returns
        cause = (
            "It may need VecNormalize statistics, or the task may differ from that of training."
            if self.may_lack
            else "The task, its wrappers, the statistics or the noise may differ from training."
        )
        return (
            f"The mean return, {returns.mean():.4g}, is far below the {np.mean(recorded):.4g} that "
            f"the model recorded over its last {len(recorded)} episodes of training. {cause}"
        )


@dataclass(frozen=True)
class Training:
    """What a model still records about its training.

    Attributes:
        normalized: Whether it ran under `VecNormalize`, or None if nothing tells.
        elsewhere: Whether it ran in an environment other than the one that the model has now.
        raw_observations: The last batch of observations before any scaling, if one was kept.
        returns: Those of the last episodes, if it ran `elsewhere` and under a `Monitor`.
    """

    normalized: bool | None
    elsewhere: bool
    raw_observations: Any
    returns: tuple[float, ...]

    @classmethod
    def of(cls, model: Any) -> Training:
        """Reads a model. A bare policy records nothing, and a user's class scales for itself."""
        if not hasattr(model, "_last_original_obs"):
            is_bare = "stable_baselines3.common.policies.BasePolicy" in ancestry(model)
            return cls(None if is_bare else False, False, None, ())
        raw, seen = model._last_original_obs, model._last_obs
        # `learn` makes the logger, which is never saved, and `set_env` clears the observations.
        here = hasattr(model, "_logger") and model.env is not None and seen is not None
        elsewhere = model.num_timesteps > 0 and not here
        normalized: bool | None
        if raw is None or hasattr(model.policy, "action_net"):
            # An on-policy model, like ARS, keeps raw observations only under VecNormalize.
            normalized = raw is not None
        elif _looks_scaled(raw, seen, model.policy.observation_space):
            normalized = True
        else:
            normalized = None if elsewhere else False
        episodes = list(model.ep_info_buffer or ())[-_RECENT_EPISODES:] if elsewhere else []
        return cls(normalized, elsewhere, raw, tuple(float(episode["r"]) for episode in episodes))

    def is_far_above(self, returns: FloatArray) -> bool:
        """Whether the recorded returns exceed these by a fifth, and by several standard errors."""
        if len(self.returns) < 2:
            return False
        mean, variance = np.mean(self.returns), np.var(self.returns, ddof=1)
        # A few episodes can show less spread than there is.
        error = math.sqrt(
            variance / len(self.returns) + max(variance, returns.var()) / len(returns)
        )
        return bool(mean - returns.mean() > max(_STANDARD_ERRORS * error, _SHORTFALL * abs(mean)))


def _looks_scaled(raw: Any, seen: Any, space: Any) -> bool:
    """An off-policy model always keeps both, but scaling casts to float32 and may leave the box."""
    if isinstance(raw, dict):
        return any(_looks_scaled(raw[key], seen and seen[key], space[key]) for key in raw)
    if seen is None or not isinstance(space, spaces.Box) or seen.dtype != "float32":
        return False
    if raw.shape != seen.shape:  # Only VecNormalize reads them from beneath a frame stack.
        return True
    was_inside, is_inside = ((space.low <= part) & (part <= space.high) for part in (raw, seen))
    return raw.dtype != "float32" or (was_inside.all() and not is_inside.all())


def _attached_statistics(model: Any, training: Training) -> Any:
    """Returns the model's own `VecNormalize`, or None if it has none and shows no need of one."""
    attached = model.get_vec_normalize_env() if hasattr(model, "get_vec_normalize_env") else None
    if attached is None and training.normalized:
        raise ValueError(
            "the model was trained under VecNormalize, whose statistics are not saved with it: "
            + _HOW_TO_CHOOSE
        )
    if attached is not None and attached.norm_obs and training.elsewhere:
        statistics = attached.obs_rms
        parts = statistics.values() if isinstance(statistics, dict) else [statistics]
        if all(part.count < 1 for part in parts):
            raise ValueError(
                "the model is attached to a new VecNormalize, which has none of the statistics of "
                f"its training: {_HOW_TO_CHOOSE}"
            )
    return attached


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
