"""The agents' default settings, under SB3's names."""

from fnmatch import fnmatchcase
from typing import Any

from meta_pomdp_baselines.tasks import registered_info
from meta_pomdp_wrappers import TaskInfo
from meta_pomdp_wrappers.making import bare_id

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

# The continuous search tasks are small, and reward only the end of an attempt.
_SEARCH: dict[str, Any] = {
    "learning_rate": 2e-3,
    "tau": 0.05,
    "policy_kwargs": {"net_arch": [32, 32, 32], "n_critics": 1},
}

# Changes by id, over COMMON and over a task's own temperature and discount. Every pattern that
# matches the task's `task_id`, or the id that it was made from, applies, later over earlier.
BY_TASK: dict[str, dict[str, Any]] = {
    # The warm-up has to hit the rarest goal many times, or the agent may never return to it.
    "MetaPOMDP/ContinuousBandit*": _SEARCH | {"learning_starts": 1_000},
    "MetaPOMDP/PointMass*": _SEARCH | {"learning_starts": 60_000},
    "MetaPOMDP/Reacher*": _SEARCH | {"learning_starts": 20_000},
}


def default_settings(env_id: str | None, info: TaskInfo | None = None) -> dict[str, Any]:
    """Returns the settings that all agents share on a task.

    Args:
        env_id: The id that the task is made from, if any.
        info: The task's record. By default it is that of `env_id`.

    Example:
        >>> default_settings("MetaPOMDP/PointMassMaxEnt-v0")["gamma"]
        1.0
    """
    info = info or registered_info(env_id or "", {})
    own = {"ent_coef": info.temperature, "gamma": info.discount}
    settings = COMMON | {key: value for key, value in own.items() if value is not None}
    ids = [bare_id(each) for each in (info.task_id, env_id) if each]
    for pattern, changes in BY_TASK.items():
        if any(fnmatchcase(each, pattern) for each in ids):
            settings |= changes
    return settings
