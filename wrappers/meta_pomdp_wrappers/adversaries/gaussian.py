"""A learning adversary for continuous actions, which fits a Gaussian to them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from meta_pomdp_wrappers._utils import batches, checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.adversaries.features import feature_count, flatten, is_flat
from meta_pomdp_wrappers.adversaries.learning import LearningAdversary, State, require_one_each
from meta_pomdp_wrappers.policies.actions import BoxActions, actions_of
from meta_pomdp_wrappers.policies.gaussians import LOG_SQRT_2PI

_MIN_BLOCK = 128
_UNIFORM_VARIANCE = 1 / 3
_NO_FEATURES = np.empty(0)
# A slope is shrunk as if this many more samples had shown none, whatever its input's units.
_RIDGE = 4.0
# An input that varies by less than this fraction of its square is constant but for rounding.
_RESOLUTION = 1e-12


class RunningRegression:
    """Predicts the last columns of a row from its first `inputs`.

    It keeps moments about the mean, which stay accurate for inputs far from zero.
    """

    def __init__(self, inputs: int, first_guess: FloatArray) -> None:
        columns = inputs + len(first_guess)
        self.weight = 0.0
        self.mean = np.zeros(columns)
        self.scatter = np.zeros((columns, columns))
        self.slopes: np.ndarray = np.zeros((inputs, len(first_guess)))
        self.intercepts = first_guess.copy()

    def predict(self, inputs: FloatArray) -> FloatArray:
        return inputs @ self.slopes + self.intercepts

    def add(self, rows: FloatArray, retained: float) -> None:
        """Multiplies the weight of all earlier rows by `retained`, adds `rows`, and refits."""
        earlier, count = self.weight * retained, len(rows)
        self.weight = earlier + count
        block_mean = np.add.reduce(rows) / count
        shift = block_mean - self.mean
        self.mean += shift * (count / self.weight)
        # Centring this far off the block's mean adds the scatter between the old rows and the new.
        centred = rows - (block_mean - shift * (earlier / self.weight) ** 0.5)
        self.scatter *= retained
        self.scatter += centred.T @ centred

        inputs = len(self.slopes)
        input_mean = self.mean[:inputs]
        gram = self.scatter[:inputs, :inputs].copy()
        diagonal = gram.reshape(-1)[:: inputs + 1]
        diagonal += diagonal * (_RIDGE / self.weight) + _RESOLUTION * (1 + input_mean * input_mean)
        self.slopes = np.linalg.solve(gram, self.scatter[:inputs, inputs:])
        self.intercepts = self.mean[inputs:] - input_mean @ self.slopes


class GaussianAdversary(LearningAdversary):
    """A learning adversary whose `q` is a diagonal Gaussian, refitted after each block of steps.

    Its mean is linear in the observation and clipped to the action box. Its variance is the recent
    squared error of that mean on actions that it had not yet seen. It starts with the uniform
    policy's mean and variance. A block is 128 steps, or twice the observation's size if larger.

    Args:
        action_space: A `Box`.
        observation_space: Predicts the action from observations of this space, flattened to at
            most 1,024 numbers. By default observations are ignored.
        min_width: The minimum standard deviation, on the action box rescaled to `[-1, 1]`.
        memory: The number of steps over which an action's weight fades to `1/e`. By default
            nothing is forgotten.

    Example:
        >>> adversary = GaussianAdversary(spaces.Box(-2, 2, (1,)))
        >>> adversary.learn(None, np.ones((1000, 1)))
        >>> adversary.centres(np.zeros(1)), adversary.widths
        (array([[1.]]), array([0.1]))
    """

    def __init__(
        self,
        action_space: spaces.Space[Any],
        observation_space: spaces.Space[Any] | None = None,
        *,
        min_width: float = 0.1,
        memory: float | None = None,
    ) -> None:
        super().__init__(action_space, observation_space, memory)
        actions = actions_of(action_space)
        if not (isinstance(action_space, spaces.Box) and isinstance(actions, BoxActions)):
            raise TypeError(
                f"action_space must be a Box of floats, got {action_space!r}; "
                "CountAdversary takes discrete actions"
            )
        self.min_width = checks.positive("min_width", min_width)
        self._actions = actions
        # Finite even for an unbounded box, so that an infinite action falls outside.
        self._low, self._high = np.nan_to_num(
            np.array([action_space.low.ravel(), action_space.high.ravel()], dtype=np.float64)
        )
        self._size = size = feature_count(observation_space)
        self._is_fast = (
            is_flat(observation_space)
            and len(actions.shape) == 1
            and self._scores_like(GaussianAdversary)
        )
        self._model = RunningRegression(size, actions.centre)
        self._variance = np.full(actions.dimensions, _UNIFORM_VARIANCE)
        # A row is an observation and its action. A longer block spreads the cost of a larger fit.
        self._block = np.zeros((max(_MIN_BLOCK, 2 * size), size + actions.dimensions))
        self._filled = 0
        self._prepare_scoring()

    @property
    def settings(self) -> dict[str, Any]:
        return {"min_width": self.min_width, "memory": self.memory}

    @property
    def widths(self) -> FloatArray:
        """The standard deviation of `q` in each dimension, on the rescaled box."""
        return np.maximum(np.sqrt(self._variance), self.min_width)

    def centres(self, observations: Any) -> FloatArray:
        """Returns the mean of `q` at each observation, in the environment's units."""
        features = flatten(self.observation_space, observations, batches.size(observations))
        return self._centres(features).reshape(len(features), *self._actions.shape)

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        z = self._errors(self._rows(observations, actions)) * self._inverse_std
        return self._log_peak - 0.5 * np.add.reduce(z * z, axis=1)

    def answer(self, observation: Any, action: Any) -> float:
        # The same as `log_prob` and `learn`, with few NumPy calls, since it runs at every step.
        if not (
            self._is_fast
            and type(action) is np.ndarray
            and action.shape == self._actions.shape
            and action.dtype.kind == "f"
        ):
            return super().answer(observation, action)
        size = self._size
        features = observation if size else _NO_FEATURES
        total = 0.0
        for value, centre, (intercept, low, high, inverse_std) in zip(  # noqa: B905
            action.tolist(), self._slopes.dot(features).tolist(), self._dimensions
        ):
            if not low <= value <= high:
                self._actions.check(action)
            centre += intercept
            z = (value - (low if centre < low else high if centre > high else centre)) * inverse_std
            total += z * z
        log_q = self._log_peak - 0.5 * total
        if not self.frozen:
            row = self._block[self._filled]
            row[:size] = features
            row[size:] = action
            self._filled += 1
            if self._filled == len(self._block):
                self._refit()
        return log_q

    def _learn(self, observations: Any, actions: Any) -> None:
        rows = self._rows(observations, actions)
        while len(rows):
            taken = min(len(rows), len(self._block) - self._filled)
            self._block[self._filled : self._filled + taken] = rows[:taken]
            self._filled += taken
            rows = rows[taken:]
            if self._filled == len(self._block):
                self._refit()

    def _refit(self) -> None:
        rows, self._filled = self._block, 0
        if not np.isfinite(rows).all():
            # One observation from a simulation that blew up would spoil every later fit.
            rows = rows[np.isfinite(rows).all(axis=1)]
            if not len(rows):
                return
        errors = self._errors(rows) / self._actions.radius
        self._model.add(rows, math.exp(-len(rows) / self.memory) if self.memory else 1.0)
        # Twice the block's part of the total weight, because older errors were made by a worse fit.
        weight = min(1.0, 2 * len(rows) / self._model.weight)
        self._variance += weight * (np.add.reduce(errors * errors) / len(rows) - self._variance)
        self._prepare_scoring()

    def _prepare_scoring(self) -> None:
        widths = self.widths
        self._inverse_std = 1 / (widths * self._actions.radius)
        self._log_peak = -float(np.add.reduce(np.log(widths) + LOG_SQRT_2PI))
        self._slopes = self._model.slopes.T.copy()
        columns = self._model.intercepts, self._low, self._high, self._inverse_std
        self._dimensions = np.array(columns).T.tolist()

    def _centres(self, features: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(self._model.predict(features), self._low), self._high)

    def _errors(self, rows: FloatArray) -> FloatArray:
        return rows[:, self._size :] - self._centres(rows[:, : self._size])

    def _rows(self, observations: Any, actions: Any) -> FloatArray:
        count = len(self._actions.checked(actions))
        features = flatten(self.observation_space, observations, count)
        require_one_each(len(features), count)
        return np.concatenate((features, np.asarray(actions).reshape(count, -1)), axis=1)

    def _state(self) -> dict[str, Any]:
        block = self._block.copy()
        block[self._filled :] = 0
        own = {"variance": self._variance, "block": block, "filled": self._filled}
        return vars(self._model) | own

    def _restore(self, state: State) -> None:
        block, filled = state.pop("block"), float(state.pop("filled"))
        variance, model = state.pop("variance"), {key: state.pop(key) for key in vars(self._model)}
        if not (
            filled in range(len(block))
            and all(np.isfinite(array).all() for array in (variance, *model.values()))
            and min(model["weight"], variance.min()) >= 0
        ):
            raise ValueError("state must hold finite moments and a partly filled block")
        self._block, self._filled, self._variance = block, int(filled), variance
        vars(self._model).update(model, weight=float(model["weight"]))
        super()._restore(state)  # What a subclass has added.
        self._prepare_scoring()
