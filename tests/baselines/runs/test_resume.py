"""However a run is stopped, it ends with the weights and the curve of an unbroken one."""

import errno
import itertools
import multiprocessing
import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

from meta_pomdp_baselines.agents.fast import products
from meta_pomdp_baselines.runs import RunFolder, loop, train
from meta_pomdp_baselines.runs.learner import Learner
from tests.baselines.runs.toy_runs import STEPS, result, tiny

CASES = {
    "toy": tiny(),
    "adversary": tiny("svg", "MetaPOMDP/RobustHopper-v0"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """Some settings, and the result of an unbroken run."""
    settings = CASES[request.param]
    return settings, result(train(settings, tmp_path_factory.mktemp("run"), steps=STEPS).path)


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)


def act_at(monkeypatch, step, action):
    """Calls `action` once, in the first stretch of training that reaches `step`."""
    learn_until, pending = Learner.learn_until, [action]

    def learn_and_act(self, target, **options):
        learn_until(self, target, **options)
        if target >= step and pending:
            pending.pop()()

    monkeypatch.setattr(Learner, "learn_until", learn_and_act)


def train_in_child(settings, out, prepare):
    """Returns the exit code of a forked process that calls `prepare` and then trains."""

    def work():
        with pytest.MonkeyPatch.context() as monkeypatch:
            prepare(monkeypatch)
            train(settings, out, steps=STEPS)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


def send(number):
    return lambda: os.kill(os.getpid(), number)


def resume(settings, out):
    """Finishes the run, and returns the step that it was taken up at."""
    return train(settings, out, steps=STEPS).record.starts[-1]["step"]


def test_sigterm_loses_no_step(case, tmp_path):
    settings, unbroken = case
    code = train_in_child(settings, tmp_path, lambda m: act_at(m, 75, send(signal.SIGTERM)))
    assert code == -signal.SIGTERM
    assert not RunFolder(tmp_path).finished
    assert resume(settings, tmp_path) == 75
    assert result(tmp_path) == unbroken


def test_a_signal_while_the_model_is_written_lets_the_run_finish(tmp_path):
    model_zip = Learner.model_zip

    def interrupted(learner):
        send(signal.SIGTERM)()
        return model_zip(learner)

    code = train_in_child(tiny(), tmp_path, lambda m: m.setattr(Learner, "model_zip", interrupted))
    assert code == -signal.SIGTERM
    assert RunFolder(tmp_path).finished


@pytest.fixture
def ctrl_c_interrupts():
    """A shell starts its background jobs with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_ctrl_c_loses_no_step_in_the_warm_up_or_after(case, tmp_path, caplog):
    settings, unbroken = case
    for step in (25, 100):
        with pytest.MonkeyPatch.context() as monkeypatch:
            act_at(monkeypatch, step, send(signal.SIGINT))
            with pytest.raises(KeyboardInterrupt):
                train(settings, tmp_path, steps=STEPS)
        assert f"Saved step {step} of {STEPS}" in caplog.text
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert resume(settings, tmp_path) == 100
    assert result(tmp_path) == unbroken
    assert "did not repeat" not in caplog.text


@pytest.mark.usefixtures("frequent_checkpoints")
def test_sigkill_resumes_from_the_end_of_an_episode(case, tmp_path):
    settings, unbroken = case
    code = train_in_child(settings, tmp_path, lambda m: act_at(m, 110, send(signal.SIGKILL)))
    assert code == -signal.SIGKILL
    with np.load(tmp_path / "checkpoint" / "state.npz") as state:
        assert len(state["env.actions"]) == 0
    assert 30 < resume(settings, tmp_path) < 110
    assert result(tmp_path) == unbroken


@pytest.mark.usefixtures("frequent_checkpoints")
def test_a_disk_that_fills_in_mid_file(case, tmp_path):
    settings, unbroken = case

    def fill_disk():  # The system itself then cuts short any write past this size.
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    assert train_in_child(settings, tmp_path, lambda m: act_at(m, 90, fill_disk)) == 1
    assert not list(tmp_path.rglob("*.partial"))
    assert 30 < resume(settings, tmp_path) < 90
    assert result(tmp_path) == unbroken


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_each_write_of_an_extension(fault, tmp_path):
    """The extension wraps the ring, so it writes two segments and deletes another."""
    settings = tiny(sb3_kwargs={"learning_starts": 120}, eval_every=1000)
    unbroken = result(train(settings, tmp_path / "unbroken", steps=STEPS).path)

    def fail_at(monkeypatch, index):
        calls = itertools.count()

        def failing(function):
            def call(*args, **kwargs):
                if next(calls) == index:
                    if fault == "kill":
                        os.kill(os.getpid(), signal.SIGKILL)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return function(*args, **kwargs)

            return call

        monkeypatch.setattr(Path, "replace", failing(Path.replace))
        if fault == "kill":
            monkeypatch.setattr(Path, "unlink", failing(Path.unlink))

    for index in itertools.count():
        out = tmp_path / str(index)
        train(settings, out, steps=70)
        if train_in_child(settings, out, lambda m, index=index: fail_at(m, index)) == 0:
            break
        assert resume(settings, out) in (70, STEPS)
        assert result(out) == unbroken
        assert not list(out.rglob("*.partial"))
    assert index >= 7


def test_a_full_disk_is_named_with_the_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    act_at(monkeypatch, STEPS, lambda: monkeypatch.setattr(os, "fsync", full))
    with pytest.raises(OSError, match=r"No space left on device: .*buffer-80-100\.npz"):
        train(tiny(), tmp_path, steps=STEPS)


def test_an_endless_episode_does_not_hold_back_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "LATEST_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_STRETCH", 3)
    settings = tiny(env="Pendulum-v1", eval_episodes=1)
    train_in_child(settings, tmp_path, lambda m: act_at(m, 10, send(signal.SIGKILL)))
    assert train(settings, tmp_path, steps=10).record.starts[-1]["step"] == 9


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(tiny("td3"), id="td3"),
        pytest.param(tiny("fictitious-play"), id="fictitious play"),
        pytest.param(tiny(stock=True), id="stock"),
        pytest.param(tiny(precision="bfloat16"), id="bfloat16"),
        pytest.param(tiny(sb3_kwargs={"ent_coef": "auto"}), id="learned temperature"),
        pytest.param(tiny(sb3_kwargs={"train_freq": 4, "n_steps": 3}), id="4 steps a rollout"),
        pytest.param(tiny(sb3_kwargs={"train_freq": [1, "episode"]}), id="1 episode a rollout"),
        pytest.param(tiny(sb3_kwargs={"use_sde": True, "train_freq": 5}), id="gSDE"),
        pytest.param(tiny(env_kwargs={"dict_observations": True}), id="dict observations"),
        pytest.param(tiny("svg", "MetaPOMDP/RobustHopper-v0"), id="adversary"),
        pytest.param(
            tiny(env="MetaPOMDP/PointMass-v0", env_kwargs={"max_attempts": 3}), id="meta-POMDP"
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:this CPU only emulates")
def test_an_extended_run_equals_an_unbroken_longer_one(settings, tmp_path):
    train(settings, tmp_path / "unbroken", steps=80)
    for steps in (50, 63, 80):
        run = train(settings, tmp_path / "extended", steps=steps)
        assert run.curve()["step"][-1] == steps
    assert [start["step"] for start in run.record.starts] == [0, 50, 63]
    assert result(tmp_path / "extended") == result(tmp_path / "unbroken")


def test_neither_scoring_nor_threads_change_the_weights_but_the_seed_does(tmp_path, monkeypatch):
    noisy = {"env_kwargs": {"global_noise": True}}
    first, _ = result(train(tiny(**noisy), tmp_path / "a", steps=80).path)
    assert result(train(tiny(seed=1, **noisy), tmp_path / "b", steps=80).path)[0] != first
    threads, seen = torch.get_num_threads(), []
    act_at(monkeypatch, 60, lambda: seen.append(torch.get_num_threads()))
    torch.set_num_threads(3)
    try:
        assert result(train(tiny(eval_every=7, **noisy), tmp_path / "c", steps=80).path)[0] == first
        assert (seen, torch.get_num_threads()) == ([1], 3)
    finally:
        torch.set_num_threads(threads)


def test_an_env_that_cannot_be_replayed_resumes_with_a_warning(tmp_path, caplog):
    settings = tiny(env_kwargs={"global_noise": True})
    train(settings, tmp_path, steps=40)
    assert train(settings, tmp_path, steps=50).finished
    assert "did not repeat the episode under way" in caplog.text


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_on_a_cpu_without_bfloat16_a_run_resumes_in_float32(precision, tmp_path, monkeypatch):
    monkeypatch.setattr(products, "HAS_BFLOAT16", True)  # Any CPU can emulate a few updates.
    wide = {"policy_kwargs": {"net_arch": [128, 128]}, "device": "cpu"}
    settings = tiny(sb3_kwargs=wide, precision=precision)
    train(settings, tmp_path, steps=33)
    monkeypatch.setattr(products, "HAS_BFLOAT16", False)
    starts = train(settings, tmp_path, steps=36).record.starts
    assert [(s["step"], s["precision"]) for s in starts] == [(0, "bfloat16"), (33, "float32")]
