"""Runs and their evaluation follow a task's record, whatever id it is registered under."""

import json
import sys

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.cli.scoring import Evaluation
from meta_pomdp_baselines.runs import RunFolder, RunSettings, learner, train
from meta_pomdp_baselines.tasks import registered_info
from meta_pomdp_gym.envs.continuous.task import ContinuousEnv, ContinuousMaxEntEnv
from meta_pomdp_gym.envs.robust import RobustMujocoEnv
from tests.baselines.runs.toy_runs import Drift, result, tiny

MINE, SEARCH = "Mine-v0", "MetaPOMDP/ContinuousBandit-v0"
VARIANT = "MetaPOMDP/ContinuousBanditMaxEnt-v0"


@pytest.fixture
def register(monkeypatch):
    def register(entry_point, **kwargs):
        monkeypatch.setitem(gym.registry, MINE, EnvSpec(MINE, entry_point, kwargs=kwargs))
        return MINE

    return register


class Passing(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)

    def __str__(self):
        return "a task"


class Shifted(gym.Wrapper):
    def reset(self, **kwargs):
        observation, info = self.env.reset(**kwargs)
        return observation + 0.5, info


@pytest.mark.parametrize(
    ("ours", "entry_point"),
    [
        (VARIANT, ContinuousMaxEntEnv),
        (VARIANT, lambda **kwargs: Passing(ContinuousMaxEntEnv(**kwargs))),
        (SEARCH, ContinuousEnv),
    ],
)
def test_another_id_gives_the_same_run_and_the_same_report(ours, entry_point, register, tmp_path):
    mine = register(entry_point, task="ContinuousBandit", max_attempts=7)
    folders = tmp_path / "ours", tmp_path / "mine"
    train(tiny(env=ours, env_kwargs={"max_attempts": 7}), folders[0], steps=40)
    assert "regret" in train(tiny(env=mine), folders[1], steps=40).curve()
    assert result(folders[0]) == result(folders[1])
    first, second = (Evaluation.open({"run": [folder]}).score(20, seed=0) for folder in folders)
    assert str(first) == str(second)
    if ours == VARIANT:
        assert Evaluation.open({"run": [folders[1]]}, env=SEARCH).env_kwargs == {"max_attempts": 7}


def test_a_variant_that_observes_otherwise_is_not_scored_on_the_plain_search(
    register, tmp_path, caplog
):
    run = train(
        tiny(env=register(lambda: Shifted(ContinuousMaxEntEnv("ContinuousBandit")))),
        tmp_path,
        steps=5,
    )
    assert run.settings.temperature == 1
    assert "regret" not in run.curve()
    assert "scored by its return" in caplog.text


def test_a_users_variant_is_scored_on_the_meta_pomdp_that_it_names(register, tmp_path):
    class Mine(Drift):
        task_info = mpw.TaskInfo(
            kind="maxent",
            temperature=0.5,
            meta_pomdp_id="tests.baselines.runs.toy_runs:Search-v0",
            meta_pomdp_kwargs={"reward": True},
        )

    run = train(tiny(env=register(Mine)), tmp_path, steps=5)
    assert (run.settings.temperature, run.record.hyperparameters["gamma"]) == (0.5, 1)
    assert run.curve()["regret"].tolist() == [1, 1]


def test_a_run_is_scored_at_the_temperature_of_any_adversary(register):
    def opposed(weight=0.7):
        return mpw.AdversarialReward(
            task := Drift(), mpw.GaussianAdversary(task.action_space), weight
        )

    assert RunSettings("sac", register(opposed)).temperature == 0.7
    assert RunSettings("sac", MINE, env_kwargs={"weight": 0.4}).temperature == 0.4
    assert RunSettings("sac", MINE, env_kwargs={"weight": 0}).temperature == 0.2
    assert (
        RunSettings("sac", register(RobustMujocoEnv, task="Hopper-v5", temperature=0.3)).temperature
        == 0.3
    )
    with RunSettings("sac", MINE, temperature=0.6).make_env() as env:
        assert mpw.get_task_info(env).adversary_temperature == 0.6


def test_settings_make_a_task_once_and_only_if_it_may_have_a_record(register):
    made = []

    class Counted(Drift):
        def __init__(self):
            super().__init__()
            made.append(self)

    for entry_point, count in [(Counted, 0), (lambda: Counted(), 1)]:
        register(entry_point)
        assert {RunSettings("sac", MINE, seed).temperature for seed in range(3)} == {0.2}
        assert len(made) == count


@pytest.mark.parametrize(
    ("env_id", "task_id"),
    [
        ("MetaPOMDP/ContinuousBanditMaxEnt", VARIANT),
        ("meta_pomdp_gym:" + VARIANT, VARIANT),
        ("Nope", None),
        ("no_such_module:Nope-v0", None),
    ],
)
def test_an_id_is_looked_up_as_gym_make_would(env_id, task_id):
    assert registered_info(env_id, {}).task_id == task_id


def test_a_run_says_when_it_is_not_at_its_tasks_temperature(tmp_path, caplog):
    train(tiny(env=VARIANT, temperature=0.2), tmp_path, steps=5)
    assert "trains at temperature 0.2" in caplog.text


def test_a_folder_without_a_temperature_imports_nothing(tmp_path, monkeypatch):
    path = train(tiny(), tmp_path / "run", steps=5).path / "run.json"
    record = json.loads(path.read_text())
    record["settings"] |= {"env": "named_by_the_folder:Task-v0", "temperature": None}
    path.write_text(json.dumps(record))
    (tmp_path / "named_by_the_folder.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match=r"is damaged.*temperature"):
        RunFolder(path.parent)
    assert "named_by_the_folder" not in sys.modules


def test_an_extension_asks_for_the_device_that_the_run_last_used(tmp_path, monkeypatch):
    device = train(tiny(), tmp_path, steps=5).record.starts[-1]["device"]
    asked, make_agent = [], learner.make_agent

    def spy(*args, **kwargs):
        asked.append(kwargs.get("device"))
        return make_agent(*args, **kwargs)

    monkeypatch.setattr(learner, "make_agent", spy)
    train(tiny(), tmp_path, steps=10)
    assert asked == [device]
