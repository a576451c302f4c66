"""Wrappers for a Gymnasium `VectorEnv`, under the names of the scalar ones."""

from meta_pomdp_wrappers.vector.adversarial_reward import AdversarialReward

__all__ = ["AdversarialReward"]
