"""Finds out whether a plain function is deterministic, by asking it again."""

from __future__ import annotations

import math
import pickle
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers import batches
from meta_pomdp_wrappers.actions import Actions
from meta_pomdp_wrappers.policies import FunctionPolicy

_FEWEST_CALLS = 512
_MOST_CALLS = 16_384
_MOST_BYTES = 2**26
_CALLS_AT_ONCE = 128


class Repeats:
    """Keeps every step of an evaluation, or a uniform sample of a long one, to ask again.

    A sample at regular intervals could miss a function that is random on every other step.
    """

    def __init__(self, policy: FunctionPolicy, actions: Actions, rng: np.random.Generator) -> None:
        self._policy = policy
        self._space = actions
        self._rng = rng
        self._observations: list[Any] = []
        self._actions: list[Any] = []
        # Each step gets a random rank, and the lowest ranks stay.
        self._ranks = np.empty(0)
        self._unranked = self._capacity = 0

    def ask(self, observations: Any) -> Any:
        """Returns the function's checked actions, and keeps them."""
        # Copied first, since the function may write into what it is given.
        self._observations.append(batches.snapshot(observations))
        actions = self._space.checked(self._policy.mode(observations))
        self._actions.append(batches.snapshot(actions))
        if not self._capacity:
            size = len(pickle.dumps(observations)) / len(actions)
            self._capacity = min(max(int(_MOST_BYTES / size), _FEWEST_CALLS), _MOST_CALLS)
        self._unranked += len(actions)
        if self._unranked > self._capacity:
            self._thin()
        return actions

    def all_agree(self) -> bool:
        """Whether the function repeats every action that was kept.

        Call it once the episodes are over: asking twice would disturb a function that keeps state.
        """
        if math.isnan(self._space.point_entropy):
            return False
        self._thin()
        (observations,), (actions,) = self._observations, self._actions
        order = np.resize(np.arange(len(actions)), max(len(actions), _FEWEST_CALLS))
        for rows in np.array_split(order, len(order) // _CALLS_AT_ONCE):
            again = self._space.checked(self._policy.mode(batches.take(observations, rows)))
            before = [actions[row] for row in rows]
            if not np.allclose(self._numbers(again), self._numbers(before), rtol=0, atol=1e-6):
                return False
        return True

    def _thin(self) -> None:
        """Joins the steps into one batch, in random order, of at most the capacity."""
        actions = [action for batch in self._actions for action in batch]
        ranks = np.append(self._ranks, self._rng.random(self._unranked))
        rows = ranks.argsort()[: self._capacity]
        self._ranks, self._unranked = ranks[rows], 0
        self._observations = [batches.take(batches.join(self._observations), rows)]
        self._actions = [[actions[row] for row in rows]]

    def _numbers(self, actions: Any) -> Any:
        if self._space.space.shape is not None:
            return np.asarray(actions, dtype=np.float64)
        return [spaces.flatten(self._space.space, action) for action in actions]
