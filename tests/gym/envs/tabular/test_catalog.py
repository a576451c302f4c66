import gymnasium as gym
import numpy as np
import pytest

import meta_pomdp_gym as mpg
from meta_pomdp_gym.envs.tabular import grid_problem


def make(name, **arguments):
    return gym.make(f"MetaPOMDP/{name}-v0", **arguments).unwrapped


@pytest.mark.parametrize(
    ("name", "arguments", "optimum"),
    [
        ("Bandit", {"belief": [0.5, 0.3, 0.2]}, 2.896950),
        ("TwoStep", {}, 2),
        ("GridWorld", {}, 25),
        ("FourRooms", {}, 104),
        ("GridWorld", {"map": ["S.4", "1#4"]}, 25 / 9),
        ("GridWorld", {"size": 1}, 1),
    ],
)
def test_optima(name, arguments, optimum):
    assert make(name, **arguments).optimum == pytest.approx(optimum, abs=1e-6)


def test_the_worse_policy_of_appendix_d_needs_three_attempts():
    policy = [[2 / 3, 1 / 3], [0.5, 0.5], [1, 0], [1, 0], [1, 0]]
    assert mpg.expected_attempts(make("TwoStep").problem, policy) == pytest.approx(3)


@pytest.mark.parametrize("name", ["Bandit", "GridWorld", "FourRooms", "Tabular"])
def test_problem_seed_picks_the_problem_and_reset_does_not(name):
    first, again, other = (make(name, problem_seed=seed) for seed in (1, 1, 2))
    again.reset(seed=5)
    np.testing.assert_array_equal(first.belief, again.belief)
    assert not np.array_equal(first.belief, other.belief)


def test_a_grid_without_slip_moves_as_frozen_lake_does():
    lake = gym.make("FrozenLake-v1", desc=["SFF", "FFF", "FFF"], is_slippery=False)
    expected = mpg.TabularMDP.from_gymnasium(lake, horizon=4).transitions.toarray()
    np.testing.assert_array_equal(grid_problem(3).mdp.transitions.toarray(), expected)


def test_a_slip_is_a_random_move_and_walls_block_it():
    mdp = grid_problem(map=["#.#", ".S.", "###"], slip=0.4).mdp
    start, right = 2, 2
    np.testing.assert_allclose(mdp.transitions.toarray()[start * 4 + right], [0.1, 0.1, 0.1, 0.7])


def test_several_starts_are_equally_likely():
    assert grid_problem(map=["S.S"]).mdp.initial.tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize(
    "rows", [["S...."], ["...", ".S.", "..."], ["S.#.", "#.#."], ["S#.", "..."]]
)
def test_the_default_horizon_is_the_shortest_that_can_end_in_any_cell(rows):
    horizon = grid_problem(map=rows).mdp.horizon
    reachable = grid_problem(map=rows, horizon=40).mdp.reachable()
    assert (reachable[horizon] == reachable[-1]).all()
    assert (reachable[horizon - 1] != reachable[-1]).any()


def test_the_default_belief_leaves_out_cells_where_no_attempt_ends():
    assert grid_problem(map=["S..#."], horizon=1).belief.tolist() == [0.5, 0.5, 0, 0]


def test_a_belief_has_an_entry_a_state_or_the_shape_of_the_map():
    for belief in ([0.2, 0.3, 0.5], [[0.2, 0], [0.3, 0.5]]):
        assert grid_problem(map=["S#", ".."], belief=belief).belief.tolist() == [0.2, 0.3, 0.5]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Bandit", {"belief": [0.5, 0.6]}, "belief must sum to 1"),
        ("Bandit", {"belief": [np.nan, 1]}, "belief must be finite"),
        ("Bandit", {"belief": []}, "belief must be a non-empty"),
        ("Bandit", {"belief": [1], "arms": 2}, "arms is 2, but belief has 1"),
        ("Bandit", {"arms": 10**12}, "too large"),
        ("Bandit", {"problem_seed": [1, 2]}, "problem_seed must be an integer"),
        ("Bandit", {"max_attempts": 0}, "max_attempts must be at least 1"),
        ("Bandit", {"beleif": [1]}, "beleif"),
        ("TwoStep", {"belief": [1]}, "belief must have 2 entries"),
        ("GridWorld", {"size": 0}, "size must be at least 1"),
        ("GridWorld", {"size": 10**6}, "too large"),
        ("GridWorld", {"horizon": 10**9}, "horizon is too large"),
        ("GridWorld", {"slip": 1.5}, "slip must be at most 1"),
        ("GridWorld", {"size": 2, "map": ["S"]}, "size or map, not both"),
        ("GridWorld", {"map": 3}, "map must be text"),
        ("GridWorld", {"belief": [1]}, r"shape of the map, \(5, 5\), or 25 entries"),
        ("GridWorld", {"map": ["S#", ".."], "belief": [[0, 1], [0, 0]]}, "wall at row 1, column 2"),
        ("GridWorld", {"map": ["S#G"]}, "goal at row 1, column 3 .* unreachable"),
        ("GridWorld", {"map": ["S.G"], "horizon": 1}, "unreachable.* horizon 1"),
        ("Tabular", {"problem": "maze"}, "problem must be a GoalProblem or a TrajectoryProblem"),
    ],
)
def test_bad_arguments_are_refused(name, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(name, **arguments)


def test_a_problem_seed_is_checked_beside_a_belief_too():
    with pytest.raises(TypeError, match="problem_seed"):
        gym.make("MetaPOMDP/GridWorld-v0", size=2, belief=[0.25] * 4, problem_seed=float("nan"))
