"""Runs and sweeps with domain randomization."""

import json
from dataclasses import replace

import numpy as np
import pytest

from meta_pomdp_baselines.cli import main
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.reporting.groups import group_runs
from meta_pomdp_baselines.runs import RunFolder, RunSettings, train
from meta_pomdp_baselines.runs.learner import Learner
from meta_pomdp_baselines.sweeps import plan_sweep, read_sweep
from meta_pomdp_wrappers import evaluate
from tests.baselines.runs.toy_runs import result, tiny, tiny_ppo

ROBUST = "MetaPOMDP/RobustHopper-v0"
SHORT = {"env_kwargs": {"max_episode_steps": 7}}
SIGNALS = {"action_delay": [0, 2], "observation_noise": [0, 0.2], "random_actions": 0.1}
ON_PENDULUM = {"env": "Pendulum-v1", "randomize": SIGNALS | {"g": [5, 15]}, **SHORT}
PHYSICS = {"mass": [0.7, 1.3], "push": [0, 1], "ctrl_cost_weight": [0, 1]}
FAST = {"learning_starts": 80, "buffer_size": 400, "policy_kwargs": {"net_arch": [16, 16]}}
CASES = {
    "sac": tiny(**ON_PENDULUM),
    "td3": tiny("td3", **ON_PENDULUM),
    "fictitious-play": tiny("fictitious-play", **ON_PENDULUM),
    "ppo": tiny_ppo(**ON_PENDULUM),
    "fast, with an adversary": tiny("svg", ROBUST, 0, FAST, randomize=SIGNALS | PHYSICS, **SHORT),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_stops_inside_an_episode_resumes_bit_for_bit(case, tmp_path, caplog):
    settings = CASES[case]
    train(settings, tmp_path / "whole", steps=120)
    train(settings, tmp_path / "parts", steps=96)
    assert train(settings, tmp_path / "parts", steps=120).record.starts[-1]["step"] == 96
    assert result(tmp_path / "parts") == result(tmp_path / "whole")
    assert "did not repeat" not in caplog.text


def test_sub_environments_draw_apart_and_keep_one_adversary():
    with Learner.opened(CASES["fast, with an adversary"], ()) as learner:
        adversary = learner.envs[0].learning_adversary
        learner.learn_until(80)
        assert all(env.learning_adversary is adversary for env in learner.envs)
        assert len({env.get_wrapper_attr("factor") for env in learner.envs}) == 8
        assert len({env.unwrapped._ctrl_cost_weight for env in learner.envs}) == 8


def test_it_trains_on_the_randomized_task_and_is_scored_on_the_undisturbed_one(tmp_path):
    settings = CASES["sac"]
    run = train(settings, tmp_path / "randomized", steps=50)
    plain = train(replace(settings, randomize=None), tmp_path / "plain", steps=50)
    assert result(run.path)[0] != result(plain.path)[0]
    assert run.curve()["return"][0] == plain.curve()["return"][0]
    report = evaluate("Pendulum-v1", load_policy(run.path), episodes=2, seed=0, **SHORT)
    assert run.curve()["return"][-1] == pytest.approx(report.returns.mean(), rel=1e-4)
    labels = [group.label for group in group_runs([tmp_path])[0]]
    ranges = "action_delay=0..2, g=5..15, observation_noise=0..0.2, random_actions=0.1"
    assert labels == ["sac", f"sac randomized({ranges})"]
    assert group_runs([run.path])[0][0].label == labels[1]
    with pytest.raises(ValueError, match=r"randomize.g is not set there and \[5, 15\] here"):
        train(settings, plain.path, steps=60)


def test_regret_is_scored_on_the_undisturbed_meta_pomdp():
    settings = tiny_ppo("MetaPOMDP/TabularMaxEnt-v0", randomize={"problem_seed": [1, 99]})
    with (
        Learner.opened(settings, ()) as randomized,
        Learner.opened(replace(settings, randomize=None), ()) as plain,
    ):
        assert randomized.envs[0].get_wrapper_attr("arguments")["problem_seed"] >= 1
        np.testing.assert_equal(randomized._meta_pomdp.kwargs({}), plain._meta_pomdp.kwargs({}))


def test_a_folder_whose_record_lacks_the_field_resumes(tmp_path):
    train(tiny(), tmp_path, steps=10)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["settings"]["randomize"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert train(tiny(), tmp_path, steps=20).record.starts[-1]["step"] == 10


def test_the_flag(tmp_path):
    command = "train --agent sac --env Pendulum-v1 --steps 5 --eval-episodes 1"
    ranges = "--randomize g=[5.0,15] --randomize action_delay=1"
    main([*command.split(), *ranges.split(), "--out", str(tmp_path)])
    assert RunFolder(tmp_path).settings.randomize == {"action_delay": 1, "g": [5, 15]}


@pytest.mark.parametrize("command", ["train", "sweep"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--agent sac --randomize gee=[5,15]", "neither an argument"),
        ("--agent sac --randomize g=[15,5]", "low <= high"),
        ("--agent sac --randomize action_delay=[-1,2]", "at least 0"),
        ("--agent sac --randomize mass=[0.7,1.3]", "MuJoCo"),
        ("--agent search --randomize g=5", "search cannot take randomize"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(command, flags, cause, tmp_path, capsys):
    out = tmp_path / "out"
    with pytest.raises(SystemExit) as stop:
        main([command, *flags.split(), "--env", "Pendulum-v1", "--steps", "9", "--out", str(out)])
    assert stop.value.code
    assert cause in capsys.readouterr().err
    assert not out.exists()


def test_a_sweep_file_lists_plain_and_randomized_runs(tmp_path):
    (path := tmp_path / "sweep.toml").write_text(
        'agents = ["sac"]\nenvs = ["Pendulum-v1"]\nsteps = 9\n'
        "randomize = [{}, {g = [5, 15], action_delay = 1}]\n"
    )
    assert [job.name for job in read_sweep(path)] == [
        "Pendulum-v1_sac_seed0",
        "Pendulum-v1_sac+action_delay=1+g=5..15_seed0",
    ]
    (job,) = read_sweep(path, randomize={"g": 3})
    assert job.settings == RunSettings("sac", "Pendulum-v1", randomize={"g": (3.0, 3.0)})
    with pytest.raises(ValueError, match="randomize holds 'g=3' more than once"):
        read_sweep(path, randomize=[{"g": 3}, {"g": [3, 3]}])


def test_long_names_are_cut_and_stay_distinct():
    shared = {"action_noise": [0.1 / 3, 1 / 3], "g": [1 / 3, 100 / 3]}
    variants = [shared | {"random_actions": level} for level in (0.1, 0.2)]
    names = {job.name for job in plan_sweep("sac", "Pendulum-v1", steps=9, randomize=variants)}
    assert len(names) == 2
    assert max(map(len, names)) < 100
