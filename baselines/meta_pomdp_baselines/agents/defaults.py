"""The agents' default settings, under SB3's names."""

from fnmatch import fnmatchcase
from typing import Any

# The paper's Figure 8. `ent_coef` is the temperature, for the agents that have one.
COMMON: dict[str, Any] = {
    "learning_rate": 3e-4,
    "batch_size": 256,
    "buffer_size": 1_000_000,
    "tau": 0.005,
    "gamma": 0.99,
    "learning_starts": 10_000,
    "ent_coef": 0.2,
    "policy_kwargs": {"net_arch": [256, 256]},
}

TD3_ONLY: dict[str, Any] = {"policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5}
TD3_EXPLORATION_NOISE = 0.1

# The continuous search tasks are small, and pay only at the end of an attempt.
_SEARCH: dict[str, Any] = {
    "learning_rate": 2e-3,
    "tau": 0.05,
    "policy_kwargs": {"net_arch": [32, 32, 32], "n_critics": 1},
    # For the meta-POMDP itself, where more entropy would make a failed attempt worth its -1.
    "ent_coef": 0.01,
    "gamma": 0.95,
}

# Changes to COMMON by environment id. Every pattern that matches applies, later over earlier.
BY_TASK: dict[str, dict[str, Any]] = {
    # The warm-up has to hit the rarest goal many times, or the agent may never return to it.
    "MetaPOMDP/ContinuousBandit*": _SEARCH | {"learning_starts": 1_000},
    "MetaPOMDP/PointMass*": _SEARCH | {"learning_starts": 60_000},
    "MetaPOMDP/Reacher*": _SEARCH | {"learning_starts": 20_000},
    # A MaxEnt task's reward is built for this temperature and discount.
    "MetaPOMDP/*MaxEnt-v*": {"ent_coef": 1.0, "gamma": 1.0},
}


def default_settings(env_id: str) -> dict[str, Any]:
    """Returns the settings that all agents share on `env_id`.

    Example:
        >>> default_settings("MetaPOMDP/PointMassMaxEnt-v0")["gamma"]
        1.0
    """
    settings = dict(COMMON)
    for pattern, changes in BY_TASK.items():
        if fnmatchcase(env_id, pattern):
            settings |= changes
    return settings
