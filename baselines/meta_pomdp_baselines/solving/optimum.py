"""Says how closely a meta-POMDP's optimum is known."""

from decimal import ROUND_CEILING, Context
from typing import Any

import gymnasium as gym

from meta_pomdp_wrappers import Estimate, Kind

_ROUNDING = 1e-12


def optimum_gap(env: gym.Env[Any, Any]) -> float:
    """Returns the proved relative gap of an optimum that a search found, and 0 for any other."""
    return env.get_wrapper_attr("solution").gap if env.has_wrapper_attr("solution") else 0.0


def certified_optimum(env: gym.Env[Any, Any]) -> Estimate:
    """Returns the optimum. After a search it is an upper bound, and its interval is proved."""
    value, gap = env.get_wrapper_attr("optimum"), optimum_gap(env)
    if gap > _ROUNDING:
        return Estimate(value, Kind.UPPER_BOUND, value / (1 + gap), value, proved=True)
    return Estimate(value, Kind.EXACT)


def describe_gap(gap: float) -> str:
    """Says how far an optimum with this proved relative gap can be trusted."""
    if gap <= _ROUNDING:
        return "exact"
    # Rounded up, so as to claim no more than was proved.
    percent = Context(prec=2, rounding=ROUND_CEILING).create_decimal(100 * gap)
    return f"proved to within {percent:g}%"
