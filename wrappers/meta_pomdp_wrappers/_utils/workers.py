"""Shares independent jobs between this process and further ones."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from queue import Queue
from threading import Thread
from typing import Any, TypeVar

from meta_pomdp_wrappers._utils import checks

Result = TypeVar("Result")

MAX_WORKERS = 1024
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Windows keeps a dead parent's id, so there a worker leaves only once it has idled this long.
_IDLE_SECONDS = 10

_payload = b""


def count_workers(workers: int | None) -> int:
    """Returns a checked number of processes. None stands for one per core that we may use."""
    if workers is not None:
        return checks.integer("workers", workers, maximum=MAX_WORKERS)
    import loky

    return int(loky.cpu_count())


def in_workers(
    work: Callable[..., Result], jobs: Sequence[Any], workers: int, **here: Any
) -> Generator[tuple[int, Result], None, None]:
    """Yields the index of each job and `work(job)`, in the order in which they end.

    This process is one of the workers, and the others take a job only once they have started up.
    So a short list of jobs never waits for them. Every worker computes on one thread, which keeps
    the results the same for any number of them.

    Args:
        work: Each other process gets a copy of it.
        jobs: They start in this order.
        workers: The number of processes, this one included.
        **here: Further arguments for `work` in this process alone.
    """
    from threadpoolctl import threadpool_limits

    waiting, ended = deque(range(len(jobs))), Queue[tuple[int, Result] | BaseException]()
    with ExitStack() as cleanup:
        # torch also passes its own setting on to a library that threadpoolctl does not see.
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        cleanup.enter_context(threadpool_limits(1))
        if others := min(workers, len(jobs) or 1) - 1:
            payload = pickled((work, jobs))
            for _ in range(others):
                _start_worker(payload, waiting, ended, cleanup)
        cleanup.callback(waiting.clear)
        for _ in jobs:
            index = None
            with suppress(IndexError):
                index = waiting.popleft() if ended.empty() else None
            outcome = ended.get() if index is None else (index, work(jobs[index], **here))
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome


def pickled(what: object) -> bytes:
    """Returns what another process can unpickle, functions and classes of a script included."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(what))
    except (pickle.PicklingError, RuntimeError, TypeError) as error:
        raise TypeError(
            f"with several workers, env and the policies must be picklable: {error}"
        ) from None


def _start_worker(
    payload: bytes, waiting: deque[int], ended: Queue[Any], cleanup: ExitStack
) -> None:
    """Starts a process, and a thread that hands it one job at a time."""
    import loky

    process = loky.ProcessPoolExecutor(
        1,
        timeout=_IDLE_SECONDS,
        initializer=_receive,
        initargs=(payload, os.getpid()),
        env=ONE_THREAD,
    )

    def feed() -> None:
        try:
            process.submit(_run, None).result()
            while True:
                try:
                    index = waiting.popleft()
                except IndexError:
                    return
                ended.put((index, process.submit(_run, index).result()))
        except BaseException as error:
            ended.put(error)

    thread = Thread(target=feed, daemon=True)
    cleanup.callback(thread.join)
    cleanup.callback(process.shutdown, kill_workers=True)
    thread.start()


def _receive(payload: bytes, parent: int) -> None:
    global _payload
    _payload = payload
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
    if os.getppid() == parent:  # On Windows a launcher may stand between them.
        Thread(target=_leave_with, args=(parent,), daemon=True).start()


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


@cache
def _opened() -> Any:
    return pickle.loads(_payload)


def _run(index: int | None) -> Any:
    """Runs a job in a worker. With None, it only gets ready."""
    work, jobs = _opened()
    return None if index is None else work(jobs[index])
