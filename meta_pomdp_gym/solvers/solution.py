"""What a solver returns."""

from dataclasses import dataclass, field

from meta_pomdp_wrappers.checks import FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A policy, the objective that it attains, and how far that can be from the optimum.

    Attributes:
        policy: Action probabilities, `(horizon, S, A)`.
        value: The policy's objective, from the start distribution.
        gap: A proved bound on the relative distance from `value` to the optimum. It is 0 for an
            exact method.
    """

    policy: FloatArray = field(repr=False)
    value: float
    gap: float = 0.0
