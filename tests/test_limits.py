"""Each limit in the manual is real, and is met before anything large is allocated."""

import re
import tracemalloc
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import scipy.sparse
from gymnasium import spaces

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import learners, runs, search, sweeps
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_baselines.reproduce import bandits
from meta_pomdp_baselines.runs.csv_files import read_curve
from meta_pomdp_gym.envs.tabular import grid_problem
from tests.public_calls import BANDIT, MDP, MOVES, REWARD, TORQUE, idle, pendulum

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"


def many(*shape, value=0.5):
    """An array of any size that takes no memory."""
    return np.broadcast_to(value, shape)


def large_file(name, size):
    """A file of zeros that takes no space on the disk."""
    with Path(name).open("wb") as file:
        file.truncate(size + 1)
    return Path(name)


def zip_that_unpacks_to(size, member):
    with zipfile.ZipFile("bomb.zip", "w") as archive:
        archive.writestr(member, "")
        archive.getinfo(member).file_size = size + 1
    return "bomb.zip"


def long_mdp():
    return mpg.TabularMDP(MOVES, [1, 0], 10_000)


# The calls that go past each limit, by the words with which the limit's row begins.
PAST_THE_LIMIT = {
    "`horizon` of a tabular": [
        lambda: mpg.TabularMDP(MOVES, [1, 0], 100_001),
        lambda: grid_problem(2, horizon=100_001),
    ],
    "entries of any array": [
        lambda: mpg.TabularMDP(many(8000, 2, 8000), [1], 1),
        lambda: mpg.TabularMDP(scipy.sparse.coo_array((10**9, 10**5)), [1], 1),
        lambda: mpg.GoalProblem.bandit(many(10**9)),
        lambda: mpg.TrajectoryProblem(long_mdp(), [], many(10**4, value=1e-4)),
        lambda: mpg.minimax(MDP, many(10**8, 2, 2)),
        lambda: mpg.RobustSet(many(10**9)),
        lambda: mpg.RobustSet(REWARD[0]).boundary(10**9),
        lambda: mpg.RobustSet(REWARD[0]).worst_case(many(10**9, 2)),
        lambda: mpg.reward_for_policy(many(10**9, 2)),
        lambda: grid_problem(1000),
        lambda: gym.make(BANDIT, arms=10**9),
        lambda: gym.make_vec(BANDIT, 10**9),
        lambda: gym.make_vec(BANDIT, 200, arms=10**6, problem_seed=range(200)),
        lambda: mpw.Targets(range(10**9)),
        lambda: mpg.GoalProblem.bandit(range(10**9)),
        lambda: mpw.TabularPolicy(many(10**9, 2)),
        lambda: learners.maxent_bandit(many(10**9), 1),
        lambda: learners.maxent_bandit(many(10**5), range(10**4)),
        lambda: bandits.run_figure1(Path(), problems=10**7),
    ],
    "`episodes` of": [
        lambda: mpw.evaluate(pendulum, idle, episodes=10**8 + 1),
        lambda: mpw.stress_test(pendulum, idle, episodes=10**8 + 1),
    ],
    "`horizon` of `ObserveStep`": [lambda: mpw.ObserveStep(pendulum(), 10**7 + 1)],
    "`workers`": [lambda: mpw.stress_test(pendulum, idle, episodes=1, workers=1025)],
    "`points` of `dynamics_grid`": [
        lambda: mpw.dynamics_grid(pendulum, idle, {}, episodes=1, points=101)
    ],
    "`points` of `worst_dynamics`": [
        lambda: mpw.worst_dynamics(
            pendulum, idle, {"action_noise": (0, 1)}, episodes=1, points=100_001
        )
    ],
    "steps of `ObservationDelay`": [lambda: mpw.ObservationDelay(pendulum(), 1001)],
    "counts of": [lambda: mpw.CountAdversary(spaces.MultiDiscrete([10] * 8))],
    "arms of": [lambda: gym.make("MetaPOMDP/RobustBandit-v0", arms=10**6 + 1)],
    "`eval_episodes`": [lambda: runs.RunSettings("sac", "Ant-v5", eval_episodes=10**6 + 1)],
    "numbers in": [
        lambda: mpw.GaussianAdversary(TORQUE, spaces.Box(0, 1, (1025,))),
        lambda: mpw.NeuralAdversary(TORQUE, spaces.Box(0, 1, (1025,))),
    ],
    "discrete actions of": [lambda: mpw.NeuralAdversary(spaces.Discrete(4097))],
    "terms of": [lambda: mpw.TermWeights(dict.fromkeys(map(str, range(17)), (0, 1)))],
    "`draws` of": [lambda: mpw.SearchReward(gym.make(BANDIT), draws=10**6 + 1)],
    "width of": [lambda: search.SearchSettings(hidden=[4097])],
    "a saved search": [
        lambda: search.LearnedSearch.load(large_file("search.npz", 2 << 30)),
        lambda: search.LearnedSearch.load(zip_that_unpacks_to(2 << 30, "search.npy")),
    ],
    "runs in a sweep": [lambda: sweeps.plan_sweep("sac", "Ant-v5", "0-999999999", steps=1)],
    "a map or a belief": [
        lambda: grid_problem(map=large_file("map.txt", 32 << 20)),
        lambda: gym.make(BANDIT, belief=large_file("belief.csv", 32 << 20)),
    ],
    "a sweep file": [lambda: sweeps.read_sweep(large_file("sweep.toml", 1 << 20))],
    "a run's": [lambda: runs.RunFolder(large_file("run.json", 16 << 20).parent)],
    "a curve": [lambda: read_curve(large_file("curve.csv", 256 << 20))],
    "a model's zip": [
        lambda: load_policy(large_file("model.zip", 2 << 30)),
        lambda: load_policy(zip_that_unpacks_to(2 << 30, "data")),
    ],
    "a saved adversary": [
        lambda: mpw.load_adversary(large_file("saved.npz", 2 << 30)),
        lambda: mpw.load_adversary(zip_that_unpacks_to(2 << 30, "header.npy")),
    ],
}


def documented_limits():
    rows = re.findall(r"^\| (.+?) \| (\d.*?) \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return dict(rows)


def test_every_documented_limit_is_tried():
    assert all(row.startswith(tuple(PAST_THE_LIMIT)) for row in documented_limits())


@pytest.mark.parametrize(
    ("words", "call"), [(words, call) for words, calls in PAST_THE_LIMIT.items() for call in calls]
)
def test_input_past_a_limit_is_refused_before_it_takes_memory(words, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (limit,) = (limit for row, limit in documented_limits().items() if row.startswith(words))
    with pytest.raises(ValueError, match=rf" {limit}(?!,?\d)"):
        call()  # Once untraced, for whatever it imports.
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=limit):
            call()
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()
