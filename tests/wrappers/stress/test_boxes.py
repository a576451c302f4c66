import math

import numpy as np
import pytest

from meta_pomdp_wrappers import ScaleFriction, ScaleMass, dynamics_grid, evaluate, worst_dynamics
from tests.wrappers.stress.tasks import OneStep, constant
from tests.wrappers.stress.test_run import WOBBLY, hopper

SQUARE = {"x": (0, 1), "y": (0, 1)}
SURFACES = {
    "slope": lambda x, y: 1 + 0.6 * (x - y),
    "bowl": lambda x, y: 0.2 + 2 * (x - 0.31) ** 2 + 3 * (y - 0.78) ** 2,
    "edge": lambda x, y: 1 - 0.7 * x + 2 * (y - 0.4) ** 2,
    "well": lambda x, y: 1 - 0.2 * x - 0.8 * math.exp(-((x - 0.2) ** 2 + (y - 0.3) ** 2) / 0.05),
    "cliff": lambda x, y: 0.1 if x > 0.9 and y < 0.15 else 1 + 0.1 * x,
}


@pytest.mark.parametrize("surface", SURFACES.values(), ids=SURFACES)
def test_the_search_finds_the_grids_worst_in_a_third_of_its_episodes(surface):
    ended, settings = [], {"episodes": 2, "seed": 0, "env_kwargs": {"reward": surface}}
    worst = worst_dynamics(OneStep, constant(0), SQUARE, progress=ended.append, **settings)
    least = min(surface(x, y) for x in np.linspace(0, 1, 10) for y in np.linspace(0, 1, 10))
    assert worst.estimate.value == pytest.approx(surface(**worst.factors))
    assert worst.estimate.value <= least + 0.05 * surface(0.5, 0.5)
    assert worst.episodes == sum(ended) <= 100 * 2 / 3


def test_the_worst_point_is_scored_without_the_luck_that_picked_it():
    def make(x=0.0):  # Its mean is 0 everywhere, but each point has luck of its own.
        env = OneStep()
        env.step = lambda action: (env.state, math.sin(1e4 * (x + 1) * env.state[0]), 1, 0, {})
        return env

    found = [
        worst_dynamics(make, constant(0), {"x": (0, 1)}, episodes=2, seed=s) for s in range(40)
    ]
    assert np.mean([min(mean for _, mean in each.tried) for each in found]) < -0.7
    assert abs(np.mean([each.estimate.value for each in found])) < 0.25


def test_a_box_of_five_keys_is_searched_within_its_budget():
    def make(a=0, b=0, c=0, d=0, e=0):
        return OneStep(reward=lambda x, y: a - b + c - d + (e - 0.5) ** 2)

    worst = worst_dynamics(make, constant(0), dict.fromkeys("abcde", (0, 1)), episodes=1, seed=0)
    assert worst.episodes <= 81
    assert worst.estimate.value <= -1.75


def test_a_cell_is_the_mean_over_seeds_at_its_two_levels(tmp_path):
    policies = {"A": [constant(0), constant(2)], "$b_{": constant(5)}
    ranges, kwargs = {"x": (0, 1), "y": (2, 4)}, {"reward": lambda x, y: 10 * x - y}
    grid = dynamics_grid(OneStep, policies, ranges, episodes=2, points=3, env_kwargs=kwargs)
    expected = 10 * np.c_[[0, 0.5, 1]] - [2, 3, 4] + 1
    assert grid.means("A").tolist() == expected.tolist()
    assert grid.summary()["A: average"].value == pytest.approx(expected.mean())
    assert grid.summary()["$b_{: worst cell"].value == 1
    frame = grid.to_frame()
    assert frame.iloc[1, :4].tolist() == ["A", 0, 3, -2]
    assert len(frame) == 18
    panel = grid.figure().axes[0]
    assert panel.collections[0].get_array().tolist() == expected.T.tolist()
    assert panel.lines[0].get_xydata().tolist() == [[0, 4]]
    grid.plot(tmp_path / "grid.png")


def test_two_factors_apply_together():
    ranges = {"mass": (0.5, 1.5), "friction": (0.1, 2)}
    grid = dynamics_grid(hopper, WOBBLY, ranges, episodes=2, seed=0, points=2)
    plain = evaluate(
        lambda: ScaleFriction(ScaleMass(hopper(), 1.5), 0.1), WOBBLY, episodes=2, seed=0
    )
    assert grid.returns["policy"][1, 0, 0].tolist() == plain.returns.tolist()


@pytest.mark.parametrize("function", [dynamics_grid, worst_dynamics])
@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({}, "ranges must map keys"),
        (SQUARE | {"y": (1, 0)}, "low < high"),
        (SQUARE | {"y": (1, 1)}, "low < high"),
        (SQUARE | {"y": (0, math.inf)}, "must be finite"),
        ({"x": (0, 1), "z": (0, 1)}, "'z' is neither"),
        ({"x": (0, 1), "action_delay": (0, 2.5)}, "action_delay.*2.5"),
    ],
)
def test_a_bad_box_is_refused_before_any_episode(function, ranges, message):
    with pytest.raises((TypeError, ValueError), match=message):
        function(OneStep, constant(0), ranges, episodes=1, progress=pytest.fail)


def test_whole_numbers_stay_whole():
    ranges, short = {"frame_skip": (2, 4), "action_delay": (0, 1)}, {"max_episode_steps": 3}
    grid = dynamics_grid("Hopper-v5", WOBBLY, ranges, episodes=1, env_kwargs=short)
    assert grid.levels == {"frame_skip": [2, 3, 4], "action_delay": [0, 1]}
    worst = worst_dynamics("Hopper-v5", WOBBLY, ranges, episodes=1, env_kwargs=short)
    assert sorted(tuple(at.values()) for at, _ in worst.tried) == grid._points()


def test_episodes_that_end_before_a_push_cost_nothing_more_and_are_named():
    short = {"env_kwargs": {"max_episode_steps": 1}, "episodes": 1, "seed": 0, "points": 3}
    worst = worst_dynamics("Hopper-v5", WOBBLY, {"push": (1, 2)}, **short)
    assert worst.episodes == 4
    assert "ended before its first push" in str(worst)


def test_a_grid_has_two_keys():
    with pytest.raises(ValueError, match="two keys"):
        dynamics_grid(OneStep, constant(0), {"x": (0, 1)}, episodes=1)
