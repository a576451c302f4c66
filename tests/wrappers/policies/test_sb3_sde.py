"""gSDE models, whose reference is `predict` after `reset_noise`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats
from stable_baselines3 import PPO, SAC

import meta_pomdp_wrappers as mpw
from tests.wrappers.policies.test_sb3 import FLAT, SKEWED, make
from tests.wrappers.toy import Echo

PATH = np.float32([[1, 0, 0.5], [0.8, 0.3, 0.5], [1, 0, 0.5]])


class Walk(Echo):
    """Shows the observations of `PATH` in turn, and rewards the second number of the action."""

    def __init__(self):
        super().__init__(FLAT, SKEWED, length=len(PATH))

    def reset(self, **arguments):
        return PATH[0], super().reset(**arguments)[1]

    def step(self, action):
        _, _, done, _, info = super().step(action)
        return PATH[self.steps % len(PATH)], float(action[1]), done, False, info


@pytest.mark.parametrize("algorithm", [SAC, PPO])
@pytest.mark.parametrize("sde_noise", ["episode", "step"])
def test_returns_are_those_of_predict_with_the_same_resets(algorithm, sde_noise):
    model = make(algorithm, use_sde=True, policy_kwargs={"log_std_init": -1})
    expected = np.zeros(1500)
    for step, observation in enumerate(PATH):
        if step == 0 or sde_noise == "step":
            model.policy.reset_noise(len(expected))
        expected += model.predict(np.tile(observation, (len(expected), 1)))[0][:, 1]
    policy = model if sde_noise == "episode" else mpw.SB3Policy(model, sde_noise="step")
    report = mpw.evaluate(Walk, policy, episodes=len(expected), seed=0)
    assert stats.ks_2samp(report.returns, expected).pvalue > 1e-3
    assert ("once per episode" in str(report)) == (sde_noise == "episode")
    assert "gSDE" in report.to_json()


def test_held_noise_gives_only_a_bound_on_the_worst_case():
    model = make(SAC, use_sde=True)
    held, fresh = (
        mpw.evaluate(Walk, mpw.SB3Policy(model, sde_noise=noise), episodes=500, seed=0).summary()
        for noise in ("episode", "step")
    )
    assert (held["worst case"].kind, fresh["worst case"].kind) == ("upper bound", "estimate")
    # These observations do not depend on the actions, so the marginal entropies are equal.
    assert held["entropy"].low < fresh["entropy"].high
    assert fresh["entropy"].low < held["entropy"].high


def test_each_attempt_gets_new_noise():
    class Attempts(gym.Wrapper):
        def step(self, action):
            *_, done, _, _ = self.env.step(action)
            return PATH[0], 0.0, done, False, {"attempt_ended": self.env.steps % 2 == 0}

        def reset(self, **arguments):
            return PATH[0], self.env.reset(**arguments)[1]

    env = Attempts(Echo(FLAT, spaces.Box(-1, 1, (1,)), length=4))
    mpw.evaluate(env, make(SAC, actions=env.action_space, use_sde=True), episodes=2, seed=0)
    taken = np.ravel(env.env.taken)
    np.testing.assert_array_equal(taken[::2], taken[1::2])
    assert len(set(taken)) == 4


def test_without_noise_there_is_nothing_to_say():
    policy = mpw.SB3Policy(make(SAC, use_sde=True), deterministic=True)
    assert mpw.evaluate(Walk, policy, episodes=1).notes == ()


def test_the_stress_report_says_the_same():
    report = mpw.stress_test(Walk, {"SAC": make(SAC, use_sde=True)}, episodes=3, seed=0)
    assert report.estimate("SAC", "worst case", 1.0).kind == "upper bound"
    assert "SAC: The model uses gSDE" in str(report)


def test_a_reward_sets_report_says_how_the_model_was_run():
    policy, rewards = make(SAC, use_sde=True).policy, [lambda step: step.reward]
    text = str(mpw.evaluate_rewards(Walk, policy, rewards, episodes=2, seed=0))
    assert "once per episode" in text
    assert "raw observations" in text
