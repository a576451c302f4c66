"""PPO's default settings, under SB3's names."""

from typing import Any

import gymnasium as gym
from torch import nn

from meta_pomdp_wrappers import TaskInfo

# Each sub-environment then takes 120 steps, a whole number of attempts on most of our tasks.
SUB_ENVIRONMENTS = 16
ROLLOUT_STEPS = 1920
MIN_STEPS_EACH = 120

# SB3's own, except for larger batches, which cost a fraction as much per step.
COMMON: dict[str, Any] = {
    "learning_rate": 1e-3,
    "batch_size": 240,
    "n_epochs": 10,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "ent_coef": 0.0,
}

MAXENT: dict[str, Any] = {
    # Normalizing would magnify the noise that is left near the solution.
    "normalize_advantage": False,
    # Rewards can lie far from 0, so the critic is slow to become right. Nothing is bootstrapped
    # from it, and its large gradient does not scale down the policy's.
    "gae_lambda": 1.0,
    "max_grad_norm": 1e6,
    "learning_rate": 3e-3,
    "batch_size": 480,
    "n_epochs": 8,
    "policy_kwargs": {"activation_fn": nn.ReLU},
}

# A linear policy over one-hot observations is a table. With Adam's usual epsilon, one visit to a
# rare state would move its row as far as many visits do.
MAXENT_TABULAR: dict[str, Any] = {
    "learning_rate": 0.1,
    "n_epochs": 4,
    "policy_kwargs": {"net_arch": [], "optimizer_kwargs": {"eps": 1e-2}},
}

# The target is hidden, so a critic's value of the next state says nothing of what an action tried.
META_POMDP: dict[str, Any] = {"gae_lambda": 1.0}


def default_settings(
    info: TaskInfo, observation_space: gym.Space[Any], overrides: dict[str, Any]
) -> dict[str, Any]:
    """Returns PPO's settings on a task, apart from the length of a rollout."""
    settings = dict(COMMON)
    if info.kind == "meta-pomdp":
        settings |= META_POMDP
    if info.kind == "maxent":
        settings |= MAXENT
        # The table's learning rate would wreck a network that the caller has asked for.
        has_network = (overrides.get("policy_kwargs") or {}).get("net_arch")
        if isinstance(observation_space, gym.spaces.Discrete) and not has_network:
            settings |= MAXENT_TABULAR
    own = {"ent_coef": info.temperature, "gamma": info.discount}
    return settings | {key: value for key, value in own.items() if value is not None}
