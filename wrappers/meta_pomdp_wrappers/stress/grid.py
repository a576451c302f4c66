"""The return on a grid over two parameters of the dynamics, and its heat map."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.checks import FloatArray
from meta_pomdp_wrappers._utils.documents import Document, Table
from meta_pomdp_wrappers._utils.workers import count_workers
from meta_pomdp_wrappers.disturbances.base import NoEffectError
from meta_pomdp_wrappers.evaluation.environments import EnvKwargs, EnvPool, EnvSource, spaces_of
from meta_pomdp_wrappers.evaluation.estimates import (
    Estimate,
    Kind,
    least_mean,
    mean_over_seeds,
    qualified,
)
from meta_pomdp_wrappers.evaluation.report import EvaluationReport, Row, columns_of, frame_of
from meta_pomdp_wrappers.evaluation.rollouts import MAX_STEPS, Progress
from meta_pomdp_wrappers.stress.changes import Parameters, Ranges
from meta_pomdp_wrappers.stress.methods import Policies, as_methods
from meta_pomdp_wrappers.stress.records import Axis, cell
from meta_pomdp_wrappers.stress.scores import NO_PUSH, Run, Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

POINTS = 10
MAX_POINTS = 100


@dataclass(frozen=True, eq=False, repr=False)
class GridReport(EvaluationReport):
    """The result of `dynamics_grid`. It prints as a table, and plots as a heat map.

    Attributes:
        task: The name of the task.
        levels: The levels of the two keys.
        axes: What those levels mean.
        returns: For each policy or method, an array indexed by the first key's level, the second
            key's level, the training seed and the episode.
        censored: The names for which some episode of a meta-POMDP was cut off.
        seed: The seed that repeats the test.
        remarks: Sentences on the task's arguments, and on how the policies were run.
        is_meta_pomdp: Whether the task is a meta-POMDP, on which means have no interval.
    """

    task: str
    levels: dict[str, list[float]]
    axes: dict[str, Axis]
    returns: dict[str, FloatArray]
    censored: tuple[str, ...]
    seed: int
    remarks: tuple[str, ...] = ()
    is_meta_pomdp: bool = False

    def means(self, policy: str = "policy") -> FloatArray:
        """Returns the mean return in each cell, with a row for each level of the first key."""
        name = checks.one_of("policy", policy, list(self.returns))
        return self.returns[name].mean(axis=(2, 3))

    def to_frame(self) -> DataFrame:
        """Returns a row for each policy and cell: the two levels, and the mean return there."""
        return frame_of(
            {"policy": name}
            | {f"level of {key}": level for key, level in zip(self.levels, point, strict=True)}
            | columns_of(self._qualified(name, mean_over_seeds(returns)))
            for name in self.returns
            for point, returns in zip(self._points(), self._cells(name), strict=True)
        )

    def figure(self) -> Figure:
        """Returns a heat map for each policy, in a figure that is not registered with pyplot."""
        from meta_pomdp_wrappers.stress.picture import draw_heat_maps

        means = {self._heading(name): self.means(name) for name in self.returns}
        return draw_heat_maps(means, self.levels, self.axes, self.title())

    def plot(self, path: str | PathLike[str]) -> None:
        """Writes `figure`, in the format that the path's suffix names."""
        self.figure().savefig(path, dpi=130)

    def title(self) -> str:
        keys, (*_, episodes) = " and ".join(self.levels), next(iter(self.returns.values())).shape
        size = f"{episodes:,} episode{'s' * (episodes > 1)} per cell and policy"
        return f"Return on {self.task} by {keys}: {size}, seed {self.seed}"

    def _rows(self) -> Iterator[Row]:
        for name, returns in self.returns.items():
            average = self._qualified(name, mean_over_seeds(returns.mean(axis=(0, 1))))
            yield f"{name}: average", f"{name}: average", average
            yield f"{name}: worst cell", f"{name}: worst cell", self._worst(name)[1]

    def _document(self) -> Document:
        summary, (first, second) = self.summary(), self.levels
        rows = [
            [
                self._heading(name),
                *(cell(summary[f"{name}: {what}"]) for what in ("average", "worst cell")),
                *(f"{level:.4g}" for level in self._worst(name)[0]),
            ]
            for name in self.returns
        ]
        table = Table(["", "average", "worst cell", f"at {first}", f"at {second}"], rows)
        return Document(self.title(), [table], list(self._remarks()))

    def _remarks(self) -> tuple[str, ...]:
        return (
            "Each number is an estimate with its 95% interval. The least of many noisy means tends "
            "to be too low, and the worst cell's interval allows for that.",
            *self.remarks,
        )

    def _worst(self, name: str) -> tuple[tuple[float, ...], Estimate]:
        cells = self._cells(name)
        # The independent samples are the training seeds if there are several, else the episodes.
        samples = cells.mean(axis=2) if cells.shape[1] > 1 else cells[:, 0]
        count = samples.shape[1]
        spreads = samples.std(axis=1, ddof=min(1, count - 1))
        index, least = least_mean(samples.mean(axis=1), spreads, count)
        own = mean_over_seeds(cells[index])  # It also covers the episodes that the seeds share.
        low, high = np.fmin(least.low, own.low), np.fmax(least.high, own.high)
        widened = Estimate(least.value, least.kind, float(low), float(high))
        return self._points()[index], self._qualified(name, widened)

    def _qualified(self, name: str, mean: Estimate) -> Estimate:
        return qualified(mean, [Kind.UPPER_BOUND] * (name in self.censored), self.is_meta_pomdp)

    def _heading(self, name: str) -> str:
        seeds = self.returns[name].shape[2]
        return name + f" ({seeds} seeds)" * (seeds > 1) + ", upper bound" * (name in self.censored)

    def _points(self) -> list[tuple[float, ...]]:
        return list(product(*self.levels.values()))

    def _cells(self, name: str) -> FloatArray:
        return self.returns[name].reshape(-1, *self.returns[name].shape[2:])


def dynamics_grid(
    env: EnvSource,
    policies: Policies,
    ranges: Ranges,
    *,
    episodes: int,
    seed: int | None = None,
    points: int = POINTS,
    env_kwargs: EnvKwargs = None,
    workers: int | None = 1,
    progress: Progress | None = None,
    max_steps: int = MAX_STEPS,
) -> GridReport:
    """Measures the return of policies on an even grid over two parameters of the dynamics.

    Args:
        env: As in `stress_test`.
        policies: As in `stress_test`. A list of training seeds is pooled.
        ranges: Maps each of two keys to `(low, high)`, as in `worst_dynamics`.
        episodes: The number of episodes of each policy in each cell. All have the same starts.
        seed: Makes the result repeat exactly. Without one, the report holds the one drawn.
        points: The number of levels of each key, both ends included. A key that takes whole
            numbers gets the nearest ones, once each.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        workers: As in `stress_test`.
        progress: Called with the number of episodes that have just ended.
        max_steps: As in `evaluate`.

    Returns:
        A report with the average and the worst cell, which plots as a heat map.

    Example:
        >>> ranges = {"g": (5, 15), "action_noise": (0, 0.5)}
        >>> grid = dynamics_grid("Pendulum-v1", lambda _: [0.0], ranges, episodes=1, points=3)
        >>> grid.levels["g"], grid.means().shape
        ([5.0, 10.0, 15.0], (3, 3))
    """
    points = checks.integer("points", points, minimum=2, maximum=MAX_POINTS)
    workers = count_workers(workers)
    with closing(EnvPool(env, env_kwargs)) as pool:
        scorer, parameters = Scorer(pool, episodes, seed, max_steps), Parameters(pool)
        methods = as_methods(policies, spaces_of(pool.first))
        levels = parameters.add_ranges(ranges, lambda a, b: np.linspace(a, b, points).tolist())
        if len(levels) != 2:
            raise ValueError(f"a grid takes two keys in ranges, got {', '.join(levels)}")
        cells = [dict(zip(levels, point, strict=True)) for point in product(*levels.values())]
        runs = {
            (name, index, place): Run(policy, parameters.change(point))
            for name, seeds in methods.items()
            for index, point in enumerate(cells)
            for place, policy in enumerate(seeds)
        }
        checks.check_entries("the grid's table of returns", len(runs) * scorer.episodes)
        returns = {name: np.empty((len(cells), len(methods[name]), episodes)) for name in methods}
        censored, is_meta_pomdp, remarks = set(), False, dict.fromkeys(parameters.remarks)
        for (name, *where), result in scorer.score_all(runs, workers, progress):
            if result.no_effect:
                raise NoEffectError(result.no_effect)
            returns[name][*where] = result.scores[0].values
            is_meta_pomdp |= result.is_meta_pomdp
            if result.scores[0].mean.kind == Kind.UPPER_BOUND:
                censored.add(name)
            if result.pushed == 0:
                remarks[f"{name}: {NO_PUSH}"] = None
        shape = [len(along) for along in levels.values()]
        return GridReport(
            task=pool.task_name,
            levels=levels,
            axes=parameters.axes,
            returns={k: v.reshape(*shape, *v.shape[1:]) for k, v in returns.items()},
            censored=tuple(sorted(censored)),
            seed=scorer.seed,
            remarks=tuple(remarks),
            is_meta_pomdp=is_meta_pomdp,
        )
