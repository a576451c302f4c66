"""However a run is stopped, it ends with the weights and the curve of an unbroken one."""

import errno
import itertools
import multiprocessing
import os
import resource
import signal
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import SAC

from meta_pomdp_baselines.agents import cpu
from meta_pomdp_baselines.callbacks import WorstCaseCallback
from meta_pomdp_baselines.runs import RunFolder, learner, train, trainer
from meta_pomdp_baselines.runs.learner import Learner
from meta_pomdp_wrappers.evaluation import rollouts
from tests.baselines.runs.toy_runs import ENDLESS, STEPS, TINY, result, tiny

CASES = {
    "toy": tiny(),
    "adversary": tiny("svg", "MetaPOMDP/RobustHopper-v0", preset="paper"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    """Some settings, and the result of an unbroken run."""
    settings = CASES[request.param]
    return settings, result(train(settings, tmp_path_factory.mktemp("run"), steps=STEPS).path)


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)


def act_at(monkeypatch, step, action):
    """Calls `action` once, in the first chunk of training that reaches `step`."""
    learn_until, pending = Learner.learn_until, [action]

    def learn_and_act(self, target, **options):
        learn_until(self, target, **options)
        if target >= step and pending:
            pending.pop()()

    monkeypatch.setattr(Learner, "learn_until", learn_and_act)


def train_in_child(settings, out, prepare, **options):
    """Returns the exit code of a forked process that calls `prepare` and then trains."""

    def work():
        with pytest.MonkeyPatch.context() as monkeypatch:
            prepare(monkeypatch)
            train(settings, out, steps=STEPS, **options)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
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


def test_each_start_records_the_cpu_time_of_its_own_training(tmp_path, monkeypatch):
    clock = [1000.0]
    monkeypatch.setattr(time, "process_time", lambda: clock[0])

    def spend(seconds):
        clock[0] += seconds

    def prepare(monkeypatch):
        act_at(monkeypatch, 25, lambda: spend(3.14))
        act_at(monkeypatch, 50, send(signal.SIGTERM))

    train_in_child(tiny(), tmp_path, prepare)
    train_in_child(tiny(), tmp_path, lambda m: act_at(m, 75, send(signal.SIGKILL)))
    act_at(monkeypatch, 100, lambda: spend(20))
    starts = train(tiny(), tmp_path, steps=STEPS).record.starts
    assert [start.get("cpu_seconds") for start in starts] == [3.1, None, 20]


def test_a_signal_while_the_model_is_written_lets_the_run_finish(tmp_path):
    model_bytes = Learner.model_bytes

    def interrupted(self):
        send(signal.SIGTERM)()
        return model_bytes(self)

    code = train_in_child(
        tiny(), tmp_path, lambda m: m.setattr(Learner, "model_bytes", interrupted)
    )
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
        kept = RunFolder(out).last_finished()
        assert (kept.finished, kept.curve()["step"].tolist()) == (True, [0, kept.steps])
        assert SAC.load(kept.model_path).num_timesteps == kept.steps
        assert resume(settings, out) in (70, STEPS)
        assert not list(out.glob("result-*/*.zip"))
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
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "LATEST_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(learner, "_CHUNK_STEPS", 3)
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
        pytest.param(tiny("svg", "MetaPOMDP/RobustHopper-v0", preset="paper"), id="adversary"),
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


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(tiny(preset="fast"), id="sac"),
        pytest.param(tiny("td3", preset="fast"), id="td3"),
        pytest.param(tiny("fictitious-play", preset="fast"), id="fictitious play"),
        pytest.param(tiny(preset="fast", stock=True), id="stock"),
        pytest.param(tiny("svg", "MetaPOMDP/RobustHopper-v0"), id="shared adversary"),
        pytest.param(tiny("svg", "MetaPOMDP/RobustHopper-v1"), id="shared neural adversary"),
    ],
)
def test_eight_sub_environments_resume_in_mid_episode(settings, tmp_path):
    # The statistics of the observations change at step 400, after the ring has wrapped.
    settings = replace(settings, eval_every=250, sb3_kwargs=TINY | {"buffer_size": 300})
    train(settings, tmp_path / "unbroken", steps=500)
    for steps in (20, 203, 420, 500):
        run = train(settings, tmp_path / "extended", steps=steps)
    assert run.record.hyperparameters["n_envs"] == 8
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
    monkeypatch.setattr(cpu, "HAS_BFLOAT16", True)  # Any CPU can emulate a few updates.
    wide = {"policy_kwargs": {"net_arch": [128, 128]}, "device": "cpu"}
    settings = tiny(sb3_kwargs=wide, precision=precision)
    train(settings, tmp_path, steps=33)
    monkeypatch.setattr(cpu, "HAS_BFLOAT16", False)
    starts = train(settings, tmp_path, steps=36).record.starts
    assert [(s["step"], s["precision"]) for s in starts] == [(0, "bfloat16"), (33, "float32")]


def signal_in_scoring(monkeypatch, step, number):
    """The score at `step` draws from the global generators, gets a signal, and never ends."""
    score_run = learner.score_run

    def score(agent, *args):
        if agent.num_timesteps == step:
            torch.rand(1), np.random.rand()  # noqa: NPY002
            with suppress(BaseException):  # as a careless environment might
                send(number)()
                time.sleep(1e6)
            time.sleep(1e6)
        return score_run(agent, *args)

    monkeypatch.setattr(learner, "score_run", score)


@pytest.mark.parametrize("step", [0, 100, STEPS])
def test_sigterm_cuts_scoring_short_and_loses_no_step(case, step, tmp_path):
    settings, unbroken = case
    code = train_in_child(settings, tmp_path, lambda m: signal_in_scoring(m, step, signal.SIGTERM))
    assert code == -signal.SIGTERM
    assert resume(settings, tmp_path) == step
    assert result(tmp_path) == unbroken


@pytest.mark.usefixtures("ctrl_c_interrupts")
def test_ctrl_c_cuts_scoring_short(tmp_path, monkeypatch, caplog):
    signal_in_scoring(monkeypatch, 50, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(tiny(), tmp_path, steps=STEPS)
    assert f"Saved step 50 of {STEPS}" in caplog.text


def test_an_error_in_scoring_loses_no_step(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        act_at(patch, 50, lambda: patch.setattr(learner, "score_run", lambda *args: 1 / 0))
        with pytest.raises(ZeroDivisionError):
            train(tiny(), tmp_path, steps=STEPS)
    assert resume(tiny(), tmp_path) == 50


def test_training_that_outlasts_the_grace_falls_back_on_the_last_checkpoint(case, tmp_path):
    settings, unbroken = case
    train(settings, tmp_path, steps=40)

    def prepare(monkeypatch):
        monkeypatch.setattr(trainer, "GRACE_SECONDS", 0.1)
        act_at(monkeypatch, 75, lambda: (send(signal.SIGTERM)(), time.sleep(1e6)))

    assert train_in_child(settings, tmp_path, prepare) == -signal.SIGTERM
    assert resume(settings, tmp_path) == 40
    assert result(tmp_path) == unbroken


def test_an_endless_task_is_refused_and_its_folder_takes_the_corrected_run(tmp_path, monkeypatch):
    monkeypatch.setattr(rollouts, "LONG_STEPS", 100)
    monkeypatch.setattr(rollouts, "ENDLESS_STEPS", 200)
    with (
        pytest.warns(UserWarning, match="after 100 steps.*max_episode_steps"),
        pytest.raises(ValueError, match=r"Endless-v0.*after 200 steps.*max_episode_steps"),
    ):
        train(tiny(env=ENDLESS), tmp_path, steps=10)
    limited = tiny(env=ENDLESS, env_kwargs={"max_episode_steps": 300})
    assert train(limited, tmp_path, steps=10).curve()["length"].tolist() == [300, 300]


def test_a_callback_warns_of_an_endless_task(monkeypatch):
    monkeypatch.setattr(rollouts, "LONG_STEPS", 100)
    callback = WorstCaseCallback(ENDLESS, temperature=1, every=1, episodes=1)
    with (
        warnings.catch_warnings(action="error", category=rollouts.LongEpisodeWarning),
        pytest.raises(UserWarning, match="max_episode_steps"),
    ):
        SAC("MlpPolicy", gym.make(ENDLESS), buffer_size=10).learn(1, callback)
