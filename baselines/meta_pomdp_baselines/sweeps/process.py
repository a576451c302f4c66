"""Gives a job a process of its own, so that its crash or its random state touches no other.

The process reads the job from its standard input, and stops when that input closes.
"""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from meta_pomdp_baselines.runs import RunSettings, train
from meta_pomdp_baselines.runs.signals import signal_main_thread
from meta_pomdp_baselines.sweeps.plan import Job
from meta_pomdp_wrappers._utils.workers import ONE_THREAD
from meta_pomdp_wrappers.evaluation.rollouts import LongEpisodeWarning

# A run that has not stopped by then is killed, and resumes from its last checkpoint.
STOP_SECONDS = 15.0
# Time for the run of a worker that has just died to take its checkpoint and leave.
_WAIT_SECONDS = 120.0
_POLL_SECONDS = 0.5
_LONG_EPISODE = re.compile(f"{LongEpisodeWarning.__name__}: (.*)")


@dataclass(frozen=True)
class Outcome:
    """How one job of a sweep ended.

    Attributes:
        job: The job.
        status: `trained`, `skipped` if it had already finished, `failed`, or `stopped` by a signal.
        reason: Why it failed, or else empty.
    """

    job: Job
    status: Literal["trained", "skipped", "failed", "stopped"]
    reason: str = ""

    @property
    def finished(self) -> bool:
        """Whether the run has all its steps."""
        return self.status in ("trained", "skipped")

    def __str__(self) -> str:
        return f"{self.job.name}: {self.status}" + (f": {self.reason}" if self.reason else "")


def run_job(job: Job, out: Path, stop: threading.Event) -> Outcome:
    """Trains `job` beneath `out` until it ends, or until `stop` is set and it has checkpointed."""
    if stop.is_set():
        return Outcome(job, "stopped")
    log_path = out / "logs" / f"{job.name}.log"
    log_path.parent.mkdir(exist_ok=True)
    order = json.dumps({**asdict(job), "out": str(out / job.name)})
    with log_path.open("ab") as log, log_path.open("rb") as written:
        start = written.seek(0, os.SEEK_END)
        with subprocess.Popen(
            # With -P the child imports what we can, and nothing else from the working folder.
            [sys.executable, "-P", "-c", f"import {__name__} as job; job._train_in_child()"],
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            # Ctrl-C reaches it once, through `stop`. The second argument does that on Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        ) as child:
            assert child.stdin is not None
            child.stdin.write(f"{order}\n".encode())
            child.stdin.flush()
            while child.poll() is None and not stop.is_set():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
                for warning in _LONG_EPISODE.findall(written.read().decode(errors="replace")):
                    logging.getLogger(__name__).warning("%s: %s", job.name, warning)
            was_stopped = child.poll() is None
            child.stdin.close()  # This stops it.
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
        written.seek(start)
        last_line = written.read().decode(errors="replace").strip().rpartition("\n")[2]
    if child.returncode == 0:
        return Outcome(job, "trained")
    # The exit status alone cannot tell: on Windows, SIGTERM ends a process as an error does.
    if was_stopped or child.returncode == -signal.SIGTERM:
        return Outcome(job, "stopped")
    reason = f"{last_line or 'no message'} (see {log_path})"
    if (number := -child.returncode) > 0:
        reason = f"its process died of signal {number} ({signal.strsignal(number)}): {reason}"
    return Outcome(job, "failed", reason)


def _train_in_child() -> None:
    """Trains the job. After an error, the last line of the output is its cause."""
    order = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        train(RunSettings(**order.pop("settings")), wait=_WAIT_SECONDS, **order)
    except Exception as error:
        sys.stdout.flush()
        traceback.print_exc()
        sys.exit(" ".join(f"{type(error).__name__}: {error}".split()))


def _stop_with_parent() -> None:
    # The system closes the pipe even if the parent is killed, so no run trains on unwatched.
    while os.read(sys.stdin.fileno(), 1):
        pass
    signal_main_thread(signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os._exit(1)  # The task is stuck in native code, where no handler runs.
