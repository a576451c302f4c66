"""Objects that have nothing but SB3's `predict`."""

import pickle
import random

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import meta_pomdp_wrappers as mpw
from tests.wrappers.policies.test_sb3 import FLAT, SKEWED
from tests.wrappers.policies.test_sb3_contrib import (
    FOUR,
    Uneven,
    episodes_of,
    make,
    masked,
    vector_of,
)
from tests.wrappers.toy import Arms, Echo


class Counter:
    """Acts by the step of its episode, which it keeps in the state or in itself."""

    def __init__(self, inside):
        self.inside, self.steps, self.calls = inside, 0, 0

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.calls += 1
        last = self.steps if self.inside or state is None else state["steps"][0]
        self.steps = np.where(episode_start, 0, last + 1)
        return self.steps % 4, None if self.inside else {"steps": self.steps[None]}


class Constant:
    def __init__(self, action):
        self.action = action

    def predict(self, observation):
        return [self.action] * len(observation), None


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("env", [Uneven, Uneven(), vector_of(Uneven)])
def test_a_state_follows_its_episode(env, inside):
    model = Counter(inside)
    found = episodes_of(env, model, 40)
    for episode in found:
        assert [action for _, action, _ in episode] == [t % 4 for t in range(len(episode))]
    if env is Uneven:
        assert model.calls < sum(map(len, found)) / 4


@pytest.mark.parametrize(("space", "action"), [(FOUR, 1), (SKEWED, [0.0, 0.0])])
def test_the_entropy_is_unknown_in_every_report(space, action):
    model, env = Constant(action), Echo(FLAT, space, length=3)
    report = mpw.evaluate(env, model, episodes=2, seed=0)
    stress = mpw.stress_test(env, model, episodes=2, seed=0)
    assert report.mean_return.value == stress.estimate("policy", "nominal", "return").value == 3
    for estimate in (
        report.mean_entropy,
        report.summary()["worst case"],
        stress.estimate("policy", "nominal", "entropy"),
        stress.estimate("policy", "worst case", 1.0),
    ):
        assert estimate.kind == mpw.Kind.UNKNOWN
    assert "-inf" not in f"{report}{stress}"


def test_a_search_keeps_its_state_between_attempts():
    def search():
        return mpw.MetaPOMDP(Arms(4), mpw.Targets([0, 1, 2, 3]), mpw.final_state)

    report = mpw.evaluate_regret(search, Counter(inside=False), episodes=80, seed=0)
    assert set(report.attempts) == {1, 2, 3, 4}


@pytest.mark.parametrize(
    ("algorithm", "space"),
    [(RecurrentPPO, FOUR), (MaskablePPO, FOUR), (PPO, spaces.MultiBinary(2))],
)
def test_it_acts_as_the_adapter_that_knows_the_model(algorithm, space):
    model = make(algorithm, actions=space)
    ours, theirs = (
        episodes_of(lambda: masked(space), adapter(model, deterministic=True))
        for adapter in (mpw.PredictPolicy, mpw.SB3Policy)
    )
    np.testing.assert_equal(*([[step[1] for step in e] for e in each] for each in (ours, theirs)))


def test_a_model_on_sb3s_base_classes_gets_its_statistics():
    class Foreign(BasePolicy):
        def _predict(self, observation, deterministic=False):
            return observation[:, :2]

    envs = VecNormalize(DummyVecEnv([Echo]))
    model = make(PPO, env=envs)
    envs.obs_rms.mean[:], envs.obs_rms.var[:] = 1, 16
    model.policy = Foreign(FLAT, model.action_space)
    for observation, action, log_prob in episodes_of(Echo(length=5), model, 1)[0]:
        np.testing.assert_allclose(action, (observation[:2] - 1) / 4, atol=1e-6)
        assert np.isnan(log_prob)
    with pytest.raises(ValueError, match="the policy acts in"):
        mpw.evaluate(Echo(FLAT, SKEWED), model, episodes=1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda model: np.random.rand(),  # noqa: NPY002
        lambda model: random.random(),
        lambda model: float(torch.rand(())),
        lambda model: model.rng.random(),
    ],
)
def test_the_seed_reaches_each_generator_and_leaves_it_as_it_was(draw):
    class Random:
        def predict(self, observation, **options):
            return [int(4 * draw(self)) for _ in observation], None

    model = Random()
    model.rng = np.random.default_rng()

    def state():
        generators = np.random.get_state(), random.getstate(), model.rng  # noqa: NPY002
        return pickle.dumps((generators, torch.get_rng_state().numpy()))

    before, envs = state(), [Echo(FLAT, FOUR, length=30) for _ in range(3)]
    for env, seed in zip(envs, (0, 0, 1), strict=True):
        mpw.evaluate(env, model, episodes=1, seed=seed)
    assert envs[0].taken == envs[1].taken != envs[2].taken
    assert len(set(envs[0].taken)) == 4
    assert state() == before


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (np.zeros(3, int), r"must return \(actions, state\)"),
        ((0, None), "one action for each of 3"),
    ],
)
def test_another_kind_of_predict_is_named(result, cause):
    model = Constant(0)
    model.predict = lambda observation: result
    with pytest.raises((TypeError, ValueError), match=cause):
        mpw.evaluate(Uneven, model, episodes=3)
    with pytest.raises(ValueError, match="no argument deterministic"):
        mpw.PredictPolicy(model, deterministic=True)
