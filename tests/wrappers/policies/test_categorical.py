import gymnasium as gym
import numpy as np
import pytest
import scipy.special
import torch
from gymnasium import spaces

import meta_pomdp_wrappers as mpw


def test_log_probs_are_torchs_for_each_dimension():
    torch.manual_seed(0)
    head, observations = torch.nn.Linear(4, 5), torch.randn(50, 4)
    space = spaces.MultiDiscrete([2, 3], start=[-1, 5])
    policy = mpw.CategoricalPolicy(lambda rows: head(torch.tensor(rows)), space)
    actions, log_probs = policy.sample(observations.numpy(), np.random.default_rng(0))
    expected = sum(
        torch.distributions.Categorical(logits=logits).log_prob(torch.tensor(chosen))
        for logits, chosen in zip(
            head(observations).split([2, 3], dim=1), (actions - [-1, 5]).T, strict=True
        )
    )
    assert log_probs == pytest.approx(expected.detach().numpy(), abs=1e-6)
    assert policy.log_prob(observations.numpy(), actions) == pytest.approx(log_probs)


def test_it_meets_a_bandits_optimum_and_never_takes_a_masked_action():
    belief = np.array([0.5, 0.3, 0.2, 0])
    logits = 1000 + scipy.special.xlogy(0.5, belief)
    policy = mpw.CategoricalPolicy(lambda _: logits, spaces.Discrete(4))
    envs = gym.make_vec("meta_pomdp_gym:MetaPOMDP/Bandit-v0", 5000, belief=belief)
    regret = mpw.evaluate_regret(envs, policy, episodes=5000, seed=0).regret
    assert regret.low < np.sqrt(belief).sum() ** 2 < regret.high
    assert policy.log_prob([0], [3]) == -np.inf


@pytest.mark.parametrize(
    ("logits", "cause"),
    [
        ([0, np.nan], "must be finite"),
        ([0, np.inf], "must be finite"),
        ([-np.inf, -np.inf], "for some actions"),
        ([0, 0, 0], r"logits of shape \(1, 2\)"),
    ],
)
def test_bad_logits_are_refused(logits, cause):
    policy = mpw.CategoricalPolicy(lambda _: logits, spaces.Discrete(2))
    with pytest.raises(ValueError, match=cause):
        mpw.evaluate("CartPole-v1", policy, episodes=1)


def test_another_action_space_is_refused():
    with pytest.raises(ValueError, match="action space"):
        mpw.evaluate("CartPole-v1", mpw.CategoricalPolicy(abs, spaces.Discrete(3)), episodes=1)
