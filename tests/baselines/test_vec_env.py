from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as stock_wrappers
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import meta_pomdp_gym as mpg
from meta_pomdp_baselines.vec_env import SB3VecEnv
from meta_pomdp_wrappers import vector
from meta_pomdp_wrappers.adversaries import CountAdversary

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


def carts(mode="NextStep", form="sync", **vector_kwargs):
    return gym.make_vec("CartPole-v1", 3, form, {"autoreset_mode": mode, **vector_kwargs})


def steps_of(envs, count=80):
    """Returns the observations, rewards, done flags and infos under seeded random actions."""
    envs.seed(0)
    envs.reset()
    envs.action_space.seed(0)
    steps = [
        envs.step(np.array([envs.action_space.sample() for _ in range(3)])) for _ in range(count)
    ]
    envs.close()
    *arrays, infos = zip(*steps, strict=True)
    assert np.sum(arrays[2]) > 5
    return *map(np.array, arrays), [info for each in infos for info in each]


def assert_same_steps(ours, stock):
    (*arrays, infos), (*expected, expected_infos) = steps_of(ours), steps_of(stock)
    for array, other in zip(arrays, expected, strict=True):
        np.testing.assert_allclose(array, other, rtol=1e-6)
    for info, other in zip(infos, expected_infos, strict=True):
        last = "terminal_observation"
        np.testing.assert_allclose(info.get(last, 0), other.get(last, 0), rtol=1e-6)
        for key in "rl":
            assert info.get("episode", {}).get(key) == other.get("episode", {}).get(key)


def stock_carts():
    return DummyVecEnv([lambda: gym.make("CartPole-v1")] * 3)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", ["sync", "async", "async without shared memory"])
def test_recorded_episodes_equal_those_of_vec_monitor(form, mode):
    pipes = {"shared_memory": False} if "without" in form else {}
    envs = stock_wrappers.RecordEpisodeStatistics(carts(mode, form.split()[0], **pipes))
    assert_same_steps(SB3VecEnv(envs), VecMonitor(stock_carts()))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_mask_reaches_every_wrapper(mode):
    inner = stock_wrappers.RecordEpisodeStatistics(carts(mode), stats_key="inner")
    envs = vector.AdversarialReward(inner, CountAdversary(inner.single_action_space), 0)
    envs = stock_wrappers.RecordEpisodeStatistics(envs)
    assert_same_steps(SB3VecEnv(envs), VecMonitor(stock_carts()))
    assert inner.length_queue == envs.length_queue
    assert "reset" not in vars(inner)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_recorded_episodes_of_a_native_vector_environment_are_whole(mode):
    make = partial(gym.make_vec, "MetaPOMDP/Bandit-v0", 3, autoreset_mode=mode)
    recorded = SB3VecEnv(stock_wrappers.RecordEpisodeStatistics(make()))
    assert_same_steps(recorded, VecMonitor(SB3VecEnv(make())))


def test_infos_may_come_as_a_list():
    assert_same_steps(SB3VecEnv(stock_wrappers.DictInfoToList(carts())), stock_carts())


def test_the_autoreset_mode_is_not_taken_from_shared_metadata():
    envs = carts("SameStep")
    envs.metadata = envs.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    assert_same_steps(SB3VecEnv(envs), stock_carts())


@pytest.mark.parametrize("mode", ["NextStep", "Disabled"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FlattenObservation", ()),
        ("ReshapeObservation", ((3, 1),)),
        ("RescaleObservation", (np.float32(0), np.float32(1))),
        ("DtypeObservation", (np.float64,)),
        ("ClipAction", ()),
        ("RescaleAction", (np.float32(0), np.float32(1))),
        ("TransformAction", (np.negative,)),
        ("ClipReward", (-3.0, 0.0)),
        ("TransformReward", (np.negative,)),
    ],
)
def test_a_stock_vector_wrapper_equals_its_scalar_form(name, arguments, mode):
    task = {"id": "Pendulum-v1", "max_episode_steps": 7}
    envs = gym.make_vec(num_envs=3, vector_kwargs={"autoreset_mode": mode}, **task)
    extra = (None,) if name == "TransformAction" else ()
    stock = [lambda: getattr(gym.wrappers, name)(gym.make(**task), *arguments, *extra)] * 3
    ours = SB3VecEnv(getattr(stock_wrappers, name)(envs, *arguments))
    assert_same_steps(ours, DummyVecEnv(stock))


def test_a_noisy_transform_is_not_taken_for_an_ignored_mask():
    rng = np.random.default_rng(0)
    envs = stock_wrappers.TransformObservation(carts(), lambda o: o + rng.uniform(0, 1e-3, o.shape))
    np.testing.assert_allclose(steps_of(SB3VecEnv(envs))[0], steps_of(stock_carts())[0], atol=1e-3)


def test_normalized_observations_count_each_observation_once():
    envs = stock_wrappers.NormalizeObservation(carts())
    steps_of(SB3VecEnv(envs))
    raw, _, _, infos = steps_of(stock_carts())
    last = [info["terminal_observation"] for info in infos if "terminal_observation" in info]
    seen = np.concatenate([carts().reset(seed=0)[0], *raw, last])
    assert envs.obs_rms.count == pytest.approx(len(seen), abs=0.01)
    np.testing.assert_allclose(envs.obs_rms.mean, seen.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(envs.obs_rms.var, seen.var(axis=0), atol=1e-5)

    frozen = stock_wrappers.NormalizeObservation(carts())
    frozen.obs_rms, frozen.update_running_mean = envs.obs_rms, False
    observations = steps_of(SB3VecEnv(frozen))[0]
    np.testing.assert_allclose(observations, (raw - seen.mean(0)) / seen.std(0), atol=1e-2)
    assert not frozen.update_running_mean


def test_normalized_rewards_keep_the_returns_of_running_episodes():
    envs = stock_wrappers.NormalizeReward(carts(), gamma=1.0)
    done = steps_of(SB3VecEnv(envs))[2]
    np.testing.assert_array_equal(envs.accumulated_reward, done[::-1].argmax(axis=0))


def test_an_ignored_mask_is_found_under_a_wrapper():
    envs = stock_wrappers.NormalizeObservation(gym.make_vec("CartPole-v1", 3))
    with pytest.raises(ValueError, match="ignores reset_mask"):
        steps_of(SB3VecEnv(envs))


def test_tensors_are_refused():
    envs = stock_wrappers.TransformObservation(carts(), torch.as_tensor)
    with pytest.raises(TypeError, match="must return NumPy arrays, got Tensor"):
        SB3VecEnv(envs).reset()
