"""A plain function as a policy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from meta_pomdp_wrappers import batches, checks
from meta_pomdp_wrappers.checks import FloatArray


class FunctionPolicy:
    """Calls a function from one observation to one action. Its probabilities are unknown (NaN)."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self.fn = checks.function("fn", fn)

    def mode(self, observations: Any) -> list[Any]:
        """Returns the function's action at each observation."""
        rows = range(batches.size(observations))
        return [batches.snapshot(self.fn(batches.take(observations, row))) for row in rows]

    def sample(self, observations: Any, rng: np.random.Generator) -> tuple[Any, FloatArray]:
        actions = self.mode(observations)
        return actions, self.log_prob(observations, actions)

    def log_prob(self, observations: Any, actions: Any) -> FloatArray:
        return np.full(len(actions), np.nan)
