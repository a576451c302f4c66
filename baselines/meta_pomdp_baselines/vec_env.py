"""Lets SB3 train on a Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers.vector import DictInfoToList

from meta_pomdp_baselines.extras import require

require("baselines")

from stable_baselines3.common.vec_env import VecEnv  # noqa: E402


class SB3VecEnv(VecEnv):
    """An SB3 `VecEnv` that steps all copies in one call. Add `VecMonitor` to log episodes.

    Args:
        envs: A vector environment with array observations. It must use same-step autoreset or
            honour `reset_mask`, as ours and Gymnasium's `SyncVectorEnv` do in every mode.

    Example:
        >>> import meta_pomdp_gym
        >>> SB3VecEnv(gym.make_vec("MetaPOMDP/FourRoomsMaxEnt-v0", 4)).reset()
        array([0, 0, 0, 0])
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(f"envs must come from gym.make_vec, got {type(envs).__name__}")
        if envs.single_observation_space.shape is None:
            raise TypeError(f"envs must observe arrays, got {envs.single_observation_space}")
        self.envs = envs
        self._listed = DictInfoToList(envs)
        self._resets_itself = envs.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = envs.metadata

    def reset(self) -> Any:
        options = self._options[0]
        if any(other != options for other in self._options):
            keys = {key for each in self._options for key in each}
            if any(each.keys() != keys for each in self._options):
                raise ValueError("options must have the same keys for every copy")
            options = {key: np.array([each[key] for each in self._options]) for key in keys}
        observations, self.reset_infos = self._listed.reset(
            seed=self._seeds[0], options=options or None
        )
        self._reset_seeds()
        self._reset_options()
        return observations.copy()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, infos = self._listed.step(self._actions)
        observations, done = observations.copy(), terminated | truncated
        for copy in done.nonzero()[0]:
            last = observations[copy]
            if self._resets_itself:
                last, infos[copy] = infos[copy]["final_obs"], infos[copy]["final_info"]
            infos[copy]["terminal_observation"] = last
            infos[copy]["TimeLimit.truncated"] = bool(truncated[copy] and not terminated[copy])
        if not self._resets_itself and done.any():
            observations = self._reset_finished(observations, done)
        return observations, rewards.astype(np.float32), done, infos

    def _reset_finished(self, observations: np.ndarray, done: np.ndarray) -> np.ndarray:
        """Resets at once, since SB3 would learn from the dummy step of a next-step reset."""
        fresh, _ = self.envs.reset(options={"reset_mask": done.copy()})
        if not np.array_equal(fresh[~done], observations[~done]):
            raise ValueError(
                f"{self.envs} ignores reset_mask; make it with vectorization_mode='sync'"
            )
        return fresh.copy()

    def close(self) -> None:
        self.envs.close()

    def get_images(self) -> Sequence[Any]:
        return self.envs.render() or ()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """Returns the vector environment's attribute, once for each of `indices`."""
        return [getattr(self.envs.unwrapped, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Sets the vector environment's attribute."""
        setattr(self._whole(indices), attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        """Calls the vector environment's method once, and repeats its result for each copy."""
        return [getattr(self._whole(indices), method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _whole(self, indices: Any) -> VectorEnv[Any, Any, Any]:
        if indices is not None:
            raise ValueError("indices must be None: the copies are one object")
        return self.envs.unwrapped
