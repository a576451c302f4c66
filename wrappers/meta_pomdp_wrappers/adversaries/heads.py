"""The distributions over actions that a network's outputs stand for.

Each factor of an action has several components, of which the first is the network's own and the
second is uniform. Outputs have one column per step.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy
from gymnasium import spaces

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.adversaries.features import Standardiser
from meta_pomdp_wrappers.policies.actions import BoxActions, DiscreteActions

MAX_CHOICES = 4096
# Every component has at least the uniform density this close to a bound, which takes this much of
# its mass. So no action there earns more than a uniform one, whatever has been learned.
RIM = 0.01
# Pulls the outputs towards 0. Without it they would saturate for good on a constant action.
PENALTY = 3e-3
# Past this many standard deviations, an error's loss grows linearly, as Huber's does. Adam would
# take tiny steps for a long time after the huge gradients of a change of policy.
HUBER = 3.0
# The standard deviation is `min_width + _FIRST_WIDTH * exp(output)`.
_FIRST_WIDTH = 0.3
_MAX_OUTPUT = 12.0
_SQRT_2, _SQRT_PI = math.sqrt(2), math.sqrt(math.pi)


class BoxHead:
    """Each dimension is a truncated Gaussian, uniform, or a half-Gaussian at either bound.

    An unbounded dimension is first mapped onto `[-1, 1]` by an arctangent.

    Attributes:
        open: The unbounded dimensions.
        spread: Where the actions lie in those, which places the arctangent.
    """

    components = 3

    def __init__(self, actions: BoxActions, min_width: float) -> None:
        assert isinstance(actions.space, spaces.Box)
        self.actions, self._min_width = actions, min_width
        self.factors, self.outputs = actions.dimensions, 2 * actions.dimensions
        bounds = np.array([actions.space.low.ravel(), actions.space.high.ravel()], np.float64)
        self.open = np.flatnonzero(np.isinf(bounds).any(axis=0))
        self._open_bounds = bounds[:, self.open]
        self.spread = Standardiser(np.clip(0, *self._open_bounds), np.zeros(len(self.open)))
        # Finite even for an unbounded box, so that an infinite action falls outside.
        self._bounds = np.nan_to_num(bounds)
        self._dimensions = np.array([*self._bounds, actions.centre, actions.radius]).T.tolist()
        self._edge_rate = 1 / (_SQRT_2 * min_width)
        self._edge_peak = (1 - RIM) * self._edge_rate / (_SQRT_PI * math.erf(self._edge_rate))

    def rows(self, actions: Any) -> FloatArray:
        """Checks a batch of actions, and returns it as `(batch, factors)`."""
        count = len(self.actions.checked(actions))
        return np.asarray(actions, np.float64).reshape(count, -1)

    def targets(self, rows: FloatArray) -> tuple[FloatArray, FloatArray | float]:
        """Returns `rows` on `[-1, 1]` as `(factors, batch)`, and the arctangents' log-slope."""
        unit = (rows - self.actions.centre) / self.actions.radius
        log_slope: FloatArray | float = 0.0
        if len(self.open):
            scale, lowest, half = self._arctangents()
            offsets = rows[:, self.open] - self.spread.centre
            unit[:, self.open] = (np.arctan2(offsets, scale) - lowest) / half - 1
            log_slope = (np.log(scale / half) - 2 * np.log(np.hypot(offsets, scale))).sum(axis=1)
        return np.ascontiguousarray(unit.T), log_slope

    def centres(self, outputs: np.ndarray) -> FloatArray:
        """Returns the centre of each truncated Gaussian, as a batch of actions."""
        unit = np.tanh(outputs[: self.factors].T, dtype=np.float64)
        rows = self.actions.centre + self.actions.radius * unit
        scale, lowest, half = self._arctangents()
        angles = lowest + half * (unit[:, self.open] + 1)
        rows[:, self.open] = self.spread.centre + scale * np.tan(angles)
        return np.clip(rows, *self._bounds).reshape(len(rows), *self.actions.shape)

    def densities(self, outputs: np.ndarray, targets: FloatArray) -> FloatArray:
        """Returns `(components, factors, batch)`."""
        centre, rate, _, _, mass = self._gaussians(outputs.astype(np.float64))
        error, inside = (targets - centre) * rate, 1 - np.abs(targets)
        result = np.empty((self.components, *targets.shape))
        result[0] = np.exp(-error * error) * rate / mass * (1 - RIM)
        result[1] = 0.5
        result[2] = np.exp(inside * inside * -(self._edge_rate**2)) * self._edge_peak
        result[::2] += (inside <= RIM) * 0.5
        return result

    def log_prob_of_one(
        self, outputs: list[float], action: np.ndarray, weights: list[list[float]]
    ) -> float:
        """Mixes `densities` for one action of a bounded box, far faster with Python's numbers."""
        min_width, edge_rate, edge_peak = self._min_width, self._edge_rate, self._edge_peak
        total, exp, erf = 0.0, math.exp, math.erf
        for value, centre, width, (low, high, middle, radius), (own, uniform, edge) in zip(  # noqa: B905
            action.tolist(), outputs, outputs[self.factors :], self._dimensions, weights
        ):
            if not low <= value <= high:
                self.actions.check(action)
            target, centre = (value - middle) / radius, math.tanh(centre)
            rate = 1 / (_SQRT_2 * (min_width + _FIRST_WIDTH * exp(min(width, _MAX_OUTPUT))))
            mass = (erf((1 + centre) * rate) + erf((1 - centre) * rate)) * (_SQRT_PI / 2)
            error, inside = (target - centre) * rate, 1 - abs(target)
            total += math.log(
                own * exp(-error * error) * rate / mass * (1 - RIM)
                + edge * exp(-((inside * edge_rate) ** 2)) * edge_peak
                + (0.5 if inside <= RIM else 0.5 * uniform)
            )
        return total

    def slopes(self, outputs: np.ndarray, targets: FloatArray) -> np.ndarray:
        """Returns the slope in each output of the loss, `-log(truncated Gaussian)` made robust."""
        centre, rate, below, above, mass = self._gaussians(outputs)
        error = (targets.astype(outputs.dtype) - centre) * rate
        pull = 2 * np.minimum(np.maximum(error, -HUBER / _SQRT_2), HUBER / _SQRT_2)
        # Cut off where the exponential would be subnormal, which is slow.
        at_low, at_high = (np.exp(-np.minimum(end * end, 50)) / mass for end in (below, above))
        in_centre = (at_low - at_high - pull) * rate * (1 - centre * centre)
        in_log_rate = pull * error - 1 + below * at_low + above * at_high
        in_width = in_log_rate * (rate * (_SQRT_2 * self._min_width) - 1)
        return np.concatenate((in_centre, in_width)) + PENALTY * outputs

    def _gaussians(self, outputs: np.ndarray) -> tuple[np.ndarray, ...]:
        """Describes `exp(-((x - centre) * rate)**2)`: its reach to each bound, and its integral."""
        centre = np.tanh(outputs[: self.factors])
        extra = np.exp(np.minimum(outputs[self.factors :], _MAX_OUTPUT))
        rate = 1 / (extra * (_SQRT_2 * _FIRST_WIDTH) + _SQRT_2 * self._min_width)
        shift = centre * rate
        below, above = rate + shift, rate - shift
        mass = (scipy.special.erf(below) + scipy.special.erf(above)) * (_SQRT_PI / 2)
        return centre, rate, below, above, mass

    def _arctangents(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Returns the scale of each, its lowest angle, and half of its range."""
        scale = np.maximum(2 * self.spread.scale, 1)
        lowest, highest = np.arctan2(self._open_bounds - self.spread.centre, scale)
        return scale, lowest, (highest - lowest) / 2


class DiscreteHead:
    """The whole action, or each dimension if `factored`, is a softmax or uniform."""

    components = 2

    def __init__(self, actions: DiscreteActions, factored: bool) -> None:
        self.actions, self._factored = actions, factored
        sizes = actions.sizes.tolist()
        choices = sizes if factored else [math.prod(sizes)]
        self.factors, self.outputs = len(choices), sum(choices)
        if self.outputs > MAX_CHOICES:
            advice = "" if factored else "; factored=True predicts each dimension separately"
            raise ValueError(f"action_space has more than {MAX_CHOICES:,} choices{advice}")
        self._uniform = 1 / np.array(choices)[:, None]
        self._starts = np.cumsum([0, *choices[:-1]])
        self._factor_of = np.repeat(np.arange(self.factors), choices)
        self.open = np.empty(0, np.int64)
        self.spread = Standardiser(np.empty(0), np.empty(0))

    def rows(self, actions: Any) -> np.ndarray:
        """Checks a batch of actions, and returns each factor's choice as `(batch, factors)`."""
        indices = self.actions.to_indices(actions)
        if self._factored or indices.shape[1] == 1:
            return indices
        return np.ravel_multi_index(tuple(indices.T), self.actions.sizes.tolist())[:, None]

    def targets(self, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns the output of each choice as `(factors, batch)`, and a log-slope of 0."""
        return (rows.astype(np.int64) + self._starts).T, 0.0

    def densities(self, outputs: np.ndarray, targets: np.ndarray) -> FloatArray:
        """Returns `(components, factors, batch)`."""
        result = np.empty((self.components, *targets.shape))
        result[0] = self._softmax(outputs.astype(np.float64))[targets, np.arange(targets.shape[1])]
        result[1] = self._uniform
        return result

    def slopes(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns the slope of `-log(softmax)` in each output."""
        slopes = self._softmax(outputs)
        slopes[targets, np.arange(targets.shape[1])] -= 1
        return slopes

    def _softmax(self, outputs: np.ndarray) -> np.ndarray:
        logits = outputs - np.maximum.reduceat(outputs, self._starts)[self._factor_of]
        weights = np.exp(np.maximum(logits, -50))
        return weights / np.add.reduceat(weights, self._starts)[self._factor_of]
