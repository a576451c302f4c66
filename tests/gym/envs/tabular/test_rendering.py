import gymnasium as gym
import numpy as np
import pytest

import meta_pomdp_gym  # noqa: F401
from tests.gym.envs.tabular.zoo import KINDS, random_problem

LEFT, DOWN, RIGHT = range(3)


def after_a_failure(mode):
    env = gym.make("MetaPOMDP/GridWorld-v0", map=["S.4", ".#1"], horizon=3, render_mode=mode)
    env.reset(options={"target": 2})
    for action in (DOWN, LEFT, LEFT, RIGHT):
        env.step(action)
    return env


def test_text_marks_the_agent_the_target_and_the_last_end():
    env = after_a_failure("ansi")
    assert env.render() == "step 1 of 3, attempts ended: 1\n.AT\nx#.\n"
    env.step(RIGHT)
    assert env.render() == "step 2 of 3, attempts ended: 1\n..*\nx#.\n"


def test_text_of_a_bandit_has_a_cell_for_each_arm():
    env = gym.make("MetaPOMDP/BanditMaxEnt-v0", arms=12, render_mode="ansi")
    env.reset()
    env.step(10)
    assert env.render() == "step 1 of 1\n..........\nx.########\n"


def test_an_image_shows_the_same_and_shades_the_belief():
    cells = after_a_failure("rgb_array").render().reshape(2, 64, 3, 64, 3).swapaxes(1, 2)
    centres, rims = cells[:, :, 32, 32].astype(int), cells[:, :, 3, 32].astype(int)
    assert (centres.sum(axis=2) == 0).tolist() == [[False, True, False], [True, False, False]]
    assert (rims[..., 0] > rims[..., 2]).tolist() == [[False, False, True], [False] * 3]
    brightness = centres.sum(axis=2)
    assert brightness[1, 1] < brightness[0, 2] < brightness[1, 2] < brightness[0, 0]


@pytest.mark.parametrize("kind", KINDS)
def test_any_problem_renders_in_vector_form(kind):
    problem = random_problem(kind, 0, stochastic=True)
    envs = gym.make_vec("MetaPOMDP/Tabular-v0", 2, problem=problem, render_mode="rgb_array")
    envs.reset(seed=0)
    assert [(frame.shape, frame.dtype) for frame in envs.render()] == [((64, 320, 3), np.uint8)] * 2


def test_an_unknown_mode_is_refused():
    with pytest.raises(ValueError, match="render_mode must be"):
        gym.make_vec("MetaPOMDP/Bandit-v0", render_mode="human")
