"""How many attempts a policy needs on a meta-POMDP."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from meta_pomdp_wrappers import checks
from meta_pomdp_wrappers.checks import BoolArray, IntArray
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import Report
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress, rollouts
from meta_pomdp_wrappers.making import EnvSource


@dataclass(frozen=True, eq=False)
class RegretReport(Report):
    """The result of `evaluate_regret`.

    Attributes:
        attempts: The attempts that ended in each episode, the successful one included.
        censored: Whether each episode was cut off before it succeeded.
        seed: The seed of the evaluation.
        optimum: The least regret of any memoryless policy, where it has been looked up.
    """

    attempts: IntArray
    censored: BoolArray
    seed: int | None
    optimum: Estimate | None = None

    @property
    def regret(self) -> Estimate:
        """The mean number of attempts, which is a lower bound if any episode was censored."""
        kind = Kind.LOWER_BOUND if self.censored.any() else Kind.ESTIMATE
        return Estimate.of_mean(self.attempts, kind)

    @property
    def censored_share(self) -> Estimate:
        """The share of episodes that were cut off."""
        return Estimate.of_share(self.censored)

    def success_within(self, k: int) -> Estimate:
        """Returns the share of episodes that succeeded in at most `k` attempts."""
        k = checks.integer("k", k)
        cut_off_sooner = (self.attempts[self.censored] < k).any()
        kind = Kind.LOWER_BOUND if cut_off_sooner else Kind.ESTIMATE
        return Estimate.of_share(~self.censored & (self.attempts <= k), kind)

    def title(self) -> str:
        return f"Regret over {len(self.attempts):,} episodes"

    def summary(self) -> dict[str, Estimate]:
        within = {f"success within {k}": self.success_within(k) for k in (1, 3, 10, 100)}
        rows = {"attempts": self.regret}
        if self.optimum:
            rows["optimum"] = self.optimum
            rows["attempts / optimum"] = self.regret.scaled(1 / self.optimum.value)
        return {**rows, "censored share": self.censored_share, **within}


def evaluate_regret(
    env: EnvSource,
    policy: Any,
    *,
    episodes: int,
    seed: int | None = None,
    max_steps: int = MAX_STEPS,
    progress: Progress | None = None,
) -> RegretReport:
    """Counts the attempts that a policy needs to hit the hidden target.

    `env` is a meta-POMDP. The arguments are otherwise those of `evaluate`.
    """
    with rollouts(
        env, policy, episodes=episodes, seed=seed, max_steps=max_steps, progress=progress
    ) as run:
        attempts = np.zeros(run.count, dtype=np.int64)
        censored = np.zeros(run.count, dtype=np.bool_)
        for steps in run:
            outcome = steps.outcome
            if not np.count_nonzero(outcome.done):
                continue
            counts, successes = outcome.column("attempts"), outcome.column("is_success")
            if counts is None or successes is None:
                raise ValueError(
                    "env must be a meta-POMDP, whose info has 'attempts' and 'is_success'; "
                    "leave MaxEnt out of one of our ids, or wrap another task in MetaPOMDP"
                )
            attempts[steps.episodes] = counts
            censored[steps.episodes] = np.logical_not(successes)
    return RegretReport(attempts, censored, seed)
