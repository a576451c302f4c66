"""Pools the scores of a method's training seeds, and compares methods."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind, mean_over_seeds, qualified
from meta_pomdp_wrappers.stress.scores import RunScores, Score

_WORST_FRACTION = 10


def pooled(scores: Sequence[Score], is_meta_pomdp: bool) -> tuple[Estimate, FloatArray | None]:
    """Returns the mean of one score over seeds, and any values that it has by seed and episode."""
    means = [score.mean for score in scores]
    values = None if scores[0].values is None else np.array([score.values for score in scores])
    if len(scores) == 1:
        return means[0], values
    mean = _without_episodes(means) if values is None else mean_over_seeds(values)
    return qualified(mean, (each.kind for each in means), is_meta_pomdp), values


def worst_tenth(returns: FloatArray, mean: Estimate) -> Estimate:
    """Returns the mean of the lowest tenth of all returns, rounded up to whole episodes."""
    lowest = np.sort(returns, axis=None)[: math.ceil(returns.size / _WORST_FRACTION)]
    return Estimate(math.nan if mean.kind == Kind.UNKNOWN else float(lowest.mean()), mean.kind)


def difference(
    values: FloatArray, minus: FloatArray, kinds: Iterable[Kind], is_meta_pomdp: bool
) -> Estimate:
    """Returns the difference of two methods' scores on the same episodes."""
    # On a meta-POMDP, any kind but these means that episodes were cut off.
    is_censored = is_meta_pomdp and set(kinds) - {Kind.ESTIMATE, Kind.EXACT}
    mean = mean_over_seeds(values, minus)
    return qualified(mean, [Kind.CENSORED] if is_censored else [], is_meta_pomdp)


def met_the_same_pushes(at_start: Mapping[str, float], *methods: str) -> bool:
    """Takes the fraction of each method's seeds that were pushed in their first step."""
    return {at_start.get(method, 0) for method in methods} in ({0}, {1})


def push_note(runs: Sequence[RunScores], episodes: int) -> str:
    """Says how many episodes met a push, unless all did in the usual way."""
    if at_start := sum(run.pushed_at_start for run in runs):
        whose = f" of {at_start} of the {len(runs)} seeds" * (at_start < len(runs))
        return f"no episode{whose} lasted until a push, so each got one in its first step"
    pushed, total = sum(run.pushed or 0 for run in runs), episodes * len(runs)
    return f"{pushed} of {total} episodes met a push" if 0 < pushed < total else ""


def _without_episodes(means: Sequence[Estimate]) -> Estimate:
    """Counts each seed's whole margin as shared, since it cannot be split."""
    over_seeds = Estimate.of_mean([mean.value for mean in means])
    if not math.isfinite(over_seeds.value):
        return over_seeds
    margins = np.nan_to_num([(e.value - e.low, e.high - e.value) for e in (over_seeds, *means)])
    below, above = np.hypot(margins[0], margins[1:].mean(axis=0)).tolist()
    if not below + above:
        return over_seeds
    return replace(over_seeds, low=over_seeds.value - below, high=over_seeds.value + above)
