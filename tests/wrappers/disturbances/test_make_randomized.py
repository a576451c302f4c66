"""A randomized episode is one of the plain task, made and wrapped with the drawn values."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import meta_pomdp_gym  # noqa: F401
import meta_pomdp_wrappers as mpw
from meta_pomdp_wrappers.disturbances import DISTURBANCES

PENDULUM = "Pendulum-v1"


def rewards(env, seed=None, steps=12):
    observation, found = env.reset(seed=seed)[0], []
    for noise in np.random.default_rng(0).normal(size=(steps, *env.action_space.shape)):
        observation, reward, *_ = env.step(np.float32(np.tanh(noise + observation[-1])))
        found.append(reward)
    return found


def drawn(env, name, episodes=60):
    return [(env.reset(seed=None if n else 0), env.arguments[name])[1] for n in range(episodes)]


def test_an_episode_is_that_of_the_task_with_the_drawn_values():
    ranges = {"action_delay": (0, 2), "mass": (0.7, 1.3), "ctrl_cost_weight": (0, 1)}
    env = mpw.make_randomized("Hopper-v5", ranges, env_kwargs={"frame_skip": 2})
    seen = set()
    for seed in range(4):
        actual = rewards(env, seed)
        delay, factor = env.get_wrapper_attr("level"), env.get_wrapper_attr("factor")
        plain = gym.make("Hopper-v5", frame_skip=2, **env.arguments)
        assert actual == rewards(mpw.ActionDelay(mpw.ScaleMass(plain, factor), delay), seed)
        seen |= {factor, env.arguments["ctrl_cost_weight"]}
    assert len(seen) == 8


def test_every_kind_takes_a_range():
    bare = rewards(gym.make("Hopper-v5"), 0, steps=400)
    for key in DISTURBANCES:
        env = mpw.make_randomized("Hopper-v5", {key: (1, 2) if "delay" in key else (0.5, 0.9)})
        assert rewards(env, 0, steps=400) != bare, key


def test_the_tasks_signature_decides_between_whole_and_real_numbers():
    values = drawn(mpw.make_randomized(PENDULUM, {"g": [5, 15]}), "g", 200)
    assert len(set(values)) == 200
    assert np.quantile(values, [0, 0.5, 1]) == pytest.approx([5, 10, 15], abs=1)
    for task, name in [
        ("MetaPOMDP/RobustHopper-v0", "frame_skip"),
        (PENDULUM, "max_episode_steps"),
    ]:
        assert set(drawn(mpw.make_randomized(task, {name: (2, 4)}), name, 20)) == {2, 3, 4}


def test_an_argument_wins_over_a_kind_of_the_same_name():
    env = mpw.make_randomized(lambda mass=1.0: gym.make(PENDULUM, g=mass), {"mass": 3})
    assert rewards(env, 0) == rewards(gym.make(PENDULUM, g=3), 0)


def test_the_order_of_the_keys_does_not_matter():
    ranges = {"random_actions": 0.5, "g": (5, 15), "action_noise": (0, 1)}
    first, second = (
        mpw.make_randomized(PENDULUM, each) for each in (ranges, dict(reversed(ranges.items())))
    )
    assert rewards(first, 0) == rewards(second, 0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_serves_for_training():
    env = mpw.make_randomized(PENDULUM, {"g": (5, 15), "observation_noise": (0, 0.2)})
    check_env(env, skip_render_check=True)
    check_for_sb3(env)
    remade = gym.make(env.spec)
    assert [rewards(remade, 1), rewards(remade)] == [rewards(env, 1), rewards(env)]
    assert rewards(pickle.loads(pickle.dumps(env))) == rewards(env)
    assert mpw.get_task_info(env).task_id == PENDULUM


def test_the_adversary_scores_the_policys_own_actions_and_outlives_each_instance():
    def bonuses(env, seed):
        env.reset(seed=seed)
        return [
            env.step(1)[4]["log_q"],
            *((env.reset(), env.step(1))[1][4]["log_q"] for _ in "123"),
        ]

    env = mpw.make_randomized("MetaPOMDP/RobustBandit-v0", {"noise": (0, 1), "random_actions": 1})
    # Five arms start with one count each, and every pull adds one to arm 1.
    expected = np.log([1 / 5, 2 / 6, 3 / 7, 4 / 8])
    assert bonuses(env, 0) == pytest.approx(expected)
    assert bonuses(env, 1) == pytest.approx(expected)


def test_regret_is_not_weighted_by_the_belief_of_one_instance():
    def bandit(first=0.5):
        return gym.make("MetaPOMDP/Bandit-v0", belief=[first, 1 - first])

    def make():
        return mpw.make_randomized(bandit, {"first": (0.01, 0.99)})

    report = mpw.evaluate_regret(make, mpw.TabularPolicy([[[0.8, 0.2]]]), episodes=600, seed=0)
    assert report.regret.value == pytest.approx(0.5 / 0.8 + 0.5 / 0.2, abs=0.5)


def test_each_instance_is_closed():
    made, closed = [], []

    def make(g=10.0):
        made.append(env := gym.make(PENDULUM, g=g))
        env.close = lambda: closed.append(env)
        return env

    with mpw.make_randomized(make, {"g": (5, 15)}) as env:
        drawn(env, "g", 3)
    assert set(map(id, closed)) == set(map(id, made))


@pytest.mark.parametrize(
    ("task", "ranges", "cause"),
    [
        (PENDULUM, {"gee": 1}, "neither an argument of the task nor one of mass"),
        (PENDULUM, {"g": (15, 5)}, "low <= high"),
        (PENDULUM, {"g": []}, "low <= high"),
        (PENDULUM, {"g": "5"}, "must be a number"),
        (PENDULUM, [("g", 5)], "must map names"),
        (PENDULUM, {"action_delay": (-1, 2)}, "at least 0"),
        (PENDULUM, {"action_delay": (0, 1.5)}, "whole number"),
        (PENDULUM, {"mass": (0.7, 1.3)}, "no MuJoCo model; its arguments are render_mode, g"),
        ("Hopper-v5", {"mass": (0, 1)}, "positive"),
        ("Hopper-v5", {"frame_skip": (1.5, 3)}, "takes an integer"),
        ("CartPole-v1", {"action_noise": 0.1}, "continuous actions"),
        ("MetaPOMDP/RobustBandit-v0", {"arms": (5, 6)}, "changes the task's spaces"),
        (gym.make(PENDULUM), {"g": 5}, "an id or a factory"),
    ],
)
def test_bad_input_is_refused(task, ranges, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        mpw.make_randomized(task, ranges)
