"""Stable-Baselines3 models as policies. Torch is imported only once there is a model."""

from meta_pomdp_wrappers.policies.sb3.observations import ObservationScaler
from meta_pomdp_wrappers.policies.sb3.policy import SB3Policy

__all__ = ["ObservationScaler", "SB3Policy"]
