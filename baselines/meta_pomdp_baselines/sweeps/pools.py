"""The two places where jobs run: this machine and a Dask cluster."""

from __future__ import annotations

import logging
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from meta_pomdp_baselines.extras import require
from meta_pomdp_baselines.sweeps.jobs import Job, Outcome
from meta_pomdp_baselines.sweeps.process import Flag, run_job


@dataclass(frozen=True)
class Pool:
    """Starts jobs in the order of submission. Setting `stop` ends them all at a checkpoint."""

    submit: Callable[[Job], Future[Outcome]]
    stop: Flag


@contextmanager
def local_pool(out: Path, workers: int | None) -> Iterator[Pool]:
    """Runs `workers` jobs at a time, by default one for each core that we may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    out.mkdir(parents=True, exist_ok=True)
    stop = threading.Event()
    with ThreadPoolExecutor(workers or cores) as threads:
        try:
            yield Pool(lambda job: threads.submit(run_job, job, out, stop), stop)
        finally:
            stop.set()


@contextmanager
def cluster_pool(out: Path, scheduler: str) -> Iterator[Pool]:
    """Runs a job on each thread of each worker. Dask resubmits those of a worker that dies."""
    require("cluster")
    from distributed import Client, Event

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for workers to join %s.", scheduler)
        out.mkdir(parents=True, exist_ok=True)
        stop, executor = Event(client=client), client.get_executor(pure=False)
        with NamedTemporaryFile(dir=out, prefix=".sweep-") as marker:
            try:
                yield Pool(
                    lambda job: executor.submit(_run_on_worker, job, Path(marker.name), stop), stop
                )
            finally:
                if client.status == "running":
                    stop.set()


def _run_on_worker(job: Job, marker: Path, stop: Flag) -> Outcome:
    from distributed import Reschedule

    if not marker.exists():
        reason = f"the worker on {platform.node()} does not share the folder {marker.parent}"
        return Outcome(job, "failed", reason)
    outcome = run_job(job, marker.parent, stop)
    if outcome.status == "stopped" and not stop.is_set():
        raise Reschedule  # A batch system is taking this worker's node away.
    return outcome
