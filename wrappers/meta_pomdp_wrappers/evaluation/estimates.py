"""Numbers that say how far they can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import scipy
from numpy.typing import ArrayLike

from meta_pomdp_wrappers import checks

CONFIDENCE = 0.95


class Kind(StrEnum):
    """How a number relates to the quantity that it is shown for."""

    EXACT = "exact"
    ESTIMATE = "estimate"
    LOWER_BOUND = "lower bound"
    UPPER_BOUND = "upper bound"
    CENSORED = "censored"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Estimate:
    """A value, its kind, and a 95% confidence interval whose ends are NaN where there is none."""

    value: float
    kind: Kind
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def of_mean(cls, samples: ArrayLike, kind: Kind = Kind.ESTIMATE) -> Estimate:
        """Returns the mean of independent samples, with Student's t interval."""
        values, kind = checks.float_array("samples", samples), checks.instance("kind", kind, Kind)
        if values.ndim != 1 or not values.size:
            raise ValueError(f"samples must be a list of numbers, got shape {values.shape}")
        mean = float(values.mean())
        if math.isnan(mean):
            return cls(mean, Kind.UNKNOWN)
        if math.isinf(mean):
            # One infinite sample shows that the expectation is infinite.
            return cls(mean, Kind.EXACT)
        if len(values) < 2:
            return cls(mean, kind)
        quantile = scipy.special.stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)
        margin = float(quantile * values.std(ddof=1) / math.sqrt(len(values)))
        return cls(mean, kind, mean - margin, mean + margin)

    @classmethod
    def of_share(cls, flags: ArrayLike, kind: Kind = Kind.ESTIMATE) -> Estimate:
        """Returns the share of true flags, with Wilson's interval."""
        hits, count = int(np.count_nonzero(flags)), int(np.size(flags))
        interval = scipy.stats.binomtest(hits, count).proportion_ci(CONFIDENCE, method="wilson")
        return cls(hits / count, kind, float(interval.low), float(interval.high))

    def scaled(self, factor: float) -> Estimate:
        """Returns the estimate of the quantity times a positive constant."""
        return Estimate(factor * self.value, self.kind, factor * self.low, factor * self.high)

    def cells(self) -> tuple[str, str, str]:
        """Returns the value, the interval and the kind as text."""
        size = abs(self.value)
        form = ".1f" if size >= 100 else ".2e" if 0 < size < 0.001 else ".3f"
        interval = f"[{self.low:{form}}, {self.high:{form}}]"
        return f"{self.value:{form}}", "-" if math.isnan(self.low) else interval, self.kind

    def __str__(self) -> str:
        value, interval, kind = self.cells()
        return f"{value} ({kind})" if interval == "-" else f"{value} {interval} ({kind})"
