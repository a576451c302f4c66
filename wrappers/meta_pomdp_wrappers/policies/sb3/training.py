"""What a model has kept of its training: signs of `VecNormalize`, and its last returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers.checks import FloatArray

# Earlier episodes are those of a policy that had learned less.
_RECENT_EPISODES = 20
_STANDARD_ERRORS = 3
_SHORTFALL = 0.2


@dataclass(frozen=True)
class Training:
    """The traces of a model's training.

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
        """Reads a model. A bare policy has no traces."""
        if not hasattr(model, "policy"):
            return cls(None, False, None, ())
        raw, seen = model._last_original_obs, model._last_obs
        # `learn` makes the logger, which is never saved, and `set_env` clears the observations.
        here = hasattr(model, "_logger") and model.env is not None and seen is not None
        elsewhere = model.num_timesteps > 0 and not here
        normalized: bool | None
        if raw is None or hasattr(model.policy, "value_net"):
            # An on-policy model keeps raw observations only under VecNormalize.
            normalized = raw is not None
        elif _looks_scaled(raw, seen, model.policy.observation_space):
            normalized = True
        else:
            normalized = None if elsewhere else False
        episodes = list(model.ep_info_buffer or ())[-_RECENT_EPISODES:] if elsewhere else []
        return cls(normalized, elsewhere, raw, tuple(float(episode["r"]) for episode in episodes))

    def is_far_above(self, returns: FloatArray) -> bool:
        """Whether the recorded returns exceed these by a fifth, and by more than chance would."""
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
