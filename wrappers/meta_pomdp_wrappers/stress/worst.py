"""Searches a box of dynamics for those under which a policy earns least."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import scipy

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.documents import Document, Table
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvPool, EnvSource, spaces_of
from meta_pomdp_wrappers.evaluation.estimates import Estimate, Kind
from meta_pomdp_wrappers.evaluation.report import EvaluationReport, Row
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress
from meta_pomdp_wrappers.policies.adapt import as_policy
from meta_pomdp_wrappers.policies.interfaces import PolicyLike
from meta_pomdp_wrappers.stress.changes import Parameters, Ranges
from meta_pomdp_wrappers.stress.records import cell
from meta_pomdp_wrappers.stress.scores import NO_PUSH, Scorer

# With two keys and the fresh episodes, this is a third of a 10 x 10 grid.
POINTS_PER_KEY = 16
MAX_POINTS = 100_000
# DIRECT tries only the centres of cells. With this margin, its second cut has them on the faces.
_MARGIN = 1 / 16


@dataclass(frozen=True, eq=False, repr=False)
class WorstDynamics(EvaluationReport):
    """The result of `worst_dynamics`.

    Attributes:
        factors: The level of each key at the point where the search saw the least mean return.
        estimate: The return there, on fresh episodes. Another point of the box may be worse.
        episodes: The number of episodes that ran in all, the fresh ones included.
        tried: The levels and the mean return of each point of the search, in its order.
        task: The name of the task.
        seed: The seed that repeats the search.
        remarks: Sentences on the task's arguments, and on how the policies were run.
    """

    factors: dict[str, float]
    estimate: Estimate
    episodes: int
    tried: tuple[tuple[dict[str, float], float], ...]
    task: str
    seed: int
    remarks: tuple[str, ...] = ()

    def title(self) -> str:
        spent = f"{len(self.tried)} points and {self.episodes:,} episodes"
        return f"Worst dynamics found on {self.task} in {spent}, seed {self.seed}"

    def _rows(self) -> Iterator[Row]:
        for key, level in self.factors.items():
            yield f"level of {key}", key, Estimate(level, Kind.EXACT)
        yield "return", "return there", self.estimate

    def _document(self) -> Document:
        header = [*self.factors, "return there"]
        row = [*(f"{level:.4g}" for level in self.factors.values()), cell(self.estimate)]
        return Document(self.title(), [Table(header, [row])], self._remarks())

    def _remarks(self) -> tuple[str, ...]:
        caveat = (
            "The return and its 95% interval are from fresh episodes. Other points may be worse."
        )
        return caveat, *self.remarks


def worst_dynamics(
    env: EnvSource,
    policy: PolicyLike,
    ranges: Ranges,
    *,
    episodes: int,
    seed: int | None = None,
    points: int | None = None,
    env_kwargs: EnvKwargs = None,
    progress: Progress | None = None,
    max_steps: int = MAX_STEPS,
) -> WorstDynamics:
    """Searches a box of dynamics for the point at which a policy's mean return is least.

    It tries the corners, and then runs SciPy's DIRECT, with the same start states at every point.
    The least of many noisy means is too low, so the point that it finds is scored again on fresh
    episodes.

    Args:
        env: As in `stress_test`.
        policy: One policy, of any kind that `evaluate` takes.
        ranges: Maps each key to `(low, high)`. A key is one that `stress_test` takes in `dynamics`,
            such as `"mass"` or an argument of the task, or in `disturbances`. Delays, and
            arguments that are annotated as integers, take whole numbers.
        episodes: The number of episodes at each point, and of the fresh ones.
        seed: Makes the result repeat exactly. Without one, the result holds the one drawn.
        points: The most points to try; by default 16 for each key.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        progress: Called with the number of episodes that have just ended, which add up to at most
            `(points + 1) * episodes`.
        max_steps: As in `evaluate`.

    Returns:
        The worst point found, the return there, and the number of episodes that it all took.

    Example:
        >>> worst = worst_dynamics("Pendulum-v1", lambda _: [0], {"g": (1, 9)}, episodes=1, seed=0)
        >>> 1 <= worst.factors["g"] <= 9, worst.episodes
        (True, 17)
    """
    with closing(EnvPool(env, env_kwargs)) as pool:
        scorer, parameters = Scorer(pool, episodes, seed, max_steps), Parameters(pool)
        policy = as_policy(policy, spaces_of(pool.first))
        box = parameters.add_ranges(ranges, lambda *ends: ends)
        points = POINTS_PER_KEY * len(box) if points is None else points
        points = checks.integer("points", points, maximum=MAX_POINTS)
        scorer.measure_units([parameters.change({key: box[key][0] for key in box})])
        casts: list[Any] = [round if parameters.is_whole(key) else float for key in box]
        means: dict[tuple[float, ...], float] = {}
        remarks = dict.fromkeys(parameters.remarks)

        def score(point: tuple[float, ...]) -> Estimate:
            change = parameters.change(dict(zip(box, point, strict=True)))
            result = scorer.score_change(policy, change, progress)
            if result.pushed == 0:
                remarks[NO_PUSH] = None
            if math.isnan(result.scores[0].mean.value):
                raise ValueError(f"the return is NaN where {list(box)} are {point}")
            return result.scores[0].mean

        def mean_return(place: Sequence[float]) -> float:
            along = zip(np.clip(place, 0, 1).round(12), box.values(), casts, strict=True)
            point = tuple(cast((1 - x) * low + x * high) for x, (low, high), cast in along)
            if point not in means:
                if len(means) == points:
                    raise _BudgetSpentError
                means[point] = score(point).value
            return means[point]

        with suppress(_BudgetSpentError):
            _minimize(mean_return, len(box), points)
        worst, seed = min(means, key=means.__getitem__), scorer.seed
        scorer.seed = int(np.random.SeedSequence(seed, spawn_key=(2,)).generate_state(1)[0])
        return WorstDynamics(
            factors=dict(zip(box, worst, strict=True)),
            estimate=score(worst),
            episodes=(len(means) + 1) * scorer.episodes,
            tried=tuple((dict(zip(box, at, strict=True)), mean) for at, mean in means.items()),
            task=pool.task_name,
            seed=seed,
            remarks=tuple(remarks),
        )


class _BudgetSpentError(Exception):
    """DIRECT's own limit is only checked after a round of calls."""


def _minimize(function: Callable[[Sequence[float]], float], dimensions: int, points: int) -> None:
    """Calls `function` in and around the unit cube, in search of its minimum."""
    # A return that falls steadily along each key is least in a corner.
    if 2**dimensions <= points / 2:
        for corner in product((0.0, 1.0), repeat=dimensions):
            function(corner)
    scipy.optimize.direct(function, [(-_MARGIN, 1 + _MARGIN)] * dimensions, maxfun=10 * points)
