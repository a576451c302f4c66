import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import meta_pomdp_gym as mpg
from tests.gym.envs.tabular.zoo import KINDS, A, random_problem, wrapped

BANDIT, TABULAR = "MetaPOMDP/Bandit-v0", "MetaPOMDP/Tabular-v0"


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), stochastic=st.booleans())
def test_native_stepping_is_the_rule_of_the_wrapper(kind, seed, stochastic):
    problem = random_problem(kind, seed, stochastic=stochastic)
    native, reference = gym.make(TABULAR, problem=problem, max_attempts=6), wrapped(problem, 6)
    rng = np.random.default_rng(seed)
    for episode in range(9):
        start = {"seed": episode, "options": {"target": episode % problem.n_targets}}
        assert native.reset(**start) == reference.reset(**start)
        done = False
        while not done:
            action = rng.integers(A)
            ours, theirs = native.step(action), reference.step(action)
            assert ours == theirs
            assert list(map(type, ours)) == [int, float, bool, bool, dict]
            assert list(map(type, ours[4].values())) == [bool, int, bool]
            done = ours[2] or ours[3]


def test_the_example_episode_of_appendix_d():
    env = gym.make("MetaPOMDP/TwoStep-v0")
    env.reset(options={"target": 0})
    up, down = 0, 1
    steps = [env.step(action)[:3] for action in (up, down, up, up)]
    assert steps == [(5 + 1, 0, False), (0, -1, False), (5 + 1, 0, False), (10 + 3, 0, True)]


def test_a_forced_target_lasts_for_one_episode():
    env = gym.make(BANDIT, belief=[1, 0])
    env.reset(seed=0, options={"target": 1})
    assert env.step(1)[2]
    env.reset()
    assert env.step(0)[2]


def test_an_impossible_target_is_not_hit_in_a_terminal_state():
    mdp = mpg.TabularMDP([[[0, 1]], [[0, 1]]], [1, 0], horizon=2, terminal=[1])
    problem = mpg.TrajectoryProblem(mdp, [[0, 1, 1], [0, 1, 0]], belief=[1, 0])
    env = gym.make(TABULAR, problem=problem)
    for target, success in enumerate([True, False]):
        env.reset(options={"target": target})
        assert env.step(0)[4] == {"attempt_ended": True, "attempts": 1, "is_success": success}


@pytest.mark.parametrize("env_id", [BANDIT, "MetaPOMDP/BanditMaxEnt-v0"])
@pytest.mark.parametrize("action", [-1, 5, 1.0, "1", None, [1], np.array([1]), 2**70])
def test_an_action_outside_the_space_is_refused_and_changes_nothing(env_id, action):
    env = gym.make(env_id, belief=[0, 1, 0, 0, 0])
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"outside the action space Discrete\(5\)"):
        env.step(action)
    # SB3 predicts 0-d arrays.
    assert env.step(np.array(1))[:3] == (1, 0.0, True)


@pytest.mark.parametrize("env_id", [BANDIT, "MetaPOMDP/BanditMaxEnt-v0"])
def test_stepping_needs_a_running_episode(env_id):
    env = gym.make(env_id, belief=[1.0]).unwrapped
    for _ in range(2):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)
        env.reset()
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": 5}, "target must be at most 4"),
        ({"target": -1}, "target must be at least 0"),
        ({"target": 1.0}, "target must be an integer"),
        ({"targt": 1}, "options may hold 'target'.*'targt'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gym.make(BANDIT).reset(options=options)
