"""Time and peak memory of everything public, at a usual size and at ten times that."""

import statistics
from collections.abc import Iterator
from contextlib import chdir
from tempfile import TemporaryDirectory

from benchmarks.harness import duration
from benchmarks.scale import environments, scores, solvers, training
from benchmarks.scale.case import Case, cost
from benchmarks.scale.commands import commands, python_cost

HEADER = "| what | usual size | time | peak | at 10x: time | peak | growth |\n" + "| --- " * 7 + "|"
GROWTH = 10
_STARTS = 5


def cases() -> list[Case]:
    """Returns the cases that run in this process."""
    return [case for part in (solvers, environments, scores, training) for case in part.cases()]


def run() -> Iterator[str]:
    """Yields a row for each case and each command, and then the times to start."""
    with TemporaryDirectory() as folder, chdir(folder):
        yield from map(case_row, cases())
        for command in commands():
            costs = [
                python_cost("-m", "meta_pomdp_baselines", *command.arguments(size).split())
                for size in dict.fromkeys((command.size, GROWTH * command.size))
            ]
            yield _row(command.what, command.size, command.unit, costs)
        yield from _starts()


def case_row(case: Case) -> str:
    """Measures one case."""
    job = case.prepare(case.size)
    job()  # Whatever it imports is no part of its cost.
    costs = [cost(job), cost(case.prepare(GROWTH * case.size))]
    return _row(case.what, case.size, case.unit, costs)


def _starts() -> Iterator[str]:
    starts = {
        "`meta-pomdp --help`": ("-m", "meta_pomdp_baselines", "--help"),
        "`import gymnasium`": ("-c", "import gymnasium"),
        "`import meta_pomdp_gym`, Gymnasium included": ("-c", "import meta_pomdp_gym"),
    }
    turns = [[python_cost(*arguments) for arguments in starts.values()] for _ in range(_STARTS)]
    for what, costs in zip(starts, zip(*turns, strict=True), strict=True):
        seconds, peaks = zip(*costs, strict=True)
        yield _row(what, 0, "", [(statistics.median(seconds), max(peaks))])


def _row(what: str, size: int, unit: str, costs: list[tuple[float, int]]) -> str:
    cells = [what, f"{size:,} {unit}" if size else "-"]
    for seconds, peak in costs:
        cells += [duration(seconds), f"{peak / 1e6:.{1 if peak < 1e7 else 0}f} MB"]
    cells += [f"{costs[1][0] / costs[0][0]:.1f}x"] if size else ["-"] * 3
    return f"| {' | '.join(cells)} |"
