"""The base of this package's wrappers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class TaskWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that makes a new task, which `gym.make` and `gym.make_vec` rebuild from `spec`."""

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        spec = super().spec
        # Both describe the inner task, and `make_vec` refuses wrappers on a native vector form.
        return spec and replace(spec, reward_threshold=None, vector_entry_point=None)
