"""Makes an environment's state a matter of a seed and a list of actions."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from meta_pomdp_baselines.runs.checkpoint import Arrays
from meta_pomdp_wrappers.adversaries import LearningAdversary


class ReplayableEpisodes(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode from its number, and remembers its actions.

    An environment's whole state is then that number and those actions, wherever it keeps its
    random generators and its physics, so it is never pickled. Only a learning adversary outlives
    an episode.

    Args:
        env: The task.
        seed: The run's seed.
        index: The number of this sub-environment.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int, index: int = 0) -> None:
        super().__init__(env)
        self._seed, self._index = seed, index
        self._episode = -1
        self._actions: list[np.ndarray] = []
        self._restored = False

    @property
    def between_episodes(self) -> bool:
        return not self._actions

    @property
    def learning_adversary(self) -> LearningAdversary | None:
        has_one = self.env.has_wrapper_attr("adversary")
        adversary = self.env.get_wrapper_attr("adversary") if has_one else None
        return adversary if isinstance(adversary, LearningAdversary) else None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts the next episode, or returns to the point that `load_state_dict` gave."""
        replay = self._actions if self._restored else []
        self._episode += not self._restored
        self._restored, self._actions = False, []
        entropy = [self._seed, self._episode, self._index]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        adversary = self.learning_adversary
        with ExitStack() as cleanup:
            if adversary and not adversary.frozen:  # Or a seeded reset would make it forget.
                cleanup.callback(adversary.freeze().unfreeze)
            observation, info = self.env.reset(seed=seed, options=options)
        for action in replay:
            observation, _, terminated, truncated, info = self.step(action)
            if terminated or truncated:  # Another CPU's rounding can end the episode sooner.
                return self.reset(options=options)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(np.array(action))
        return self.env.step(action)

    def state_dict(self) -> Arrays:
        return {"episode": np.array(self._episode), "actions": np.array(self._actions)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes effect at the next `reset`."""
        self._episode = int(state["episode"])
        self._actions = list(state["actions"])
        self._restored = True
