"""Makes any environment resumable in mid-episode, without pickling it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from meta_pomdp_wrappers.adversaries import LearningAdversary

Arrays = dict[str, np.ndarray]
_ADVERSARY = "adversary."


class ReplayableEpisodes(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode from its number, and remembers its actions.

    An environment's whole state is then that number and those actions, wherever it keeps its
    random generators and its physics. Only a learning adversary outlives an episode, so its state
    at the episode's start is kept too.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int) -> None:
        super().__init__(env)
        self._seed = seed
        self._episode = -1
        self._actions: list[np.ndarray] = []
        self._adversary_at_start: Arrays = {}
        self._restored = False
        self._has_adversary = env.has_wrapper_attr("adversary") and isinstance(
            self._adversary(), LearningAdversary
        )

    @property
    def between_episodes(self) -> bool:
        return not self._actions

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts the next episode, or returns to the point that `load_state_dict` gave."""
        replay = self._actions if self._restored else []
        if not self._restored:
            self._episode += 1
            if self._has_adversary:
                self._adversary_at_start = self._adversary().state_dict()
        self._restored, self._actions = False, []
        seed = int(np.random.SeedSequence([self._seed, self._episode]).generate_state(1)[0])
        observation, info = self.env.reset(seed=seed, options=options)
        if self._has_adversary:  # A seeded reset makes it forget.
            self._adversary().load_state_dict(self._adversary_at_start)
        for action in replay:
            observation, _, terminated, truncated, info = self.step(action)
            if terminated or truncated:  # Another CPU's rounding can end the episode sooner.
                return self.reset(options=options)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(np.array(action))
        return self.env.step(action)

    def state_dict(self) -> Arrays:
        adversary = {_ADVERSARY + name: array for name, array in self._adversary_at_start.items()}
        return {"episode": np.array(self._episode), "actions": np.array(self._actions), **adversary}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Takes effect at the next `reset`."""
        self._episode = int(state["episode"])
        self._actions = list(state["actions"])
        self._adversary_at_start = section(state, _ADVERSARY)
        self._restored = True

    def _adversary(self) -> Any:
        return self.env.get_wrapper_attr("adversary")


def section(arrays: Mapping[str, np.ndarray], prefix: str) -> Arrays:
    """Returns the arrays whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
