"""An adapted model goes to a worker process, and gives the same numbers there."""

import subprocess
import sys
import threading
from functools import partial

import cloudpickle
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import make_agent, pretrained
from meta_pomdp_baselines.models import load_policy
from meta_pomdp_wrappers.policies.adapt import as_policy
from tests.wrappers.policies import test_sb3, test_sb3_changed
from tests.wrappers.policies.test_sb3 import FLAT, SKEWED
from tests.wrappers.policies.test_sb3_contrib import FOUR, MEMORYLESS, Uneven, make, masked
from tests.wrappers.toy import Echo

STOCK = MEMORYLESS | {
    "SAC": lambda: test_sb3.make(SAC, learning_starts=2, use_sde=True).learn(4),
    "TD3": lambda: test_sb3.make(TD3),
    "PPO": lambda: make(PPO),
    "DQN": lambda: test_sb3.make(DQN, actions=FOUR).learn(4),
    "RecurrentPPO": lambda: make(RecurrentPPO, use_sde=True),
    "MaskablePPO": lambda: make(MaskablePPO, actions=FOUR),
}


def assert_travels(policy, env):
    """Returns the size of the pickle, once copies from before and after use have agreed."""
    score = partial(mpw.evaluate, env, episodes=3, seed=0)
    policy = as_policy(policy)
    fresh, expected = cloudpickle.dumps(policy), score(policy).to_json()
    for data in (fresh, cloudpickle.dumps(policy)):
        assert score(cloudpickle.loads(data)).to_json() == expected
    return len(data)


@pytest.mark.parametrize("build", STOCK.values(), ids=STOCK)
def test_a_model_and_its_zip_travel_and_agree(build, tmp_path):
    model = build()
    is_masked = isinstance(model, MaskablePPO)
    env = masked if is_masked else partial(Uneven, model.observation_space, model.action_space)
    model.save(tmp_path / "model")
    loaded = load_policy(tmp_path / "model")
    reports = []
    for policy in (model, loaded):
        assert_travels(policy, env)
        reports.append(mpw.evaluate(env, policy, episodes=3, seed=0))
    np.testing.assert_equal(*((each.entropies, each.min_width_bonuses) for each in reports))


@pytest.mark.parametrize("name", ["masked", "patched", "hook on DQN", "TD3 with a filter"])
def test_a_changed_model_travels(name):
    model = test_sb3_changed.CHANGED[name]()
    assert_travels(model, partial(Uneven, FLAT, model.action_space))


def test_our_own_agent_travels():
    agent = make_agent("sac", "Pendulum-v1", buffer_size=200, learning_starts=10, seed=0).learn(40)
    assert_travels(agent, partial(Uneven, FLAT, agent.action_space))


class Holder:
    def __init__(self, model):
        self.model, self.envs = model, model.get_vec_normalize_env()

    def predict(self, observation, **options):
        return self.model.predict(self.envs.normalize_obs(observation), **options)


@pytest.mark.parametrize("kind", ["stock", "subclass", "closure", "holder"])
def test_nothing_of_training_is_copied(tmp_path, kind):
    factories = [partial(Echo, FLAT, SKEWED)]
    # Only one case pays for a process. A lock is as hard to pickle.
    envs = SubprocVecEnv(factories, "fork") if kind == "subclass" else DummyVecEnv(factories)
    envs.lock = threading.Lock()
    algorithm = test_sb3_changed.Rescaling if kind == "subclass" else SAC
    options = {"buffer_size": 100_000, "policy_kwargs": {"net_arch": [8]}, "learning_starts": 2}
    model = algorithm("MlpPolicy", VecNormalize(envs), seed=0, **options)
    model.set_logger(configure(str(tmp_path), ["csv", "log"]))
    model.learn(4)
    if kind == "closure":
        test_sb3_changed.with_predict(model, lambda _, action: (action, None))
    try:
        size = assert_travels(Holder(model) if kind == "holder" else model, Uneven(FLAT, SKEWED))
        assert size < model.replay_buffer.observations.nbytes / 10
        model.learn(2)
    finally:
        envs.close()
        model.logger.close()


def test_a_policy_in_numpy_acts_without_torch():
    class Still:
        def predict(self, observation):
            return np.zeros((len(observation), 3)), None

    policies = [as_policy(each) for each in (pretrained("sac", "Hopper-v5"), Still())]
    code = """
import pickle, sys, numpy as np
actor, other = pickle.load(sys.stdin.buffer)
actor.sample(np.zeros((1, 11)), np.random.default_rng(0))
other.act(np.zeros((1, 11)), [None], np.random.default_rng(0))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], input=cloudpickle.dumps(policies), check=True)
