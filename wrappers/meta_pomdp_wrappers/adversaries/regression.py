"""Linear regression on a stream of blocks, with forgetting."""

from __future__ import annotations

import numpy as np

from meta_pomdp_wrappers.checks import FloatArray

# A slope is shrunk as if this many more samples had shown none, whatever its input's units.
_RIDGE = 4.0
# An input that varies by less than this share of its square is constant but for rounding.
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
