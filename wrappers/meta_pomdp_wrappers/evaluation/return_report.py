"""The result of `evaluate`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.checks import BoolArray, FloatArray, IntArray
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import Report


@dataclass(frozen=True, eq=False)
class ReturnReport(Report):
    """A policy's return, and what an adversary can leave of it. Arrays have one entry an episode.

    Attributes:
        returns: The task's own return, from `info["nominal_reward"]` where there is one.
        paid_returns: What the env paid, any adversary's term included.
        entropies: `-log policy(a|s)`, summed. It is `-inf` for deterministic or clipped continuous
            actions, and NaN for a plain function that acts at random.
        lengths: The number of steps.
        worst_case: `returns + temperature * entropies`, the score against `q = policy`.
        censored: Whether a meta-POMDP's episode was cut off before it succeeded.
        min_width_bonuses: For each width, `-log q(a|s)` summed, where `q` is the best Gaussian
            that is at least as wide. It is empty unless the actions are continuous.
        uniform_bonus: `-log q` for the uniform `q`, or NaN where there is none.
        temperature: The weight of the adversary's term.
        seed: The seed of the evaluation.
        entropy_kind: Whether the means of `entropies` and `worst_case` are estimates or, for a
            gSDE model that holds its noise, upper bounds.
        notes: Sentences on which policy the numbers belong to, and on what looks wrong.
        is_meta_pomdp: Whether the episodes were searches. Their means then have no interval, since
            a target that none of them drew can hold much of the true mean.
    """

    returns: FloatArray
    paid_returns: FloatArray
    entropies: FloatArray
    lengths: IntArray
    censored: BoolArray
    min_width_bonuses: dict[float, FloatArray]
    uniform_bonus: float
    temperature: float
    seed: int | None
    entropy_kind: Kind = Kind.ESTIMATE
    notes: tuple[str, ...] = ()
    is_meta_pomdp: bool = False
    worst_case: FloatArray = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "worst_case", self.score(self.entropies))

    def at_temperature(self, temperature: float) -> ReturnReport:
        """Returns the report on the same rollouts at another temperature."""
        return replace(self, temperature=checks.non_negative("temperature", temperature))

    def score(self, bonuses: FloatArray) -> FloatArray:
        """Returns `returns + temperature * bonuses`, in which `0 * inf` is 0."""
        return self.returns + (self.temperature * bonuses if self.temperature else 0)

    def min_width_score(self, width: float) -> FloatArray:
        """Returns the score against the best Gaussian adversary of at least this width.

        Its mean is an upper bound on the worst case, and is finite for every policy.
        """
        if checks.number("width", width) not in self.min_width_bonuses:
            raise ValueError(
                f"width must be one of those recorded, {list(self.min_width_bonuses)}, got "
                f"{width}; evaluate records its `widths` for a memoryless policy on Box actions"
            )
        return self.score(self.min_width_bonuses[width])

    def title(self) -> str:
        return f"Return over {len(self.returns):,} episodes, at temperature {self.temperature:g}"

    def summary(self) -> dict[str, Estimate]:
        rows = {"return": self.mean_of(self.returns, Kind.ESTIMATE, Kind.UPPER_BOUND)}
        if not np.array_equal(self.paid_returns, self.returns, equal_nan=True):
            rows["paid return"] = self.mean_of(self.paid_returns, Kind.ESTIMATE)
        rows["entropy"] = self.mean_of(self.entropies, self.entropy_kind)
        rows["length"] = self.mean_of(self.lengths, Kind.ESTIMATE, Kind.LOWER_BOUND)
        rows["worst case"] = self.mean_of(self.worst_case, self.entropy_kind)
        for width in self.min_width_bonuses:
            score = self.min_width_score(width)
            rows[f"against width {width:g}"] = self.mean_of(score, Kind.UPPER_BOUND)
        if not np.isfinite(self.worst_case).all() and not self.min_width_bonuses:
            score = self.score(self.uniform_bonus * self.lengths.astype(np.float64))
            rows["against uniform q"] = self.mean_of(score, Kind.UPPER_BOUND)
        return rows

    def __str__(self) -> str:
        lines = [super().__str__(), *self.notes]
        if self.is_meta_pomdp:
            lines.append(
                "On a meta-POMDP these means have no interval, since they can miss a rare target. "
                "evaluate_regret allows for such targets."
            )
        if "paid return" in self.summary():
            lines.append("The paid return is at the env's own temperature, which may be another.")
        return "\n".join(lines)

    def mean_of(
        self, values: FloatArray | IntArray, kind: Kind, if_censored: Kind = Kind.CENSORED
    ) -> Estimate:
        """Returns the mean of one value per episode, with the interval that they allow."""
        mean = Estimate.of_mean(values, if_censored if self.censored.any() else kind)
        return Estimate(mean.value, mean.kind) if self.is_meta_pomdp else mean
