"""The `fast` preset, against SB3's own buffer and `VecNormalize`, and against plain loops."""

import io
import math
import warnings
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import SAC, TD3
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from meta_pomdp_baselines import make_agent
from meta_pomdp_baselines.agents.replay import MultiStepBuffer
from tests.baselines.agents.tasks import Drift, small_agent, weights

ROBOTS = ["HalfCheetah", "Hopper", "Walker2d", "Ant"]
OFF_POLICY = ["sac", "td3", "svg", "fictitious-play"]
pytestmark = pytest.mark.filterwarnings("ignore:nothing was learned")


def shifted():
    space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    return gym.wrappers.TransformObservation(Drift(), lambda o: o * [1, 10, 0.1] + 5, space)


def fast_agent(name="sac", env=None, **kwargs):
    return small_agent(name, env or make_vec_env(shifted, 8, seed=0), preset="fast", **kwargs)


@pytest.mark.parametrize("robot", ROBOTS)
def test_it_is_the_default_on_the_robots_and_paper_gives_the_papers_settings(robot):
    for env in (f"{robot}-v5", f"MetaPOMDP/Robust{robot}-v0", f"MetaPOMDP/Robust{robot}-v1"):
        agent = make_agent("svg", env, buffer_size=8)
        assert (agent.preset, agent.n_envs, agent.learning_rate) == ("fast", 8, 1e-3)
    paper = make_agent("sac", f"{robot}-v5", preset="paper", buffer_size=8)
    assert (paper.n_envs, paper.learning_rate, paper.tau, paper.gamma) == (1, 3e-4, 0.005, 0.99)
    assert (paper.ent_coef, paper.n_steps, paper.statistics) == (0.2, 1, None)


def test_other_tasks_keep_their_settings():
    assert make_agent("sac", "Swimmer-v5", buffer_size=8).preset == "paper"
    named = gym.wrappers.TransformObservation(
        hopper := gym.make("Hopper-v5"),
        lambda observation: {"state": observation},
        gym.spaces.Dict(state=hopper.observation_space),
    )
    assert make_agent("sac", named, buffer_size=8).preset == "paper"
    with pytest.raises(ValueError, match="preset 'fast' needs a Box"):
        make_agent("sac", named, preset="fast")


def test_an_unknown_preset_gets_the_known_ones():
    with pytest.raises(ValueError, match=r"preset.*fast.*paper.*quick"):
        make_agent("sac", "Hopper-v5", preset="quick")


@pytest.mark.parametrize("n_envs", [None, 1, 3, 8, 16])
def test_there_is_one_update_for_eight_steps_with_any_number_of_sub_environments(n_envs):
    env = make_vec_env(Drift, n_envs) if n_envs else Drift()
    agent = fast_agent(env=env, learning_starts=0).learn(96)
    assert (agent.num_timesteps, agent._n_updates) == (96, 12)


@pytest.mark.parametrize("make", [lambda: "Ant-v5", lambda: gym.make("Ant-v5")])
def test_ant_gets_one_update_for_four_steps(make):
    assert small_agent("sac", make(), learning_starts=0).learn(48)._n_updates == 12


def test_the_callers_settings_keep_their_meaning():
    agent = small_agent("sac", "Hopper-v5", train_freq=(1, "episode"), learning_rate=1e-4)
    agent.learn(100)
    assert agent.n_envs == 1
    assert agent.actor.optimizer.param_groups[0]["lr"] == 1e-4
    assert fast_agent(env=VecNormalize(make_vec_env(Drift))).learn(48).statistics is None
    assert fast_agent(use_sde=True).learn(48).n_steps == 1


def test_the_learning_rate_falls_with_the_updates_across_calls_of_learn():
    agent, rates = fast_agent(learning_starts=0, decay_updates=10), []
    for _ in range(3):
        rates.append(agent.learn(48).critic.optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([1e-3 * (1 - 0.9 * 5 / 10), 1e-4, 1e-4])


def test_robust_sub_environments_share_one_adversary():
    agent = small_agent("svg", "MetaPOMDP/RobustHopper-v0").learn(48)
    first, *others = agent.env.get_attr("adversary")
    assert len(others) == 7
    assert all(other is first for other in others)
    assert first.state_dict()["filled"] == 48


def test_the_statistics_are_those_of_all_observations_so_far():
    agent = fast_agent(gradient_steps=0, buffer_size=1200).learn(1200)
    seen = agent.replay_buffer.observations.reshape(-1, 3)
    np.testing.assert_allclose(agent.statistics.mean, seen.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(agent.statistics.scale, (seen.var(axis=0) + 1e-4) ** -0.5, rtol=1e-6)


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_the_fast_update_standardizes_as_the_networks_do(name):
    ours, stock = (fast_agent(name, stock=flag, learning_starts=400) for flag in (False, True))
    start = weights(ours)
    for agent in (ours, stock):
        agent.set_random_seed(0)
        agent.learn(480)
    assert (ours.fallback_reason, float(ours.statistics.count)) == (None, 400)
    assert (weights(ours) - weights(stock)).norm() < 2e-3 * (weights(stock) - start).norm()


@pytest.mark.parametrize("net_arch", [[16, 8], []])
@pytest.mark.parametrize("name", OFF_POLICY)
def test_a_saved_model_is_plain_and_acts_on_raw_observations(name, net_arch):
    agent, file = fast_agent(name, policy_kwargs={"net_arch": net_arch}).learn(480), io.BytesIO()
    before, random_state = weights(agent), torch.get_rng_state()
    agent.save(file)
    assert torch.equal(weights(agent), before)
    assert torch.equal(torch.get_rng_state(), random_state)
    with zipfile.ZipFile(file) as archive:
        assert not any(b"meta_pomdp" in archive.read(member) for member in archive.namelist())

    with warnings.catch_warnings(action="error", category=UserWarning):
        loaded = (TD3 if name == "td3" else SAC).load(file, shifted(), device="cpu")
    assert (type(loaded.replay_buffer), loaded.replay_buffer.n_steps) == (NStepReplayBuffer, 3)
    observations = torch.as_tensor(agent.replay_buffer.observations[0])
    actions = torch.as_tensor(agent.replay_buffer.actions[0])
    other = fast_agent(name, policy_kwargs={"net_arch": net_arch}, seed=1).learn(400)
    other.policy.load_state_dict(loaded.policy.state_dict())
    for model in (loaded, other):
        for network in ("critic", "critic_target"):
            got, expected = (getattr(m, network)(observations, actions) for m in (model, agent))
            torch.testing.assert_close(got, expected, atol=1e-4, rtol=0)
        got, expected = (
            m.predict(observations.numpy(), deterministic=True) for m in (model, agent)
        )
        np.testing.assert_allclose(got[0], expected[0], atol=1e-4)
    assert weights(loaded.learn(48)).isfinite().all()


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("steps", [64, 200], ids=["filling", "wrapped"])
def test_without_a_bonus_the_buffer_returns_sb3s_samples(steps, normalized):
    envs = make_vec_env(Drift, 4, seed=0)
    envs = VecNormalize(envs) if normalized else envs
    agent = fast_agent("td3", envs, n_steps=4, buffer_size=120, gradient_steps=0).learn(steps)
    ours, samples = agent.replay_buffer, []
    for method in (MultiStepBuffer._get_samples, NStepReplayBuffer._get_samples):
        agent.set_random_seed(1)
        samples.append(method(ours, np.arange(200) % ours.size(), agent.get_vec_normalize_env()))
    for got, expected in zip(samples[0][:-1], samples[1][:-1], strict=True):
        torch.testing.assert_close(got, expected.float())
    torch.testing.assert_close(samples[0].discounts, samples[1].discounts * (1 - samples[1].dones))


class LogProbs(BaseCallback):
    """Scores each action with SB3's own distribution, at the moment that it is taken."""

    def _init_callback(self):
        self.values = []

    def _on_step(self):
        self.values.append(
            log_prob(self.model, self.model._last_obs, self.locals["buffer_actions"])
        )
        return True


def log_prob(agent, observations, actions):
    mean, log_std, _ = agent.actor.get_action_dist_params(torch.tensor(observations))
    return agent.actor.action_dist.proba_distribution(mean, log_std).log_prob(torch.tensor(actions))


def returns_by_hand(buffer, rewards, first_rewards, gamma):
    totals = first_rewards.copy()
    for start in range(len(rewards)):
        for row in range(start + 1, min(start + 3, len(rewards))):
            if buffer.dones[row - 1, 0]:
                break
            totals[start] += gamma ** (row - start) * rewards[row]
    return totals


@pytest.mark.parametrize("stock", [False, True])
def test_sacs_returns_include_the_entropy_of_the_steps_in_between(stock):
    agent = fast_agent(env=Drift(), temperature=0.5, learning_starts=0, gamma=0.9, stock=stock)
    buffer = agent.learn(48, callback := LogProbs()).replay_buffer
    nominal = buffer.rewards[:48, 0]
    soft = nominal - 0.5 * torch.cat(callback.values).detach().numpy()
    got = buffer.batch(np.arange(48), None).rewards
    np.testing.assert_allclose(got, returns_by_hand(buffer, soft, nominal, 0.9), atol=2e-3)


@pytest.mark.parametrize("stock", [False, True])
def test_fictitious_play_faces_the_policy_as_it_is_now(stock):
    agent = fast_agent("fictitious-play", Drift(), temperature=0.5, gamma=0.9, stock=stock)
    buffer = agent.learn(48).replay_buffer
    with torch.no_grad():
        agent.actor.log_std.bias -= 2  # Most stored actions are now very unlikely.
        density = log_prob(agent, buffer.observations[:48, 0], buffer.actions[:48, 0]).exp().numpy()
    bonus = -0.5 * np.log(0.999 * density + 0.001 / 4)
    assert bonus.max() == pytest.approx(0.5 * math.log(4000))
    paid = buffer.rewards[:48, 0] + bonus
    got = buffer.batch(np.arange(48), None).rewards
    np.testing.assert_allclose(got, returns_by_hand(buffer, paid, paid, 0.9), atol=2e-3)


def test_a_saved_replay_buffer_keeps_its_entropy_but_not_its_agent(tmp_path):
    source, target = fast_agent(env=Drift()).learn(48), fast_agent(env=Drift())
    source.save_replay_buffer(tmp_path / "buffer.pkl")
    assert b"FastSAC" not in (tmp_path / "buffer.pkl").read_bytes()
    target.load_replay_buffer(tmp_path / "buffer.pkl")
    got, expected = (a.replay_buffer.batch(np.arange(48), None).rewards for a in (target, source))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.filterwarnings("ignore:.*leaves out its own")
@pytest.mark.parametrize(
    ("name", "env_id", "preset", "penalty"),
    [
        ("sac", "Hopper-v5", "fast", 0),
        ("svg", "Hopper-v5", "paper", 0),
        ("svg", "Hopper-v5", "fast", 1e-3),
        ("fictitious-play", "Hopper-v5", "fast", 1e-3),
        ("sac", "MetaPOMDP/RobustHopper-v0", "fast", 1e-3),
    ],
)
def test_only_actors_without_an_entropy_term_get_the_mean_penalty(name, env_id, preset, penalty):
    assert small_agent(name, gym.make(env_id), preset=preset).mean_penalty == penalty
