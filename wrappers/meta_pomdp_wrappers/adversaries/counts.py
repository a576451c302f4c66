"""A learning adversary for discrete actions, which counts them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray, IntArray
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary, State, require_one_each
from meta_pomdp_wrappers.policies.actions import DiscreteActions

MAX_COUNTS = 10_000_000
_COUNTABLE = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
_INTEGERS = (int, np.integer)


class CountAdversary(LearningAdversary):
    """A learning adversary whose `q` is the frequency of each action so far (fictitious play).

    Args:
        action_space: A `Discrete`, `MultiDiscrete` or `MultiBinary` space.
        observation_space: Keeps separate counts for each observation of this space, which is one
            of the same kinds or a `Tuple` of `Discrete`. By default observations are ignored.
        prior: The count with which every action starts.
        memory: The number of visits to an observation over which a count there fades to `1/e`.
            By default nothing is forgotten.
        factored: Counts each dimension of the action separately. That needs far fewer counts, but
            ignores correlation between the dimensions.

    Example:
        >>> adversary = CountAdversary(spaces.Discrete(2))
        >>> adversary.learn(None, [0, 0])
        >>> np.exp(adversary.log_prob(None, [0, 1]))
        array([0.75, 0.25])
    """

    def __init__(
        self,
        action_space: spaces.Space[Any],
        observation_space: spaces.Space[Any] | None = None,
        *,
        prior: float = 1.0,
        memory: float | None = None,
        factored: bool = False,
    ) -> None:
        super().__init__(action_space, observation_space, memory)
        if not isinstance(action_space, _COUNTABLE):
            raise TypeError(
                "action_space must be Discrete, MultiDiscrete or MultiBinary, got "
                f"{action_space!r}; GaussianAdversary takes a Box of floats"
            )
        self.prior = checks.positive("prior", prior)
        self.factored = checks.flag("factored", factored)
        self._retained = 1.0 if self.memory is None else math.exp(-1 / self.memory)
        self._actions = DiscreteActions(action_space)
        self._observations = _indexed(observation_space)

        sizes = self._actions.sizes.tolist()
        choices = sizes if factored else [math.prod(sizes)]
        rows = math.prod(self._observations.sizes.tolist())
        if rows * sum(choices) > MAX_COUNTS:
            raise ValueError(
                f"these spaces need more than {MAX_COUNTS:,} counts; pass factored=True to count "
                "each dimension of the action separately, or leave out observation_space"
            )
        self._counts = np.zeros((rows, sum(choices)))
        self._visits = np.zeros(rows)
        self._prior_visits = self.prior * np.array(choices)
        self._first_columns = np.cumsum([0, *choices[:-1]])
        self._is_fast = (
            isinstance(action_space, spaces.Discrete)
            and isinstance(observation_space, spaces.Discrete | None)
            and self._scores_like(CountAdversary)
        )
        self._starts = int(self._observations.start[0]), int(self._actions.start[0])

    @property
    def settings(self) -> dict[str, Any]:
        return {"prior": self.prior, "memory": self.memory, "factored": self.factored}

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        rows, columns = self._cells(observations, actions)
        counts = self._counts[rows, columns] + self.prior
        return np.add.reduce(np.log(counts / (self._visits[rows] + self._prior_visits)), axis=1)

    def answer(self, observation: Any, action: Any) -> float:
        # One cell is ten times quicker to reach with Python numbers than with arrays.
        if self.observation_space is None:
            observation = 0
        if not (
            self._is_fast and isinstance(action, _INTEGERS) and isinstance(observation, _INTEGERS)
        ):
            return super().answer(observation, action)
        counts, visits = self._counts, self._visits
        row, column = int(observation) - self._starts[0], int(action) - self._starts[1]
        rows, choices = counts.shape
        if not (0 <= row < rows and 0 <= column < choices):
            return super().answer(observation, action)
        q = (counts.item(row, column) + self.prior) / (visits.item(row) + self.prior * choices)
        if not self.frozen:
            if self.memory is not None:
                counts[row] *= self._retained
            counts[row, column] += 1
            visits[row] = visits.item(row) * self._retained + 1
        return math.log(q)

    def _learn(self, observations: Any, actions: Any) -> None:
        rows, columns = self._cells(observations, actions)
        if self.memory is not None:
            visited, times = np.unique(rows, return_counts=True)
            retained = self._retained**times
            self._counts[visited] *= retained[:, None]
            self._visits[visited] *= retained
        np.add.at(self._counts, (rows, columns), 1.0)
        np.add.at(self._visits, rows[:, 0], 1.0)

    def _cells(self, observations: Any, actions: Any) -> tuple[IntArray, IntArray]:
        """Returns each step's row `(batch, 1)`, and its column in each factor."""
        indices = self._actions.to_indices(actions)
        columns = indices + self._first_columns if self.factored else _joint(indices, self._actions)
        if self.observation_space is None:
            return np.zeros((len(columns), 1), dtype=np.int64), columns
        if isinstance(self.observation_space, spaces.Tuple):
            observations = np.transpose(observations)
        try:
            rows = _joint(self._observations.to_indices(observations), self._observations)
        except ValueError:
            raise ValueError(
                f"observations must be a batch from {self.observation_space}, got {observations!r}"
            ) from None
        require_one_each(len(rows), len(columns))
        return rows, columns

    def _state(self) -> dict[str, Any]:
        return {"counts": self._counts, "visits": self._visits}

    def _restore(self, state: State) -> None:
        own = state.pop("counts"), state.pop("visits")
        if not all(0 <= array.min() <= array.max() < math.inf for array in own):
            raise ValueError("state must hold finite counts of at least 0")
        self._counts, self._visits = own
        super()._restore(state)  # What a subclass has added.


def _indexed(space: spaces.Space[Any] | None) -> DiscreteActions:
    """Returns the mapping from the observations of `space` to indices."""
    if space is None:
        return DiscreteActions(spaces.Discrete(1))
    if isinstance(space, _COUNTABLE):
        return DiscreteActions(space)
    if isinstance(space, spaces.Tuple):
        parts = [part for part in space if isinstance(part, spaces.Discrete)]
        if len(parts) == len(space):
            sizes, starts = np.transpose([(part.n, part.start) for part in parts])
            return DiscreteActions(spaces.MultiDiscrete(sizes, start=starts))
    raise TypeError(
        "observation_space must be Discrete, MultiDiscrete, MultiBinary or a Tuple of Discrete "
        f"to be counted, got {space}; leave it out to ignore observations, or use NeuralAdversary"
    )


def _joint(indices: IntArray, space: DiscreteActions) -> IntArray:
    """Returns one number for each row of indices, as `(batch, 1)`."""
    if indices.shape[1] == 1:
        return indices
    return np.ravel_multi_index(tuple(indices.T), space.sizes.tolist())[:, None]
