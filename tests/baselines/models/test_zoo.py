"""Run folders of RL Baselines3 Zoo. The reference is a loop over SB3's own wrappers."""

import shutil
from collections import OrderedDict
from copy import deepcopy
from functools import partial
from itertools import cycle

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from sb3_contrib import ARS, TQC, RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.models import load_policy, zips
from meta_pomdp_baselines.models.zoo import recorded_returns, zoo_env_id
from tests.baselines.models.test_load_policy import rename_weights, replace_entry
from tests.wrappers.policies.test_pickling import assert_travels
from tests.wrappers.policies.test_sb3 import FLAT, SKEWED, sample
from tests.wrappers.policies.test_sb3_contrib import Uneven, episodes_of, make
from tests.wrappers.toy import Echo

TIME = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
STACK = "stable_baselines3.common.vec_env.VecFrameStack"
pendulum = partial(gym.make, "Pendulum-v1", max_episode_steps=6)


class Replay(gym.Wrapper):
    """Shows the observations that it is given, in place of the task's."""

    def reset(self, **kwargs):
        first, _ = self.env.reset(**kwargs)
        self.left = cycle(getattr(self, "script", [first]))
        return deepcopy(next(self.left)), {}

    def step(self, action):
        return deepcopy(next(self.left)), 0.0, False, False, {}


class Run:
    """Writes a run as the zoo does, and wraps its task in the zoo's order."""

    def __init__(self, path, settings, algorithm=PPO, task=pendulum, time=None, **kwargs):
        self.path, self.task = path, Replay(task())
        # `TimeFeatureWrapper` edits the space of what it wraps.
        self.task.observation_space = deepcopy(self.task.observation_space)
        env = self.task if time is None else TimeFeatureWrapper(self.task, **time)
        envs = DummyVecEnv([lambda: env])
        if "vec_env_wrapper" in settings:
            envs = VecFrameStack(envs, 2)
        (folder := path / "Pendulum-v1").mkdir(parents=True)
        if settings.get("normalize"):
            envs = VecNormalize(envs, training=False)
            for rms in envs.obs_rms.values() if isinstance(envs.obs_rms, dict) else [envs.obs_rms]:
                rms.update(np.random.default_rng(0).normal(0.3, 0.5, (3, *rms.mean.shape)))
            envs.save(folder / "vecnormalize.pkl")
        self.envs = VecFrameStack(envs, n) if (n := settings.get("frame_stack")) else envs
        self.model = make(algorithm, envs.observation_space, env=self.envs, **kwargs)
        self.model.save(path / "Pendulum-v1.zip")
        self.settings = folder / "config.yml"
        self.settings.write_text(yaml.dump(OrderedDict(settings)))

    def assert_acts_as(self, policy, env):
        for episode in episodes_of(env, policy, 18 if callable(env) else 4):
            self.task.script, state = [step[0] for step in episode], None
            seen = self.model.env.reset()
            for _, action, _ in episode:
                expected, state = self.model.predict(seen, state, deterministic=True)
                np.testing.assert_allclose(action, expected[0], atol=2e-4)
                seen = self.model.env.step(expected)[0]


BOTH = {"env_wrapper": TIME, "frame_stack": 3, "normalize": True}
RUNS = {
    "time": ({"env_wrapper": [TIME]}, TQC, {}),
    "time held at 1": ({"env_wrapper": [{TIME: {"test_mode": True}}]}, TQC, {"test_mode": True}),
    "a class for a name": ({"env_wrapper": [TimeFeatureWrapper]}, TQC, {}),
    "frames": ({"frame_stack": 2, "normalize": "dict(norm_obs=True)"}, ARS, None),
    "frames beneath": (
        {"vec_env_wrapper": [{STACK: {"n_stack": 2}}], "normalize": True},
        TQC,
        None,
    ),
    "both": (BOTH, TQC, {}),
    "recurrent": (BOTH, RecurrentPPO, {}),
}


@pytest.mark.parametrize(("settings", "algorithm", "time"), RUNS.values(), ids=RUNS)
def test_a_run_acts_on_the_bare_task_as_under_its_wrappers(tmp_path, settings, algorithm, time):
    run = Run(tmp_path, settings, algorithm, time=time)
    run.assert_acts_as(load_policy(tmp_path, deterministic=True), pendulum)
    assert_travels(load_policy(tmp_path), pendulum)


@pytest.mark.parametrize(
    "env",
    [
        lambda: gym.wrappers.DelayObservation(pendulum(), 2),  # Its first observations are zeros.
        gym.make_vec("Pendulum-v1", 3, max_episode_steps=6),
    ],
)
def test_the_history_is_that_of_what_the_policy_is_shown(tmp_path, env):
    Run(tmp_path, BOTH, TQC, time={}).assert_acts_as(load_policy(tmp_path, deterministic=True), env)


@pytest.mark.parametrize(
    ("space", "settings", "time"),
    [
        (spaces.Dict(observation=FLAT, goal=spaces.Box(-1, 1, (2,))), BOTH, {}),
        (spaces.Box(0, 255, (4, 5, 1), np.uint8), {"frame_stack": 3}, None),
        (spaces.Box(0, 255, (1, 4, 5), np.uint8), {"frame_stack": 3}, None),
    ],
)
def test_dicts_and_images_are_stacked_in_episodes_of_any_length(tmp_path, space, settings, time):
    def task():
        return Uneven(space, SKEWED)

    # The task has no time limit, so the one that Pendulum-v1 is registered with counts.
    run = Run(tmp_path, settings, TQC, task, None if time is None else {"max_steps": 200})
    run.assert_acts_as(load_policy(tmp_path, deterministic=True), task)


def test_an_env_that_has_the_wrappers_does_not_get_them_twice(tmp_path):
    Run(tmp_path, BOTH, TQC, time={})

    def timed():
        return TimeFeatureWrapper(pendulum())

    def stacked():
        stack = gym.wrappers.FrameStackObservation(timed(), 3, padding_type="zero")
        return gym.wrappers.FlattenObservation(stack)

    score = partial(mpw.evaluate, episodes=2, seed=0)
    bare = score(pendulum, policy := load_policy(tmp_path))
    assert "given a time feature and a stack of 3 frames" in str(bare)
    for report in (score(timed, policy), score(stacked, policy)):
        np.testing.assert_allclose(report.returns, bare.returns, rtol=1e-6)
        assert "a time feature, so none was added" in str(report)
    with pytest.raises(ValueError, match=r"\(12,\).*\(7,\), with a time feature and a stack"):
        score(Echo(spaces.Box(-1, 1, (7,))), policy)


def test_each_attempt_starts_anew_for_a_model_of_the_plain_task(tmp_path):
    run = Run(tmp_path, BOTH, TQC, time={})
    env = mpw.MetaPOMDP(pendulum(), mpw.Targets([0]), lambda *_: False, max_attempts=2)
    (steps,) = episodes_of(env, load_policy(tmp_path, deterministic=True), 1)
    run.task.script = [steps[6][0]]
    expected, _ = run.model.predict(run.envs.reset(), deterministic=True)
    np.testing.assert_allclose(steps[6][1], expected[0], atol=1e-4)


def test_runs_with_different_wrappers_share_a_stress_test(tmp_path):
    for name in ("time", "frames", "recurrent"):
        Run(tmp_path / name, *RUNS[name][:2], time=RUNS[name][2])
    policies = {path.name: load_policy(path, deterministic=True) for path in tmp_path.iterdir()}
    together = mpw.stress_test(pendulum, policies, episodes=2, seed=0)
    for name, policy in policies.items():
        alone = mpw.stress_test(pendulum, {name: policy}, episodes=2, seed=0)
        returns = (each.estimate(name, "nominal", "return").value for each in (together, alone))
        assert next(returns) == next(returns)


def test_the_hubs_layout_and_a_run_that_was_cut_short(tmp_path):
    run, hub = Run(tmp_path / "run", BOTH, TQC, time={}), tmp_path / "hub"
    shutil.copytree(run.settings.parent, hub)
    (hub / "vecnormalize.pkl").rename(hub / "vec_normalize.pkl")
    (hub / "train_eval_metrics.zip").touch()
    shutil.copy(run.path / "Pendulum-v1.zip", hub / "tqc-Pendulum-v1.zip")
    best = (run.path / "Pendulum-v1.zip").rename(run.path / "best_model.zip")
    for path in (hub, hub / "tqc-Pendulum-v1.zip", best):
        run.assert_acts_as(load_policy(path, deterministic=True), pendulum())
        assert zoo_env_id(path) == "Pendulum-v1"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env_wrapper": [{"rl_zoo3.wrappers.FrameSkip": {"skip": 2}}]}, "wrappers.FrameSkip"),
        ({"env_wrapper": "mine.TimeFeatureWrapper"}, "mine.TimeFeatureWrapper"),
        ({"vec_env_wrapper": "mine.Flip"}, "mine.Flip"),
        ({"env_wrapper": [3]}, "must name wrappers"),
        ({"env_wrapper": [{TIME: {"test_mode": "no"}}]}, "test_mode"),
        ({"frame_stack": "2 * 2"}, "frame_stack"),
        (None, "no names with values"),
    ],
)
def test_what_cannot_be_reproduced_is_named(tmp_path, settings, cause):
    Run(tmp_path, {}).settings.write_text(yaml.dump(settings))
    with pytest.raises(ValueError, match=rf"config\.yml.*{cause}"):
        load_policy(tmp_path)
    if settings and "frame_stack" not in settings:
        assert load_policy(tmp_path, env_wrappers=False)


def test_settings_are_never_evaluated(tmp_path):
    mark = tmp_path / "mark"
    Run(tmp_path, {}).settings.write_text(
        f"a: !!python/object/apply:os.mkdir ['{mark}']\n"
        f"normalize: dict(norm_obs=False, x=open('{mark}', 'w'))\n"
        "b: !!python/module:this ''\n"
        "env_kwargs: {g: 5}\n"
    )
    assert "{'g': 5}" in str(mpw.evaluate(pendulum, load_policy(tmp_path), episodes=1))
    (tmp_path / "Pendulum-v1/args.yml").write_text(yaml.dump(OrderedDict(env_kwargs={"g": 7})))
    assert "{'g': 7}" in str(mpw.evaluate(pendulum, load_policy(tmp_path), episodes=1))
    assert not mark.exists()


def test_the_id_and_the_recorded_returns_are_read_as_data(tmp_path):
    assert zoo_env_id(tmp_path) is recorded_returns(tmp_path) is None
    (folder := tmp_path / "os:MetaPOMDP-Bandit-v0").mkdir()
    (folder / "config.yml").touch()
    assert zoo_env_id(tmp_path) == "MetaPOMDP/Bandit-v0"
    assert recorded_returns(tmp_path) is None
    np.savez(tmp_path / "evaluations.npz", timesteps=[5, 10, 15], results=[[1, 2], [9, 8], [3, 4]])
    names = "", "best_model.zip", "rl_model_5_steps.zip", "rl_model_6_steps.zip"
    found = [recorded_returns(tmp_path / name) for name in names]
    np.testing.assert_equal(found, [[3, 4], [9, 8], [1, 2], None])
    np.savez(tmp_path / "evaluations.npz", timesteps=[5], results=np.array([[1]], object))
    with pytest.raises(ValueError, match=r"cannot read .*evaluations\.npz"):
        recorded_returns(tmp_path)


def test_old_and_foreign_zips(tmp_path, monkeypatch):
    model, path = make(ARS, name="LinearPolicy"), tmp_path / "model.zip"
    model.save(path)
    rename_weights(path, lambda name: name.replace(".0.", "."))
    expected, _ = model.predict(batch := sample(FLAT))
    np.testing.assert_allclose(load_policy(path).mode(batch), expected, atol=1e-5)
    with monkeypatch.context() as patch:
        patch.setattr(zips, "find_spec", lambda name: None)
        with pytest.raises(ValueError, match="pip install sb3-contrib"):
            load_policy(path)
    for key in ("model_class", "goal_selection_strategy"):
        replace_entry(path, key, "")
    with pytest.raises(ValueError, match=r"HER class of SB3 1\.0"):
        load_policy(path)
