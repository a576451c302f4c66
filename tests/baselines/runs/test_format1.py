"""A folder that release 0.1.0 wrote must open in every later one. Never write `format1/` anew."""

import json
import shlex
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from meta_pomdp_baselines.cli import main
from meta_pomdp_baselines.reporting import summarize
from meta_pomdp_baselines.runs import RunFolder, RunSettings
from meta_pomdp_baselines.runs import train as train_run
from meta_pomdp_baselines.sweeps import Job, sweep
from tests.baselines.runs.toy_runs import contents, result

pytestmark = pytest.mark.filterwarnings("ignore:sac leaves out")

RELEASED = Path(__file__).with_name("format1")
# With `--steps 20`, this made the folder. It stopped in mid-episode, after the ring had wrapped.
COMMAND = """
    train --agent sac --env MetaPOMDP/RobustHopper-v0 --eval-every 15 --eval-episodes 2
    --env-kwarg max_episode_steps=8 --env-kwarg adversary.observation_space=None
    --sb3-kwarg learning_starts=10 --sb3-kwarg batch_size=4 --sb3-kwarg buffer_size=12
    --sb3-kwarg policy_kwargs.net_arch=[4] --sb3-kwarg policy_kwargs.n_critics=1
"""


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "run")


def train(out, steps):
    main([*shlex.split(COMMAND), "--steps", str(steps), "--out", str(out)])
    return RunFolder(out)


def test_it_is_read_and_reported(out):
    run = RunFolder(out)
    assert (run.finished, run.steps, run.settings.temperature) == (True, 20, 0.2)
    assert run.curve()["step"].tolist() == [0, 15, 20]
    (group,) = summarize(out).groups
    assert group.bands["worst_case"].iqm[-1] == 8.337215667095252


def test_it_is_evaluated(out, tmp_path):
    path = tmp_path / "report.json"
    main(["evaluate", str(out), "--deterministic", "--episodes", "2", "--json", str(path)])
    score = json.loads(path.read_text())["summary"]["return"]["value"]
    # Another release may start its episodes elsewhere.
    assert score == pytest.approx(RunFolder(out).curve()["deterministic_return"][-1], abs=0.15)


def test_its_command_finds_it_finished(out):
    before = contents(out)
    train(out, 20)
    assert contents(out) == before


def test_its_checkpoint_gives_back_its_model(out):
    (out / "model.zip").unlink()
    assert [start["step"] for start in train(out, 20).record.starts] == [0, 20]
    assert result(out)[0] == result(RELEASED)[0]


def test_it_is_extended(out):
    run = train(out, 25)
    assert [start["step"] for start in run.record.starts] == [0, 20]
    assert run.curve()["step"].tolist() == [0, 15, 25]
    for name, column in RunFolder(RELEASED).curve().items():
        assert run.curve()[name][:2].tolist() == column[:2].tolist()
    assert result(out)[0] != result(RELEASED)[0]
    with np.load(out / "checkpoint" / "state.npz") as state:
        # The adversary has kept the 20 steps that it had seen, and has added five.
        assert state["adversary.filled"] == 25
    assert (run.settings.preset, run.record.hyperparameters["learning_rate"]) == ("paper", 3e-4)


def test_a_sweep_goes_on_under_its_preset_but_an_explicit_one_is_refused(tmp_path):
    recorded = asdict(RunFolder(RELEASED).settings)
    job = Job(RunSettings(**recorded | {"preset": None}), 25)
    assert job.settings.preset == "fast"
    shutil.copytree(RELEASED, tmp_path / job.name)
    with pytest.raises(ValueError, match="preset is 'paper' there and 'fast' here"):
        train_run(replace(job.settings, preset="fast"), tmp_path / job.name, steps=25)
    assert [outcome.status for outcome in sweep([job], tmp_path)] == ["trained"]
    assert RunFolder(tmp_path / job.name).settings == RunFolder(RELEASED).settings
