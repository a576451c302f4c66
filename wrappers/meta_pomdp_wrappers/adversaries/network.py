"""A small leaky ReLU network in NumPy, with its gradient and the Adam optimiser."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

_BETA1, _BETA2 = 0.9, 0.99
_EPSILON = 1e-8
# Added to each gradient, or the moments of an idle unit would decay into slow subnormal numbers.
_TINY = 1e-15
# The weight of the newest parameters in their running average.
_AVERAGING = 0.01
# Weights that grew without limit would learn a changed policy ever more slowly.
_DECAY = 0.05
# The slope below 0. With none, an abrupt change of policy can silence most units for good.
_LEAK = np.array(0.1, np.float32)


class Network:
    """A network that predicts with a running average of the parameters that it trains.

    The average removes most of the noise of a high learning rate. There are no biases, so one input
    should be constant. A batch has one column per example.

    Args:
        sizes: The number of inputs, of units in each hidden layer, and of outputs.
        seed: Draws the first weights. The first outputs are 0.

    Attributes:
        arrays: The parameters, their average, and Adam's two moments, as four rows.
        updates: The number of gradient steps so far.
    """

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        self._shapes = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
        self.arrays = np.zeros((4, parameter_count(sizes)), np.float32)
        self.updates = 0
        self._make_views()
        rng = np.random.default_rng(seed)
        for layer in self._trained[:-1]:
            layer[...] = rng.standard_normal(layer.shape) / math.sqrt(layer.shape[1])
        self.arrays[1] = self.arrays[0]

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Returns the averaged network's outputs for one vector of inputs, or for a batch."""
        for layer in self._averaged_hidden:
            values = layer.dot(values)
            np.maximum(values, values * _LEAK, out=values)
        return self._averaged_last.dot(values)

    def forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Returns the inputs of each layer of the trained network, and then its outputs."""
        values = [inputs]
        for layer in self._trained[:-1]:
            hidden = layer.dot(values[-1])
            values.append(np.maximum(hidden, hidden * _LEAK, out=hidden))
        return [*values, self._trained[-1].dot(values[-1])]

    def gradient(self, values: list[np.ndarray], slopes: np.ndarray) -> np.ndarray:
        """Returns a loss's gradient, from `forward`'s values and its slopes in the outputs."""
        for depth in reversed(range(len(self._trained))):
            np.dot(slopes, values[depth].T, out=self._gradients[depth])
            if depth:
                slopes = self._trained[depth].T.dot(slopes)
                slopes *= np.maximum(values[depth] > 0, _LEAK)
        return self._gradient

    def descend(self, gradient: np.ndarray, learning_rate: float) -> None:
        """Takes one step of Adam with weight decay, and overwrites `gradient`."""
        parameters, average, first, second = self.arrays
        self.updates += 1
        # The moments are kept as sums, and their factors are folded into the step's size.
        gradient += _TINY
        first *= _BETA1
        first += gradient
        gradient *= gradient
        second *= _BETA2
        second += gradient
        root = math.sqrt((1 - _BETA2**self.updates) / (1 - _BETA2))
        step = np.sqrt(second, out=gradient)
        step += _EPSILON * root
        np.divide(first, step, out=step)
        step *= learning_rate * root * (1 - _BETA1) / (1 - _BETA1**self.updates)
        parameters *= 1 - learning_rate * _DECAY
        parameters -= step
        np.subtract(parameters, average, out=step)
        step *= max(_AVERAGING, 10 / (9 + self.updates))
        average += step

    def __getstate__(self) -> dict[str, Any]:
        # A copy of a view would no longer be a view.
        return {name: vars(self)[name] for name in ("_shapes", "arrays", "updates")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_views()

    def _make_views(self) -> None:
        self._gradient = np.empty_like(self.arrays[0])
        self._gradients, self._trained = self._layers(self._gradient), self._layers(self.arrays[0])
        *self._averaged_hidden, self._averaged_last = self._layers(self.arrays[1])

    def _layers(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def parameter_count(sizes: Sequence[int]) -> int:
    """Returns the number of weights in a `Network`."""
    return sum(inputs * outputs for inputs, outputs in pairwise(sizes))
