"""The one type for a number with its uncertainty."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray

CONFIDENCE = 0.95
# The probability that an interval leaves out on each side.
TAIL = (1 - CONFIDENCE) / 2
_ROUNDING = 1e-12
# Within this many flags of none or all, Wilson's interval can cover as little as 84%.
_FEW_FLAGS = 3


class Kind(StrEnum):
    """How a number relates to the quantity that it is shown for.

    `EXACT` has no sampling error, and `ESTIMATE` has. `LOWER_BOUND` and `UPPER_BOUND` mark a bound
    on the quantity. A sampled bound can lie on either side of the true bound, so it prints as an
    estimated bound. `CENSORED` means that cut-off episodes changed the number in no known
    direction, and `UNKNOWN` that it cannot be computed for this policy.

    Example:
        >>> Estimate.of_mean([1, 2, 4]).kind == Kind.ESTIMATE == "estimate"
        True
    """

    EXACT = "exact"
    ESTIMATE = "estimate"
    LOWER_BOUND = "lower bound"
    UPPER_BOUND = "upper bound"
    CENSORED = "censored"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Estimate:
    """A value, its kind, and a 95% confidence interval.

    Attributes:
        value: The number.
        kind: How it relates to the quantity that it is shown for.
        low: The interval's lower end, or NaN where there is no interval.
        high: The interval's upper end, or NaN where there is no interval.
        proved: Whether a bound and its interval come from a proof, and not from samples.

    Example:
        >>> print(Estimate.of_mean([1, 2, 4, 5]))
        3.000 [0.095, 5.905] (estimate)
        >>> print(Estimate.of_share([True] * 30 + [False] * 10))
        0.750 [0.598, 0.858] (estimate)
    """

    value: float
    kind: Kind
    low: float = math.nan
    high: float = math.nan
    proved: bool = False

    @classmethod
    def of_mean(cls, samples: ArrayLike, kind: Kind = Kind.ESTIMATE) -> Estimate:
        """Returns the mean of independent samples, with Student's t interval.

        Samples that are all equal get no interval: they cannot tell a constant from a quantity
        that seldom varies. Samples of just two values, such as success and failure, widen the
        interval to include that of `of_share`.
        """
        values = checks.float_array("samples", samples)
        if values.ndim != 1 or not values.size:
            raise ValueError(f"samples must be a list of numbers, got shape {values.shape}")
        mean = float(values.mean())
        if math.isnan(mean):
            return cls(mean, Kind.UNKNOWN)
        if math.isinf(mean):
            # One infinite sample shows that the expectation is infinite.
            return cls(mean, Kind.EXACT)
        least, most = float(values.min()), float(values.max())
        if has_no_width(least, most):
            return cls(mean, kind)
        quantile = scipy.special.stdtrit(len(values) - 1, 1 - TAIL)
        margin = float(quantile * values.std(ddof=1) / math.sqrt(len(values)))
        low, high = mean - margin, mean + margin
        if ((values == least) | (values == most)).all():
            fraction = cls.of_share(values == most).scaled(most - least)
            low, high = min(low, least + fraction.low), max(high, least + fraction.high)
        return cls(mean, kind, low, high)

    @classmethod
    def of_share(cls, flags: ArrayLike, kind: Kind = Kind.ESTIMATE) -> Estimate:
        """Returns the fraction of true flags, with Wilson's interval.

        Where very few flags are true, or very few false, the end on that side is the exact one.
        """
        hits, count = int(np.count_nonzero(flags)), int(np.size(flags))
        # SciPy's `binomtest` has this interval too, but first computes a slow p-value.
        square = scipy.special.ndtri(TAIL) ** 2
        center = hits + square / 2
        margin = math.sqrt(square * (hits * (count - hits) / count + square / 4))
        low = (center - margin) / (count + square) if hits else 0
        high = (center + margin) / (count + square) if hits < count else 1
        if 0 < hits <= _FEW_FLAGS:
            low = scipy.special.betaincinv(hits, count - hits + 1, TAIL)
        if 0 < count - hits <= _FEW_FLAGS:
            high = scipy.special.betaincinv(hits + 1, count - hits, 1 - TAIL)
        return cls(hits / count, kind, float(low), float(high))

    @property
    def label(self) -> str:
        """The kind as it is printed, which tells an estimated bound from a proved one."""
        is_bound = self.kind in (Kind.LOWER_BOUND, Kind.UPPER_BOUND)
        return f"estimated {self.kind}" if is_bound and not self.proved else self.kind

    def scaled(self, factor: float) -> Estimate:
        """Returns the estimate of the quantity times a positive constant."""
        return replace(
            self, value=factor * self.value, low=factor * self.low, high=factor * self.high
        )

    def cells(self) -> tuple[str, str, str]:
        """Returns the value, the interval and the label as text."""
        size = abs(self.value)
        decimals, notation = (1, "f") if size >= 100 else (2, "e") if 0 < size < 0.001 else (3, "f")
        form = format_apart(self.low, self.high, decimals, notation)
        interval = f"[{self.low:{form}}, {self.high:{form}}]"
        return f"{self.value:{form}}", "-" if math.isnan(self.low) else interval, self.label

    def __str__(self) -> str:
        value, interval, kind = self.cells()
        return f"{value} ({kind})" if interval == "-" else f"{value} {interval} ({kind})"


def least_mean(means: FloatArray, deviations: FloatArray, count: int) -> tuple[int, Estimate]:
    """Returns the index of the least sample mean, and an estimate of the least true mean.

    The interval of the lowest sample mean would sit too low, since it was picked for its
    luck. Each end here is the least of the candidates' own ends. The lower one holds whenever the
    true minimiser's does, so it needs no correction. The upper one needs all of them to hold, so
    it takes Bonferroni's. Neither assumes that the candidates are independent.

    Args:
        means: The sample mean of each candidate.
        deviations: Their sample standard deviations.
        count: The number of samples behind each.
    """
    worst = int(np.argmin(means))
    value = float(means[worst])
    if count < 2 or math.isinf(value) or has_no_width(value, value + deviations[worst]):
        return worst, Estimate.of_mean([value])
    below, above = -scipy.special.stdtrit(count - 1, [TAIL, TAIL / len(means)])
    errors = deviations / math.sqrt(count)
    low, high = (means - below * errors).min(), (means + above * errors).min()
    return worst, Estimate(value, Kind.ESTIMATE, float(low), float(high))


def mean_over_seeds(values: FloatArray, minus: FloatArray | None = None) -> Estimate:
    """Returns the mean of a method's scores, or its difference from another method's.

    Every training seed meets the same episodes, so the luck of those episodes is common to all of
    them, and Student's t over the seeds would leave it out. The interval's half-width therefore
    adds two parts in squares: Student's t over the seeds (Welch's for a difference), and Student's
    t over the episodes, for the variance that the seeds share. A method with one seed has only
    the second part.

    Args:
        values: A score for each training seed (rows) and episode (columns).
        minus: The same for another method on the same episodes, with seeds of its own.
    """
    tables = [values] if minus is None else [values, -minus]
    with np.errstate(invalid="ignore"):
        by_episode = np.sum([table.mean(axis=0) for table in tables], axis=0)
        mean, episodes = float(by_episode.mean()), len(by_episode)
    pooled = [table for table in tables if len(table) > 1]
    if not pooled or not math.isfinite(mean):
        return Estimate.of_mean(by_episode)
    squared_margin = 0.0
    seeds = np.array([len(table) for table in pooled])
    variances = np.array([table.mean(axis=1).var(ddof=1) for table in pooled]) / seeds
    if total := variances.sum():
        freedom = 1 / ((variances / total) ** 2 / (seeds - 1)).sum()
        squared_margin += scipy.special.stdtrit(freedom, TAIL) ** 2 * total
    if episodes > 1:
        shared = by_episode.var(ddof=1)
        for table in pooled:  # What differs between the seeds within an episode is counted above.
            residuals = table - table.mean(axis=0)
            shared -= residuals.var(axis=1, ddof=1).sum() / (len(table) * (len(table) - 1))
        squared_margin += scipy.special.stdtrit(episodes - 1, TAIL) ** 2 * max(shared, 0) / episodes
    margin, size = math.sqrt(squared_margin), max(np.abs(table).max() for table in tables)
    if has_no_width(size, size + margin):
        return Estimate(mean, Kind.ESTIMATE)
    return Estimate(mean, Kind.ESTIMATE, mean - margin, mean + margin)


def qualified(mean: Estimate, kinds: Iterable[Kind], is_meta_pomdp: bool) -> Estimate:
    """Gives a mean the kind that its parts leave it, and no interval on a meta-POMDP."""
    if mean.kind == Kind.ESTIMATE and (others := set(kinds) - {Kind.ESTIMATE, Kind.EXACT}):
        mean = replace(mean, kind=others.pop() if len(others) == 1 else Kind.CENSORED)
    return Estimate(mean.value, mean.kind) if is_meta_pomdp else mean


def has_no_width(low: Any, high: Any) -> Any:
    """Tells whether finite ends, or arrays of them, differ by no more than rounding."""
    return high - low <= _ROUNDING * np.maximum(np.abs(low), np.abs(high))


def format_apart(low: float, high: float, decimals: int, notation: str = "f") -> str:
    """Returns a format with at least `decimals`, and up to three more to tell the ends apart."""
    forms = [f".{decimals + more}{notation}" for more in range(4)]
    return next((form for form in forms if f"{low:{form}}" != f"{high:{form}}"), forms[0])
