"""Times our code and a peer in turns, so that both meet the same machine."""

import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """Seconds for one unit of work, ours and a peer's, and the speed-up aimed for."""

    what: str
    ours: float
    peer_name: str
    peer: float
    goal: float | None = None

    def __str__(self) -> str:
        speedup = self.peer / self.ours
        verdict = "-"
        if self.goal is not None:
            verdict = f"{self.goal:g}x, {'met' if speedup >= self.goal else 'missed'}"
        cells = self.what, duration(self.ours), self.peer_name, duration(self.peer)
        return f"| {' | '.join(cells)} | {speedup:.2f}x | {verdict} |"


@dataclass(frozen=True)
class Measurement:
    """A figure that has no peer, such as peak memory."""

    what: str
    value: str
    goal: str = "-"

    def __str__(self) -> str:
        return f"| {self.what} | {self.value} | - | - | - | {self.goal} |"


HEADER = "| what | ours | peer | peer's time | speed-up | goal |\n" + "| --- " * 6 + "|"


def median_seconds(
    *jobs: Callable[[], object],
    rounds: int = 5,
    warm_up: bool = True,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Returns each job's median time over `rounds` turns, which is wall time by default."""
    if warm_up:
        for job in jobs:
            job()
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, seconds in zip(jobs, times, strict=True):
            start = clock()
            job()
            seconds.append(clock() - start)
    return [statistics.median(seconds) for seconds in times]


def traced_peak(job: Callable[[], object]) -> int:
    """Returns the most bytes that Python and NumPy held for one run of `job`."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds: float) -> str:
    """Returns a time with three digits, in the unit that suits it."""
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"
