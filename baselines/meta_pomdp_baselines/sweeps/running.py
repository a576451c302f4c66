"""Runs a sweep's jobs and gathers what became of each."""

import logging
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing
from os import PathLike
from pathlib import Path
from queue import Empty, SimpleQueue

from tqdm import tqdm

from meta_pomdp_baselines.extras import require
from meta_pomdp_baselines.runs.training import is_done
from meta_pomdp_baselines.signals import deferred_signals
from meta_pomdp_baselines.sweeps.jobs import Job, Outcome
from meta_pomdp_baselines.sweeps.pools import Pool, cluster_pool, local_pool
from meta_pomdp_wrappers import checks


def sweep(
    jobs: Iterable[Job],
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> list[Outcome]:
    """Trains each job in the folder `out / job.name`, and returns the outcomes in order.

    Finished runs are skipped and broken ones resumed. A run that fails stops no other. SIGTERM
    and Ctrl-C take effect once every run under way has taken a checkpoint.

    Args:
        jobs: From `plan_sweep` or `read_sweep`.
        out: Gets a folder for each run, and `logs`.
        workers: Runs at a time on this machine; by default one a core.
        scheduler: The address of a Dask scheduler whose workers see `out` at the same path.
        progress: Show a progress bar, and a line as each run ends.
        on_outcome: Called in this thread as each job ends, skipped ones included.
    """
    jobs = [checks.instance("each of jobs", job, Job) for job in checks.listed("jobs", jobs)]
    out, progress = checks.path("out", out).absolute(), checks.flag("progress", progress)
    if on_outcome is not None:
        checks.function("on_outcome", on_outcome)
    if workers is not None:
        workers = checks.integer("workers", workers)
        if scheduler is not None:
            raise ValueError("workers is for this machine; a cluster's size is set where it starts")
    for name, times in Counter(job.name for job in jobs).items():
        if times > 1:
            raise ValueError(f"{times} jobs would share the folder {name}; sweep them apart")
    outcomes = {}
    with (
        tqdm(total=len(jobs), unit="run", disable=None if progress else True) as bar,
        closing(_outcomes(jobs, out, workers, scheduler)) as ended,
    ):
        for outcome in ended:
            outcomes[outcome.job.name] = outcome
            bar.update()
            if progress and outcome.status in ("trained", "failed"):
                bar.write(str(outcome), file=sys.stderr)
            if on_outcome:
                on_outcome(outcome)
    return [outcomes[job.name] for job in jobs]


def _outcomes(
    jobs: list[Job], out: Path, workers: int | None, scheduler: str | None
) -> Generator[Outcome, None, None]:
    to_train = []
    for job in jobs:
        try:
            if is_done(job.settings, out / job.name, job.steps):
                yield Outcome(job, "skipped")
            else:
                to_train.append(job)
        except (ValueError, OSError) as error:
            yield Outcome(job, "failed", str(error))
    if not to_train:
        return
    if scheduler is None:
        require("baselines")
    place = local_pool(out, workers) if scheduler is None else cluster_pool(out, scheduler)
    with deferred_signals() as signals, place as pool:
        yield from _train(pool, to_train, signals)


def _train(pool: Pool, jobs: list[Job], signals: list[int]) -> Iterator[Outcome]:
    ended: SimpleQueue[Future[Outcome]] = SimpleQueue()
    pending = {pool.submit(job): job for job in jobs}
    for future in pending:
        future.add_done_callback(ended.put)
    is_stopping = False
    while pending:
        if signals and not is_stopping:
            is_stopping = True
            pool.stop.set()
            logging.getLogger(__name__).warning("Saving the runs. The same command resumes them.")
        try:
            future = ended.get(timeout=0.2)
        except Empty:
            continue
        job = pending.pop(future)
        try:
            outcome = future.result()
        except CancelledError:
            outcome = Outcome(job, "failed", "the Dask scheduler was lost, or cancelled the job")
        except Exception as error:  # such as Dask giving up on a job whose workers keep dying
            outcome = Outcome(job, "failed", f"{type(error).__name__}: {error}")
        yield outcome
