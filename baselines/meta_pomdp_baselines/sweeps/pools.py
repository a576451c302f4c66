"""The two places where jobs run: this machine and a Dask cluster."""

from __future__ import annotations

import logging
import platform
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from meta_pomdp_baselines._extras import require
from meta_pomdp_baselines.sweeps.plan import Job
from meta_pomdp_baselines.sweeps.process import STOP_SECONDS, Outcome, run_job
from meta_pomdp_wrappers._utils.workers import count_workers

_ANSWER_SECONDS = 3


@dataclass(frozen=True)
class Pool:
    """Starts jobs in the order of submission.

    Attributes:
        submit: Queues a job.
        stop: Ends the runs under way at a checkpoint, and waits for those alone. No other starts.
    """

    submit: Callable[[Job], Future[Outcome]]
    stop: Callable[[], None]


@contextmanager
def local_pool(out: Path, workers: int | None) -> Iterator[Pool]:
    """Runs `workers` jobs at a time, by default one for each core that we may use."""
    out.mkdir(parents=True, exist_ok=True)
    flag, threads = threading.Event(), ThreadPoolExecutor(workers or count_workers(None))

    def stop() -> None:
        flag.set()
        threads.shutdown()

    try:
        yield Pool(lambda job: threads.submit(run_job, job, out, flag), stop)
    finally:
        stop()


@contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """Yields a Dask client of the scheduler at this address."""
    require("cluster")
    from distributed import Client

    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    try:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for workers to join %s.", scheduler)
        yield client
    finally:
        with suppress(TimeoutError):
            client.close(timeout=_ANSWER_SECONDS)


@contextmanager
def cluster_pool(out: Path, scheduler: str) -> Iterator[Pool]:
    """Runs a job on each thread of each worker. Dask resubmits those of a worker that dies."""
    with connected(scheduler) as client, ExitStack() as cleanup:
        from distributed import Event

        out.mkdir(parents=True, exist_ok=True)
        temporary = TemporaryDirectory(dir=out, prefix=".sweep-", ignore_cleanup_errors=True)
        marker = Path(cleanup.enter_context(temporary))
        flag, executor = Event(client=client), client.get_executor(pure=False)

        @cache
        def stop() -> None:
            with suppress(OSError):  # The scheduler is lost, or does not answer.
                if client.status == "running":
                    client.sync(flag.set, callback_timeout=_ANSWER_SECONDS)
            # A job that no worker has taken may wait for ever, so its future cannot tell.
            deadline = time.monotonic() + STOP_SECONDS
            while any(marker.iterdir()) and time.monotonic() < deadline:
                time.sleep(0.1)

        cleanup.callback(stop)
        yield Pool(lambda job: executor.submit(_run_on_worker, job, marker, flag), stop)


def _run_on_worker(job: Job, marker: Path, stop: threading.Event) -> Outcome:
    """Runs `job`, and says so with a file in the sweep's `marker` folder while it does."""
    from distributed import Reschedule

    if not marker.exists():
        reason = f"the worker on {platform.node()} does not share the folder {marker.parent}"
        return Outcome(job, "failed", reason)
    running = marker / job.name
    running.touch()
    try:
        outcome = run_job(job, marker.parent, stop)
    finally:
        running.unlink(missing_ok=True)
    if outcome.status == "stopped" and not stop.is_set():
        raise Reschedule  # A batch system is taking this worker's node away.
    return outcome
