"""A confidence interval for the least of several means."""

from __future__ import annotations

import math

import numpy as np
import scipy

from meta_pomdp_wrappers.checks import FloatArray
from meta_pomdp_wrappers.evaluation.estimates import TAIL, Estimate, Kind, has_no_width


def least_mean(means: FloatArray, deviations: FloatArray, count: int) -> tuple[int, Estimate]:
    """Returns the index of the least sample mean, and an estimate of the least true mean.

    The interval of whichever mean came out lowest would sit too low, since it was picked for its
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
