import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import scipy
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO, SAC
from stable_baselines3.common import env_checker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from meta_pomdp_gym.envs.robust import RobustMujocoEnv
from meta_pomdp_gym.registry import ROBUST
from meta_pomdp_wrappers import AdversarialReward, TabularPolicy
from meta_pomdp_wrappers.adversaries import CountAdversary, GaussianAdversary, NeuralAdversary
from tests.wrappers.adversaries.tasks import play, small

BANDIT, HOPPER = "MetaPOMDP/RobustBandit-v0", "MetaPOMDP/RobustHopper-v1"
IDS = list(ROBUST)


@pytest.mark.parametrize("name", ["HalfCheetah", "Hopper", "Walker2d", "Ant"])
@pytest.mark.parametrize("version", [0, 1])
def test_it_is_the_task_less_a_fifth_of_log_q(name, version):
    bare = play(gym.make(f"{name}-v5", ctrl_cost_weight=0.3), 30, seed=0)
    env = gym.make(f"MetaPOMDP/Robust{name}-v{version}", ctrl_cost_weight=0.3)
    for ours, theirs in zip(play(env, 30, seed=0), bare, strict=True):
        log_q = ours[4].pop("log_q")
        assert ours[4].pop("nominal_reward") == theirs[1]
        np.testing.assert_equal(ours, (theirs[0], theirs[1] - 0.2 * log_q, *theirs[2:]))
    assert env.spec.max_episode_steps == 1000
    assert env.get_wrapper_attr("task_info").task_id == f"{name}-v5"
    kind, memory = [(GaussianAdversary, 2000), (NeuralAdversary, 50_000)][version]
    env.reset(seed=0)
    expected = kind(env.action_space, env.observation_space, memory=memory)
    assert env.get_wrapper_attr("adversary") == expected
    assert env.metadata == env.unwrapped.metadata
    assert RobustMujocoEnv.metadata["render_modes"] == env.metadata["render_modes"]


def test_temperature_zero_is_the_bare_task_up_to_its_step_limit():
    ours = play(gym.make("MetaPOMDP/RobustHalfCheetah-v1", temperature=0), 1000, seed=0)
    bare = play(gym.make("HalfCheetah-v5"), 1000, seed=0)
    assert [step[1:4] for step in ours] == [step[1:4] for step in bare]
    assert ours[-1][3]


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity)")
def test_spec_pickle_vector_and_checkers(env_id):
    env = gym.make(env_id, temperature=0.7)
    first = play(env, 5, seed=0)
    unpickled = pickle.loads(pickle.dumps(env))
    assert unpickled.get_wrapper_attr("adversary") == env.get_wrapper_attr("adversary")
    rebuilt = gym.make(type(env.spec).from_json(env.spec.to_json()))
    assert rebuilt.spec == unpickled.spec == env.spec
    for other in (unpickled, rebuilt):
        np.testing.assert_equal(play(other, 5, seed=0), first)
    assert gym.make_vec(env.spec, 2).get_attr("temperature") == (0.7, 0.7)
    assert env.get_wrapper_attr("task_info").adversary_temperature == 0.7
    check_env(env, skip_render_check=True)
    env_checker.check_env(env)


@pytest.mark.parametrize("env_id", [HOPPER, "MetaPOMDP/RobustHopper-v0"])
def test_the_default_adversary_learns_a_policy_that_reads_the_observation(env_id):
    bonuses = []
    for settings in (None, {"observation_space": None}):
        env = gym.make(env_id, adversary=settings)
        observation, _ = env.reset(seed=0)
        log_q = []
        for _ in range(1200):
            action = np.clip(0.5 * observation[-3:] + [0.3, -0.2, 0.1], -1, 1)
            observation, _, terminated, truncated, info = env.step(action)
            log_q.append(info["log_q"])
            if terminated or truncated:
                observation, _ = env.reset()
        bonuses.append(-np.mean(log_q[-400:]))
    assert bonuses[0] < bonuses[1] - 1


def test_a_model_as_the_adversary_survives_spec_and_pickle():
    model = SAC("MlpPolicy", "Hopper-v5", buffer_size=20, learning_starts=2, **small()).learn(4)
    env = gym.make(HOPPER, adversary=model)
    expected = play(AdversarialReward(gym.make("Hopper-v5"), model, 0.2), 3, seed=0)
    for each in (env, gym.make(env.spec), pickle.loads(pickle.dumps(env))):
        np.testing.assert_equal(play(each, 3, seed=0), expected)


def test_the_spec_keeps_a_learner_as_it_was_passed():
    adversary = CountAdversary(gym.spaces.Discrete(5))
    env = gym.make(BANDIT, adversary=adversary)
    adversary.learn(None, [0])
    play(env, 5)
    assert gym.make(env.spec).get_wrapper_attr("adversary") == CountAdversary(env.action_space)


def test_the_bandit_pays_the_maxent_value_to_the_maxent_policy():
    env = gym.make(BANDIT, problem_seed=3)
    means = np.random.default_rng(3).standard_normal(5)
    policy = scipy.special.softmax(means)
    env.reset(seed=0)
    paid, noise = [], []
    for arm in np.random.default_rng(0).choice(5, 10_000, p=policy):
        _, reward, terminated, _, info = env.step(arm)
        assert terminated
        paid.append(reward)
        noise.append(info["nominal_reward"] - means[arm])
        env.reset()
    # Three standard errors.
    assert np.mean(paid) == pytest.approx(scipy.special.logsumexp(means), abs=0.03)
    assert np.std(noise) == pytest.approx(1, abs=0.021)

    exact = gym.make(BANDIT, problem_seed=3, noise=0, adversary=TabularPolicy([[policy]]))
    assert [step[1] for step in play(exact, 9)] == pytest.approx(
        [scipy.special.logsumexp(means)] * 9
    )


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_stock_sb3_trains_in_subprocesses(env_id):
    envs = make_vec_env(
        f"meta_pomdp_gym:{env_id}",
        2,
        vec_env_cls=SubprocVecEnv,
        vec_env_kwargs={"start_method": "fork"},
    )
    try:
        if env_id == BANDIT:
            PPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, **small()).learn(16)
        else:
            SAC("MlpPolicy", envs, buffer_size=16, learning_starts=12, **small()).learn(16)
        states = [adversary.state_dict() for adversary in envs.get_attr("adversary")]
    finally:
        envs.close()
    if "ring" in states[0]:
        assert [np.count_nonzero(state["ring"].any(axis=1)) for state in states] == [8, 8]
    else:
        (steps,) = {"visits", "filled"} & set(states[0])
        assert [np.sum(state[steps]) for state in states] == [8, 8]


def test_only_a_mujoco_task_imports_mujoco():
    code = f"import sys, gymnasium; gymnasium.make('meta_pomdp_gym:{BANDIT}'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "meta_pomdp_gym.envs.robust" in modules
    assert "mujoco" not in modules


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"arms": 10**9}, "arms must be at most"),
        ({"problem_seed": -1}, "problem_seed must be at least 0"),
        ({"noise": float("nan")}, "noise must be finite"),
        ({"adversary": {"prior": 0}}, "prior must be positive"),
    ],
)
def test_bad_arguments_name_the_cause(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(BANDIT, **kwargs)


def test_the_bandit_refuses_an_option():
    with pytest.raises(ValueError, match="target"):
        gym.make("MetaPOMDP/RobustBandit-v0").reset(options={"target": 1})
