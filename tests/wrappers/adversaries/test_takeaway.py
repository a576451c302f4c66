import pickle

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import TD3

from meta_pomdp_wrappers import AdversarialReward, TabularPolicy, get_task_info
from meta_pomdp_wrappers.adversaries import GaussianAdversary, TakeawayReward, takeaway_cost
from tests.wrappers.adversaries.tasks import ACTION_SPACES, Wander, play, wander_spec

BOX = ACTION_SPACES["box"]


def test_the_expected_cost_to_a_gaussian_policy():
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    offsets = np.stack(np.meshgrid(0.1 * nodes, 0.3 * nodes), axis=-1).reshape(-1, 2)
    cost = np.average(takeaway_cost(offsets, 0.2), weights=np.outer(weights, weights).ravel())
    assert cost == pytest.approx(0.496139, abs=1e-6)


def test_the_width_is_on_the_rescaled_box():
    env = TakeawayReward(Wander("box"), lambda state: [0.0, 5.0], depth=3, width=0.2)
    env.reset()
    state, reward, _, _, info = env.step(np.array([0.4, 6.0]))
    assert info == pytest.approx({"own": 1, "nominal_reward": state, "taken": 3 / np.e})
    assert reward == pytest.approx(state - 3 / np.e)


def test_a_deterministic_model_loses_the_whole_depth_to_itself():
    model = TD3("MlpPolicy", "Pendulum-v1", buffer_size=1, policy_kwargs={"net_arch": [8]})
    env = TakeawayReward(gym.make("Pendulum-v1"), model, depth=2)
    observation, _ = env.reset(seed=0)
    for _ in range(3):
        observation, _, _, _, info = env.step(model.predict(observation)[0])
        assert info["taken"] == pytest.approx(2)


def test_a_learner_finds_a_deterministic_policy_only_after_seeing_it():
    task = Wander("box")
    env = TakeawayReward(task, GaussianAdversary(BOX, task.observation_space))
    state, _ = env.reset(seed=0)
    taken = []
    for _ in range(400):
        state, _, _, _, info = env.step(np.array([state - 1.0, 9.0]))
        taken.append(info["taken"])
    assert max(taken[:128]) < 0.001
    assert min(taken[-100:]) > 0.99


def test_it_is_rebuilt_and_pickled_and_is_no_entropy_bonus():
    env = TakeawayReward(gym.make(wander_spec("box")), GaussianAdversary(BOX), depth=2, width=0.5)
    assert play(gym.make(env.spec), 140, seed=0) == play(env, 140, seed=0)
    assert play(pickle.loads(pickle.dumps(env)), 5) == play(env, 5)
    assert not isinstance(env, AdversarialReward)
    assert get_task_info(env).adversary_temperature is None
    assert not env.has_wrapper_attr("temperature")


def test_bad_input_names_the_cause():
    unbounded = Wander("box")
    unbounded.action_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    with pytest.raises(ValueError, match="TakeawayReward needs a bounded action space"):
        TakeawayReward(unbounded, GaussianAdversary(unbounded.action_space))
    with pytest.raises(TypeError, match="must be a Box"):
        TakeawayReward(Wander(), TabularPolicy(np.eye(3)))
    with pytest.raises(TypeError, match="must be an instance, got the class GaussianAdversary"):
        TakeawayReward(Wander("box"), GaussianAdversary)
    with pytest.raises(ValueError, match="depth must be at least 0"):
        TakeawayReward(Wander("box"), GaussianAdversary(BOX), depth=-1)
    with pytest.raises(ValueError, match=r"offsets must have shape \(batch, dimensions\)"):
        takeaway_cost([0.0], 0.2)
