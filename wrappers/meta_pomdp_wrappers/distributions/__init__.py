"""Distributions over a batch of actions, in float64."""

from meta_pomdp_wrappers.distributions.base import Deterministic, Distribution, Moments
from meta_pomdp_wrappers.distributions.categorical import Categorical, ProbabilityTable
from meta_pomdp_wrappers.distributions.gaussian import (
    ClippedGaussian,
    TanhGaussian,
    TruncatedGaussian,
)
from meta_pomdp_wrappers.distributions.state_dependent import StateDependentNoise

__all__ = [
    "Categorical",
    "ClippedGaussian",
    "Deterministic",
    "Distribution",
    "Moments",
    "ProbabilityTable",
    "StateDependentNoise",
    "TanhGaussian",
    "TruncatedGaussian",
]
