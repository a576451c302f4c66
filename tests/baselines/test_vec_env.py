import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import meta_pomdp_gym as mpg
from meta_pomdp_baselines.vec_env import SB3VecEnv

GRID = "MetaPOMDP/GridWorld-v0"


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", ["native", "sync"])
def test_it_equals_dummy_vec_env(form, mode):
    arguments = {"map": ["SG"], "horizon": 2, "max_attempts": 2}
    if form == "native":
        ours = SB3VecEnv(gym.make_vec(GRID, 3, autoreset_mode=mode, **arguments))
    else:
        ours = SB3VecEnv(gym.make_vec(GRID, 3, "sync", {"autoreset_mode": mode}, **arguments))
    stock = DummyVecEnv([lambda: gym.make(GRID, **arguments)] * 3)
    np.testing.assert_array_equal(ours.reset(), stock.reset())
    assert ours.reset_infos == stock.reset_infos
    endings = set()
    for actions in np.random.default_rng(0).integers(4, size=(40, 3)):
        *arrays, infos = ours.step(actions)
        *expected, expected_infos = stock.step(actions)
        for array, other in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(array, other, strict=True)
        for info, other in zip(infos, expected_infos, strict=True):
            assert {"TimeLimit.truncated": False, **info} == other
        endings |= {info.get("TimeLimit.truncated") for info in infos}
    assert endings == {None, False, True}


def test_seeds_options_and_attributes_reach_the_environment():
    envs = SB3VecEnv(gym.make_vec(GRID, 3, render_mode="rgb_array"))
    targets = []
    for seed in (1, 1, 2):
        envs.seed(seed)
        envs.reset()
        targets.append(envs.envs.targets.tolist())
    assert targets[0] == targets[1] != targets[2]
    envs.set_options([{"target": target} for target in (7, 8, 9)])
    envs.reset()
    assert envs.envs.targets.tolist() == [7, 8, 9]
    envs.set_attr("max_attempts", 4)
    assert envs.get_attr("max_attempts", [0, 2]) == [4, 4]
    assert envs.render().shape == (640, 640, 3)
    with pytest.raises(ValueError, match="indices must be None"):
        envs.env_method("close", indices=0)


def test_what_cannot_be_adapted_is_refused():
    with pytest.raises(TypeError, match=r"gym\.make_vec"):
        SB3VecEnv(gym.make(GRID))
    envs = SB3VecEnv(gym.make_vec("CartPole-v1", 8))
    envs.seed(0)
    envs.reset()
    with pytest.raises(ValueError, match="ignores reset_mask"):
        [envs.step(np.ones(8, dtype=int)) for _ in range(20)]


def test_ppo_learns_the_square_root_rule_on_a_bandit():
    belief = np.array([0.9, 0.09, 0.01])
    envs = gym.make_vec("MetaPOMDP/BanditMaxEnt-v0", 256, belief=belief)
    settings = {"n_steps": 2, "batch_size": 512, "n_epochs": 2, "learning_rate": 2e-3, "seed": 0}
    monitored = VecMonitor(SB3VecEnv(envs))
    model = PPO("MlpPolicy", monitored, ent_coef=1.0, normalize_advantage=False, **settings)
    model.learn(15_000)
    policy = model.policy.get_distribution(torch.zeros(1)).distribution.probs.detach().numpy()
    # The uniform policy costs 1.65 times the optimum.
    assert mpg.expected_attempts(envs.problem, policy) < 1.05 * envs.optimum
