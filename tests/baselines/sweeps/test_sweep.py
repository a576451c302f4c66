"""Sweeps with real processes, on this machine and on a Dask cluster over loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from distributed import Client, Reschedule

from meta_pomdp_baselines.runs import RunFolder, train
from meta_pomdp_baselines.sweeps import Job, Outcome, pools, running, sweep
from meta_pomdp_baselines.sweeps import process as job_process
from tests.baselines.runs.toy_runs import DRIFT, ENDLESS, STEPS, contents, result, tiny, wait_for

LONG = 1000  # The gate holds a run back for 0.1 s a step, so even a slow test can act.
LOOPBACK_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def gate(tmp_path):
    (tmp_path / "gate").touch()
    return tmp_path / "gate"


def gated(gate, seed):
    kwargs = {"learning_starts": LONG - 50}
    return Job(
        tiny(seed=seed, env_kwargs={"gate": str(gate)}, sb3_kwargs=kwargs, eval_every=500), LONG
    )


def parents_at(gate):
    """Returns the ids of the processes whose runs are waiting at the gate."""
    return [int(path.name.split("-")[2]) for path in gate.parent.glob("reached-*")]


def assert_unbroken(job, out):
    unbroken = train(job.settings, out.parent / f"unbroken-{job.name}", steps=job.steps)
    assert result(out / job.name) == result(unbroken.path)


@contextmanager
def python(*args, **options):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, *map(str, args)], env=env, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def loopback_cluster(tmp_path, workers):
    """Yields the processes of a scheduler and its workers, and its address."""
    file = tmp_path / "scheduler.json"
    shared = (*LOOPBACK_ONLY, "--scheduler-file", file)
    worker = ("worker", *shared, "--no-nanny", "--nthreads=1", "--local-directory", tmp_path)
    with ExitStack() as processes:
        started = [
            processes.enter_context(python("-m", "dask", *args))
            for args in [("scheduler", *shared, "--port=0"), *[worker] * workers]
        ]
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        yield started, json.loads(file.read_text())["address"]


def test_a_sweep_skips_resumes_and_goes_on_past_failures(tmp_path):
    jobs = [
        Job(tiny(seed=0, env_kwargs={"crash": True}), STEPS),
        Job(tiny(env="Nope-v0"), STEPS),
        *(Job(tiny(seed=seed), STEPS) for seed in (1, 2, 3)),
    ]
    out = tmp_path / "sweep"
    train(tiny(seed=1), out / jobs[2].name, steps=STEPS)
    train(tiny(seed=2, stock=True), out / jobs[3].name, steps=10)
    train(tiny(seed=3), out / jobs[4].name, steps=70)
    untouched = contents(out / jobs[2].name) | contents(out / jobs[3].name)

    seen = []
    outcomes = sweep(jobs, out, on_outcome=seen.append)

    assert [o.status for o in outcomes] == ["failed", "failed", "skipped", "failed", "trained"]
    assert sorted(map(str, seen)) == sorted(map(str, outcomes))
    assert "died of signal 9" in outcomes[0].reason
    assert "cannot make env 'Nope-v0'" in outcomes[1].reason
    assert "Traceback" in (out / "logs" / f"{jobs[1].name}.log").read_text()
    assert "stock is True there and False here" in outcomes[3].reason
    assert untouched.items() <= contents(out).items()
    assert RunFolder(out / jobs[4].name).record.starts[-1]["step"] == 70
    assert_unbroken(jobs[4], out)


def test_sigterm_checkpoints_the_runs_under_way_and_starts_no_more(tmp_path, gate):
    out, job = tmp_path / "sweep", gated(gate, 0)
    flags = [f"--sb3-kwarg={name}={value}" for name, value in job.settings.sb3_kwargs.items()]
    flags += ["--env-kwarg", f"gate={gate}", "--eval-every=500", "--eval-episodes=2"]
    grid = ["--agents=sac", f"--envs={DRIFT}", "--seeds=0-1", f"--steps={LONG}", "--workers=1"]
    with python("-m", "meta_pomdp_baselines", "sweep", *grid, *flags, "--out", out) as command:
        wait_for(lambda: parents_at(gate))
        with pytest.raises(BlockingIOError, match="another process is training"):
            train(job.settings, out / job.name, steps=LONG)
        command.terminate()
        assert command.wait() == -signal.SIGTERM
    assert {path.name for path in out.iterdir()} == {job.name, "logs"}
    gate.unlink()
    assert 60 < train(job.settings, out / job.name, steps=LONG).record.starts[-1]["step"] < LONG
    assert_unbroken(job, out)


def test_a_cluster_that_loses_a_worker_loses_nothing(tmp_path, gate):
    out, jobs = tmp_path / "sweep", [gated(gate, seed) for seed in (0, 1)]
    with (
        ThreadPoolExecutor(1) as thread,
        loopback_cluster(tmp_path, workers=2) as ((scheduler, *workers), address),
    ):
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)  # or else the first could take both jobs
        outcomes = thread.submit(sweep, jobs, out, scheduler=address)
        wait_for(lambda: set(parents_at(gate)) == {worker.pid for worker in workers})
        for process in (scheduler, *workers):
            sockets = psutil.Process(process.pid).net_connections()
            assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}

        workers[0].kill()
        wait_for(lambda: list(out.glob("*/checkpoint/state.npz")))
        gate.unlink()
        assert [outcome.status for outcome in outcomes.result(120)] == ["trained", "trained"]

    starts = sorted([s["step"] for s in RunFolder(out / job.name).record.starts] for job in jobs)
    assert starts[0] == [0]
    assert 60 < starts[1][1] < LONG
    for job in jobs:
        assert_unbroken(job, out)


def test_a_worker_that_does_not_share_the_folder_trains_nothing(tmp_path):
    outcome = pools._run_on_worker(Job(tiny(), 1), tmp_path / "marker", threading.Event())
    assert outcome.status == "failed"
    assert f"does not share the folder {tmp_path}" in outcome.reason
    assert not contents(tmp_path)


def test_a_run_that_a_batch_system_stops_goes_back_to_the_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "run_job", lambda job, out, stop: Outcome(job, "stopped"))
    with pytest.raises(Reschedule):
        pools._run_on_worker(Job(tiny(), 1), tmp_path, threading.Event())


def test_by_default_there_is_a_process_for_each_usable_core(tmp_path, monkeypatch):
    together = threading.Barrier(3, timeout=60)

    def run_job(job, out, stop):
        together.wait()
        return Outcome(job, "trained", threading.current_thread().name)

    monkeypatch.setattr("loky.cpu_count", lambda: 3)  # It heeds affinities and cgroup quotas.
    monkeypatch.setattr(pools, "run_job", run_job)
    outcomes = sweep([Job(tiny(seed=seed), 1) for seed in range(9)], tmp_path)
    assert all(outcome.finished for outcome in outcomes)
    assert len({outcome.reason for outcome in outcomes}) == 3


@pytest.mark.parametrize(
    ("copies", "options", "message"),
    [
        (2, {}, "2 jobs would share the folder"),
        (1, {"workers": 0}, "workers must be at least 1"),
        (1, {"workers": 2, "scheduler": "tcp://127.0.0.1:0"}, "workers is for this machine"),
    ],
)
def test_bad_arguments_start_nothing(copies, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        sweep([Job(tiny(), 1)] * copies, tmp_path / "sweep", **options)
    assert not (tmp_path / "sweep").exists()


def sweep_command(out, env, *flags):
    grid = ["--agents=sac", f"--envs={env}", "--steps=50", "--eval-episodes=1", f"--out={out}"]
    return python(
        "-m", "meta_pomdp_baselines", "sweep", *grid, *flags, stderr=subprocess.PIPE, text=True
    )


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_sweep_that_is_ended_while_scoring_leaves_no_orphan(number, tmp_path):
    flags = [f"--env-kwarg=beacon={tmp_path}", "--env-kwarg=seconds=1e6"]
    with sweep_command(tmp_path / "sweep", ENDLESS, *flags) as command:
        (beacon,) = wait_for(lambda: list(tmp_path.glob("stepping-*")))
        child = psutil.Process(int(beacon.name.split("-")[1]))
        command.send_signal(number)
        assert command.wait(120) == -number
        wait_for(lambda: is_gone(child))
    assert "Saved step 0" in next(tmp_path.glob("sweep/logs/*")).read_text()


def test_the_sweep_itself_says_that_an_episode_may_never_end(tmp_path):
    with sweep_command(tmp_path, ENDLESS) as command:
        first = next(line for line in command.stderr if "max_episode_steps" in line)
    assert "seed0: an episode is still running" in first


@pytest.mark.parametrize(
    "on_stop",
    [
        pytest.param("sys.exit(3)", id="the exit status of SIGTERM on Windows"),
        pytest.param("time.sleep(1e6)", id="stuck"),
    ],
)
def test_a_job_that_we_stop_is_stopped_however_its_process_ends(on_stop, tmp_path, monkeypatch):
    stop, popen = threading.Event(), subprocess.Popen

    def start(command, **options):
        stop.set()
        code = f"import sys, time; sys.stdin.read(); {on_stop}"
        return popen([sys.executable, "-c", code], **options)

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(job_process, "STOP_SECONDS", 1)
    assert job_process.run_job(Job(tiny(), 1), tmp_path, stop).status == "stopped"


@pytest.fixture
def sigterm_returns():
    previous = signal.signal(signal.SIGTERM, lambda *_: None)
    yield
    signal.signal(signal.SIGTERM, previous)


@pytest.mark.usefixtures("sigterm_returns")
def test_a_slow_on_outcome_does_not_hold_back_a_signal(tmp_path, monkeypatch):
    def slow(outcome):
        signal.raise_signal(signal.SIGTERM)
        time.sleep(120)
        pytest.fail("on_outcome was waited for")

    monkeypatch.setattr(running, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(pools, "run_job", lambda job, out, stop: Outcome(job, "trained"))
    with pytest.raises(InterruptedError, match="SIGTERM"):
        sweep([Job(tiny(), 1)], tmp_path, on_outcome=slow)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_sigterm_ends_a_cluster_sweep_that_has_no_workers(is_frozen, tmp_path):
    out = tmp_path / "sweep"
    with (
        loopback_cluster(tmp_path, workers=0) as ((scheduler,), address),
        Client(address, set_as_default=False) as client,
        sweep_command(out, DRIFT, f"--scheduler={address}") as command,
    ):
        wait_for(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        if is_frozen:
            scheduler.send_signal(signal.SIGSTOP)
        command.terminate()
        try:
            assert command.wait(120) == -signal.SIGTERM
        finally:
            scheduler.send_signal(signal.SIGCONT)
    assert not list(out.iterdir())


def test_sigterm_ends_a_cluster_sweep_after_its_runs_have_saved(tmp_path, gate):
    out, flags = tmp_path / "sweep", [f"--env-kwarg=gate={gate}", f"--steps={LONG}", "--seeds=0-2"]
    with (
        loopback_cluster(tmp_path, workers=1) as (_, address),
        sweep_command(out, DRIFT, *flags, f"--scheduler={address}") as command,
    ):
        wait_for(lambda: parents_at(gate))
        command.terminate()
        assert command.wait(120) == -signal.SIGTERM
        assert len(list(out.glob("*/checkpoint/state.npz"))) == len(list(out.glob("*_seed*"))) == 1
