"""One job of the scale benchmark, and how it is measured."""

import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.harness import traced_peak

Job = Callable[[], object]
_ENOUGH_SECONDS = 0.15


@dataclass(frozen=True)
class Case:
    """A job whose work is in proportion to its size.

    Attributes:
        what: Names what is called, each in backticks.
        size: The usual size.
        unit: What the size counts.
        prepare: Builds the inputs of a size, untimed, and returns the job.
    """

    what: str
    size: int
    unit: str
    prepare: Callable[[int], Job]


def cost(job: Job) -> tuple[float, int]:
    """Returns the job's median seconds, and the most bytes that it held in Python and NumPy."""
    peak, seconds = traced_peak(job), []  # That first run also warms the caches.
    while sum(seconds) < _ENOUGH_SECONDS:
        seconds.append(timeit.timeit(job, number=1))
    return statistics.median(seconds), peak
