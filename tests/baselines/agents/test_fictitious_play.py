import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import integrate, stats
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tests.baselines.agents.tasks import Drift, small_agent


def pays_one():
    return gym.wrappers.TransformReward(Drift(), lambda _: 1.0)


@pytest.mark.parametrize(
    "make", [pays_one, lambda: VecNormalize(make_vec_env(pays_one, 2))], ids=["plain", "normalized"]
)
def test_the_warm_up_is_paid_as_a_uniform_policy_and_logged_without_the_bonus(make):
    agent = small_agent("fictitious-play", make(), temperature=0.5, buffer_size=20).learn(40)
    np.testing.assert_allclose(agent.replay_buffer.rewards, 1 + 0.5 * math.log(4), rtol=1e-6)
    assert agent.ep_info_buffer
    assert all(episode["r"] == episode["l"] for episode in agent.ep_info_buffer)


@pytest.mark.parametrize("stock", [False, True])
def test_the_bonus_is_from_the_policy_as_it_stood_when_it_acted(stock):
    log_probs = []

    class Score(BaseCallback):
        def _on_step(self):
            actor = self.model.actor
            mean, log_std, _ = actor.get_action_dist_params(torch.tensor(self.model._last_obs))
            density = actor.action_dist.proba_distribution(mean, log_std)
            log_probs.append(density.log_prob(torch.tensor(self.locals["buffer_actions"])).item())
            return True

    agent = small_agent("fictitious-play", pays_one(), stock=stock, learning_rate=1e-3)
    agent.learn(70, Score())
    expected = 1 - 0.2 * np.array(log_probs[40:])
    np.testing.assert_allclose(agent.replay_buffer.rewards[40:70, 0], expected, atol=1e-3)


@pytest.mark.parametrize("stock", [False, True])
def test_a_saturated_policy_pays_for_its_collapse(stock):
    agent = small_agent(
        "fictitious-play",
        pays_one(),
        stock=stock,
        temperature=1,
        learning_starts=0,
        gradient_steps=0,
    )
    for head, bias in ((agent.actor.mu, 12), (agent.actor.log_std, math.log(0.5))):
        head.weight.data.zero_()
        head.bias.data.fill_(bias)
    agent.learn(300)

    gaussian = stats.norm(12, 0.5)
    squeeze, _ = integrate.quad(lambda u: gaussian.pdf(u) * -2 * np.log(np.cosh(u)), 6, 18)
    assert gaussian.entropy() + squeeze == pytest.approx(-21.88, abs=0.01)
    assert (agent.replay_buffer.actions[:300] > 1 - 1e-6).all()
    bonus = agent.replay_buffer.rewards[:300].mean() - 1
    assert bonus == pytest.approx(2 * (gaussian.entropy() + squeeze), abs=0.4)
