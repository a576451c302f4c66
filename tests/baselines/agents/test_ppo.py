import subprocess
import sys
import warnings
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.integrate import quad
from scipy.stats import norm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines import make_agent
from meta_pomdp_baselines.agents.ppo import BOUND_WIDTH
from tests.baselines.agents.tasks import Drift, weights

GRID = "MetaPOMDP/GridWorldMaxEnt-v0"


class Fork(gym.Env):
    """Action 0 ends the episode, and action 1 leads to two more free choices. No reward."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)
    task_info = mpw.TaskInfo(kind="maxent")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.depth = 0
        return 0, {}

    def step(self, action):
        self.depth += 1
        return self.depth, 0.0, self.depth == 3 or (self.depth, action) == (1, 0), False, {}


def probabilities(agent, count):
    with torch.no_grad():
        return agent.policy.get_distribution(torch.arange(count)).distribution.probs.numpy()


def rollout(agent):
    """Fills the buffer, and makes no update."""
    agent.train = lambda: None
    return agent.learn(1).rollout_buffer


@pytest.mark.parametrize(
    ("options", "expected"), [({}, 0.8), ({"gae_lambda": 0.9}, 0.8), ({"stock": True}, 0.5)]
)
def test_later_entropy_counts_unless_stock(options, expected):
    """MaxEnt RL is uniform over the five trajectories, of which four begin with action 1."""
    agent = make_agent("ppo", make_vec_env(Fork, 16), seed=0, n_steps=30, **options).learn(15_000)
    assert probabilities(agent, 1)[0, 1] == pytest.approx(expected, abs=0.03)


def test_the_defaults_solve_a_maxent_variant():
    agent = make_agent("ppo", GRID, seed=0)
    assert (agent.gamma, agent.ent_coef, agent.normalize_advantage) == (1, 1, False)
    problem = gym.make(GRID).get_wrapper_attr("problem")
    shape = problem.mdp.policy_shape
    policy = probabilities(agent.learn(40_000), shape[0] * shape[1]).reshape(shape)
    assert mpg.expected_attempts(problem, policy) < 1.05 * 25


def test_the_standard_deviation_stays_finite_on_a_box():
    env = "MetaPOMDP/ContinuousBanditMaxEnt-v0"
    ours = make_agent("ppo", env, seed=0).learn(20_000)
    with pytest.warns(UserWarning, match="standard deviation without limit"):
        stock = make_agent("ppo", env, seed=0, stock=True).learn(20_000)
    assert 0.4 < ours.policy.log_std.exp() < 0.8 < 2 < stock.policy.log_std.exp()


def test_the_bonus_on_a_box_is_the_entropy_of_the_clipped_action():
    agent = make_agent("ppo", make_vec_env(Drift, 16), seed=0, n_steps=480)
    with torch.no_grad():
        agent.policy.action_net.weight.zero_()
        agent.policy.action_net.bias.copy_(torch.tensor([0.5, 1.0]))
    rollout(agent)
    expected = 0
    for unit in (norm(0.5, 1), norm(-0.5, 0.5)):  # The second axis runs from 0 to 4.
        expected += quad(lambda x, unit=unit: -unit.pdf(x) * unit.logpdf(x), -1, 1)[0]
        expected -= sum(p * np.log(p / BOUND_WIDTH) for p in (unit.cdf(-1), unit.sf(1)))
    assert agent._surprisals().mean() == pytest.approx(expected, abs=0.02)


def test_adding_bonuses_agrees_with_sb3s_own_advantages():
    agent = make_agent("ppo", make_vec_env(Drift, 3), seed=0, n_steps=20, gamma=0.9)
    buffer, bonuses = rollout(agent), np.random.default_rng(0).normal(size=(20, 3))
    agent._add_to_rewards(bonuses)
    ours = np.array([buffer.advantages, buffer.returns])
    buffer.rewards += bonuses
    with torch.no_grad():
        last_values = agent.policy.predict_values(torch.as_tensor(agent._last_obs))
    buffer.compute_returns_and_advantage(last_values, agent._last_episode_starts)
    np.testing.assert_allclose(ours, [buffer.advantages, buffer.returns], atol=1e-5)


def test_whole_episodes_share_their_first_advantage_and_cut_ones_are_left_out():
    agent = make_agent("ppo", make_vec_env(Fork, 3), n_steps=4)
    buffer = rollout(agent)
    buffer.episode_starts = np.array([[0, 1, 0, 1], [1, 0, 1, 0], [0, 0, 1, 0]]).T
    agent._last_episode_starts = np.array([False, True, False])
    buffer.advantages = np.array([[1.0, 2, 3, 4]] * 3).T
    agent._use_whole_episodes()
    assert buffer.advantages.T.tolist() == [[0, 2, 2, 0], [1, 1, 3, 3], [1, 2, 3, 4]]


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_with_no_temperature_it_is_sb3s_ppo(env):
    settings = {"seed": 0, "n_steps": 32, "batch_size": 16, "learning_rate": 3e-4}
    ours = weights(make_agent("ppo", env, **settings).learn(64))
    assert torch.equal(ours, weights(PPO("MlpPolicy", env, **settings).learn(64)))
    assert not torch.equal(
        ours, weights(make_agent("ppo", env, temperature=1, **settings).learn(64))
    )


@pytest.mark.parametrize("env", ["MetaPOMDP/RobustBandit-v0", "MetaPOMDP/RobustHopper-v1"])
def test_an_adversarys_bonus_is_not_counted_twice(env):
    with warnings.catch_warnings(action="error"):
        assert make_agent("ppo", env, n_steps=8).ent_coef == 0
    with pytest.raises(ValueError, match="adversary already adds"):
        make_agent("ppo", env, temperature=0.2)


def test_it_says_that_an_adversary_replaces_the_bonus_of_a_maxent_variant():
    env = gym.make(GRID)
    env = mpw.AdversarialReward(env, mpw.CountAdversary(env.action_space), temperature=1)
    with pytest.warns(UserWarning, match="ppo leaves out its own entropy bonus"):
        assert make_agent("ppo", env).ent_coef == 0


@pytest.mark.parametrize(("n_envs", "n_steps"), [(1, 1920), (7, 274), (16, 120), (64, 120)])
def test_batches_divide_the_rollout(n_envs, n_steps):
    with warnings.catch_warnings(action="error"):
        assert make_agent("ppo", make_vec_env("CartPole-v1", n_envs)).n_steps == n_steps


@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)])
def test_other_discrete_actions(actions):
    agent = make_agent("ppo", Drift(action_space=actions), temperature=0.1, n_steps=8).learn(8)
    assert weights(agent).isfinite().all()


def test_a_network_of_the_callers_does_not_get_the_tables_learning_rate():
    assert make_agent("ppo", GRID, policy_kwargs={"net_arch": [8]}).learning_rate < 0.01


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (GRID, {"preset": "paper"}, "ppo takes no preset"),
        (GRID, {"precision": "bfloat16"}, "ppo trains in float32"),
        (GRID, {"ent_coef": "auto"}, "temperature"),
        (GRID, {"n_steps": 0}, "n_steps"),
        (GRID, {"n_epochs": 0}, "n_epochs"),
        (GRID, {"gae_lambda": 2}, "gae_lambda"),
        (GRID, {"tau": 0.1}, "tau"),
        (Drift(action_space=spaces.Discrete(2, start=1)), {}, "count from 0"),
        (Drift(action_space=spaces.Box(0, np.inf, (1,))), {}, "finite bounds"),
    ],
)
def test_errors(env, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_agent("ppo", env, **options)


PLAIN_SB3 = """
import sys
for package in ("meta_pomdp_baselines", "meta_pomdp_gym", "meta_pomdp_wrappers"):
    sys.modules[package] = None
import gymnasium as gym
import torch
from stable_baselines3 import PPO

for name in ("table", "box"):
    model = PPO.load(name, gym.make("Pendulum-v1") if name == "box" else None)
    torch.save(torch.nn.utils.parameters_to_vector(model.policy.parameters()), f"{name}.pt")
model.learn(8)
"""


def test_plain_sb3_loads_a_saved_model(tmp_path):
    agents = {
        "table": make_agent("ppo", GRID, n_steps=8).learn(8),
        "box": make_agent("ppo", "Pendulum-v1", temperature=0.1, n_steps=8).learn(8),
    }
    for name, agent in agents.items():
        agent.save(tmp_path / name)
        with zipfile.ZipFile(tmp_path / f"{name}.zip") as archive:
            assert not any(b"meta_pomdp" in archive.read(member) for member in archive.namelist())
    command = [sys.executable, "-W", "error::UserWarning", "-c", PLAIN_SB3]
    subprocess.run(command, cwd=tmp_path, check=True)
    for name, agent in agents.items():
        assert torch.equal(torch.load(tmp_path / f"{name}.pt"), weights(agent))
