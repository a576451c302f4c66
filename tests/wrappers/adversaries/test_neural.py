import itertools
import math
import pickle
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import scipy
import torch
from gymnasium import spaces

from meta_pomdp_wrappers import (
    AdversarialReward,
    NeuralAdversary,
    TakeawayReward,
    load_adversary,
    save_adversary,
    vector,
)
from meta_pomdp_wrappers.adversaries.heads import HUBER, PENALTY, BoxHead, DiscreteHead
from meta_pomdp_wrappers.adversaries.network import Network
from meta_pomdp_wrappers.policies.actions import actions_of
from tests.wrappers.adversaries.tasks import ACTION_SPACES, Wander, play

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

LOG_2 = math.log(2)
# The bonus of the narrowest Gaussian `q` for a deterministic action.
NARROWEST = math.log(0.1 * math.sqrt(2 * math.pi))


def unit(size):
    return spaces.Box(-1, 1, (size,))


def unbounded(size):
    return spaces.Box(-np.inf, np.inf, (size,), np.float64)


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def curved(observations):
    """A policy with no linear part."""
    x, y = observations.T[:2]
    return np.stack([0.7 * x * y, np.abs(x) - 0.5], axis=1)


def bonuses(adversary, observations, actions):
    return -np.array([adversary.answer(*step) for step in zip(observations, actions, strict=True)])


@pytest.fixture(scope="module")
def knows_curved():
    adversary, observations = NeuralAdversary(unit(2), unit(2), memory=4000), uniform(5000, 2)
    adversary.learn(observations, curved(observations))
    return adversary


@pytest.mark.parametrize(
    ("space", "log_volume"),
    [
        (ACTION_SPACES["box"], 2 * LOG_2),
        (spaces.Box(0, 1, (2, 3)), 6 * LOG_2),
        (ACTION_SPACES["discrete"], math.log(3)),
        (ACTION_SPACES["multi-discrete"], math.log(6)),
        (spaces.MultiBinary([2, 2]), 4 * LOG_2),
    ],
)
@pytest.mark.parametrize("factored", [False, True])
def test_it_starts_uniform_and_stays_so_against_uniform_actions(space, log_volume, factored):
    space.seed(1)  # The observations are drawn from seed 0.
    adversary = NeuralAdversary(space, unit(2), factored=factored)
    observations, actions = uniform(2000, 2), np.array([space.sample() for _ in range(2000)])
    assert adversary.log_prob(observations, actions) == pytest.approx(-log_volume)
    adversary.learn(observations[:1500], actions[:1500])
    later = -adversary.log_prob(observations[1500:], actions[1500:]).mean()
    assert later == pytest.approx(log_volume, rel=0.04)


@pytest.mark.parametrize("min_width", [0.02, 0.1, 3.0])
@pytest.mark.parametrize(
    ("low", "high", "policy"),
    [
        (-2, 6, lambda x, noise: 2 + 3 * x + noise),
        (-2, 6, lambda x, noise: np.where(noise > 0, 6, -2)),
        (-2, 6, lambda x, noise: np.clip(9 * x + noise, -2, 6)),
        (-np.inf, np.inf, lambda x, noise: 50 + 9 * x + noise),
        (3, np.inf, lambda x, noise: 3 + np.abs(x + noise)),
    ],
)
def test_q_integrates_to_one_on_the_rescaled_box(low, high, policy, min_width):
    adversary = NeuralAdversary(spaces.Box(low, high, (1,), float), unit(1), min_width=min_width)
    x = uniform(800, 1)
    adversary.learn(x, policy(x, uniform(800, 1, seed=1)))
    if math.isfinite(high):
        edges, radius = np.linspace(low, high, 4001), (high - low) / 2
    else:
        edges, radius = np.sinh(np.linspace(-14, 14, 20_001)) * 5 + 50, 1
        edges = edges if low < 0 else low + np.sinh(np.linspace(0, 20, 40_001)) / 1000
    middles = (edges[1:, None] + edges[:-1, None]) / 2
    for observation in (-0.9, 0.2):
        q = np.exp(adversary.log_prob(np.full_like(middles, observation), middles))
        assert q @ np.diff(edges) / radius == pytest.approx(1, abs=1e-4)


def test_the_networks_component_is_scipys_truncated_normal():
    outputs, targets = 3 * uniform(2, 50), 0.98 * uniform(1, 50, seed=1)
    centre, std = np.tanh(outputs[0]), 0.1 + 0.3 * np.exp(outputs[1])
    ends = (-1 - centre) / std, (1 - centre) / std
    ours = BoxHead(actions_of(unit(1)), 0.1).densities(outputs, targets)[0, 0]
    assert ours == pytest.approx(0.99 * scipy.stats.truncnorm.pdf(targets[0], *ends, centre, std))


@pytest.mark.parametrize("kind", ["box", "discrete"])
def test_the_gradient_and_the_optimiser_match_torch(kind):
    if kind == "box":
        head, targets = BoxHead(actions_of(unit(2)), 0.1), np.clip(1.3 * uniform(2, 40), -1, 1)
    else:
        head = DiscreteHead(actions_of(spaces.MultiDiscrete([2, 3])), factored=True)
        targets, _ = head.targets(np.random.default_rng(0).integers([2, 3], size=(40, 2)))
    network, inputs = Network([3, 7, 5, head.outputs], seed=0), np.float32(uniform(3, 40, seed=1))
    network.arrays[0] = uniform(network.arrays.shape[1], seed=2)
    flat = torch.tensor(network.arrays[0], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.AdamW([flat], 0.01, betas=(0.9, 0.99), weight_decay=0.05)
    leaky = torch.nn.LeakyReLU(0.1)
    for _ in range(4):
        first, second, last = flat[:21].view(7, 3), flat[21:56].view(5, 7), flat[56:].view(-1, 5)
        out = last @ leaky(second @ leaky(first @ torch.tensor(inputs).double()))
        if kind == "box":
            normal = torch.distributions.Normal(out[:2].tanh(), 0.1 + 0.3 * out[2:].exp())
            mass = normal.cdf(torch.tensor(1.0)) - normal.cdf(torch.tensor(-1.0))
            z = (torch.tensor(targets) - normal.loc) / normal.scale
            assert z.abs().min() < HUBER < z.abs().max()
            loss = torch.nn.HuberLoss("sum", HUBER)(z, 0 * z) + (mass * normal.scale).log().sum()
            loss += PENALTY / 2 * out.square().sum()
        else:
            log_q = torch.cat([out[:2].log_softmax(0), out[2:].log_softmax(0)])
            loss = -log_q.gather(0, torch.tensor(targets)).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        values = network.forward(inputs)
        gradient = network.gradient(values, head.slopes(values[-1], targets))
        np.testing.assert_allclose(gradient, flat.grad, rtol=1e-3, atol=1e-4)
        network.descend(gradient, 0.01)
        np.testing.assert_allclose(network.arrays[0], flat.detach(), atol=1e-5)


def test_it_learns_a_deterministic_policy_down_to_the_minimum_width(knows_curved):
    observations = uniform(500, 2, seed=1)
    bonus = -knows_curved.log_prob(observations, curved(observations)).mean() / 2
    assert NARROWEST < bonus < NARROWEST + 0.1
    assert np.abs(knows_curved.centres(observations) - curved(observations)).mean() < 0.02


def test_the_bonus_nears_the_entropy_of_a_policy_whose_noise_depends_on_the_state():
    adversary, x = NeuralAdversary(unit(1), unit(1)), uniform(9000, 1)
    centre, std = 0.8 * np.sin(3 * x), np.where(x > 0, 0.12, 0.5)
    policy = scipy.stats.truncnorm((-1 - centre) / std, (1 - centre) / std, centre, std)
    actions = policy.rvs(random_state=0)
    adversary.learn(x[:6000], actions[:6000])
    divergence = policy.logpdf(actions)[6000:, 0] - adversary.log_prob(x[6000:], actions[6000:])
    assert 0 < divergence.mean() < 0.05


@pytest.mark.parametrize(
    "first", [curved, np.ones_like, lambda x: np.sign(uniform(*x.shape, seed=5))]
)
def test_it_recovers_after_the_policy_changes(first):
    adversary, x = NeuralAdversary(unit(2), unit(2), memory=1000), uniform(8500, 2)
    adversary.learn(x[:4000], first(x[:4000]))
    assert -adversary.log_prob(x, -curved(x)).mean() > LOG_2
    adversary.learn(x[4000:8000], -curved(x[4000:8000]))
    assert -adversary.log_prob(x[8000:], -curved(x[8000:])).mean() / 2 < NARROWEST + 0.3


@pytest.mark.parametrize(
    "actions",
    [
        np.ones((400, 2)),
        np.sign(uniform(400, 2, seed=2)),
        np.resize([1.0, 1.0, -1.0, -1.0], (400, 2)),
        np.repeat([1.0, -1.0], 400).reshape(400, 2),
        0.995 * np.sign(uniform(400, 2, seed=2)),
    ],
)
def test_no_action_at_the_bounds_earns_more_than_the_uniform_entropy(knows_curved, actions):
    new, frozen = NeuralAdversary(unit(2), unit(2)), deepcopy(knows_curved).freeze()
    for adversary in (new, deepcopy(knows_curved), frozen):
        earned = bonuses(adversary, uniform(400, 2), actions)
        assert earned.max() <= 2 * LOG_2 + 1e-12
        assert adversary.frozen or earned[200:].mean() < -2


def test_jumping_between_points_near_the_bounds_soon_earns_less_too(knows_curved):
    actions = 0.9 * np.sign(uniform(400, 2, seed=2))
    assert bonuses(deepcopy(knows_curved), uniform(400, 2), actions)[50:].mean() < 0


@pytest.mark.parametrize("factored", [False, True])
def test_discrete_actions_are_predicted_from_continuous_observations(factored):
    space, x = spaces.MultiDiscrete([2, 2, 3], start=[0, 0, -1]), uniform(7000, 3)
    coin = uniform(7000, seed=1) > 0
    actions = np.stack([coin, coin, np.where(x[:, 0] * x[:, 1] > 0, 1, -1)], axis=1)
    adversary = NeuralAdversary(space, unit(3), factored=factored)
    adversary.learn(x[:6000], actions[:6000])
    # Only the joint `q` can tell that the two coins are one.
    entropy = 2 * LOG_2 if factored else LOG_2
    assert entropy < -adversary.log_prob(x[6000:], actions[6000:]).mean() < entropy + 0.15
    every = list(itertools.product([0, 1], [0, 1], [-1, 0, 1]))
    assert np.exp(adversary.log_prob(x[[0] * 12], every)).sum() == pytest.approx(1)


def test_any_flattenable_observation_is_read():
    space = spaces.Dict(key=spaces.Discrete(3, start=4), rest=spaces.Tuple([unit(2)]), seed=0)
    adversary = NeuralAdversary(spaces.Discrete(3), space)
    observations = [space.sample() for _ in range(1000)]
    earned = bonuses(adversary, observations, [each["key"] - 4 for each in observations])
    assert earned[-100:].mean() < 0.1


def test_huge_tiny_constant_late_and_wild_coordinates_do_no_harm():
    x = uniform(7000, 2)
    late = np.where(np.arange(7000) > 3000, 1e6 * (uniform(7000, seed=1) > 0.9), 0)
    columns = 1e200 * x[:, 0], 1e6 + 1e-3 * x[:, 1], np.zeros(7000), np.full(7000, 1e9), late
    observations = np.stack(columns, axis=1)
    observations[[5, 900, 4000, 6900]] = [[np.nan], [np.inf], [-1.7e308], [np.nan]]
    adversary = NeuralAdversary(unit(2), unbounded(5))
    earned = bonuses(adversary, observations, curved(x))
    assert np.isfinite(earned).all()
    assert earned[-500:].mean() / 2 < NARROWEST + 0.15


def test_unbounded_actions_are_learned_wherever_they_lie():
    adversary, x = NeuralAdversary(unbounded(2), unit(1)), uniform(4000, 1)
    noise = np.random.default_rng(1).standard_normal(4000)
    actions = np.stack([-500 + 20 * x[:, 0] + 10 * noise, np.full(4000, 1e6)], axis=1)
    adversary.learn(x[:3000], actions[:3000])
    best = math.log(10 * math.sqrt(2 * math.pi * math.e)) + NARROWEST
    assert best < -adversary.log_prob(x[3000:], actions[3000:]).mean() < best + 0.7
    np.testing.assert_allclose(adversary.centres([[0.5]]), [[-490, 1e6]], atol=2)
    assert np.isfinite(adversary.log_prob([[0.0]], [[1e300, -1e300]])).all()


@pytest.mark.parametrize("observed", [unit(2), None])
def test_steps_and_batches_agree_and_an_action_is_scored_before_it_is_learned(observed):
    space, x = ACTION_SPACES["box"], uniform(300, 2)
    actions = np.float32(np.clip(3 * curved(x), -1, 1) * [2, 5] + [0, 5])
    stepped, batched, whole = (NeuralAdversary(space, observed, memory=70) for _ in range(3))
    for observation, action in zip(x, actions, strict=True):
        (expected,) = batched.log_prob([observation], [action])
        batched.learn([observation], [action])
        assert stepped.answer(observation, action) == pytest.approx(expected, abs=1e-5)
    whole.learn(x, actions)
    assert stepped == batched == whole


@pytest.mark.parametrize("space", [unit(2), unbounded(2), spaces.MultiBinary(2)])
@pytest.mark.parametrize("steps", [0, 37, 250])
def test_every_kind_of_copy_continues_bit_for_bit(space, steps, tmp_path):
    x = uniform(400, 2)
    actions = curved(x) if isinstance(space, spaces.Box) else np.int8(x > 0)
    settings = {"memory": 100, "hidden": (9,), "seed": 3, "update_every": 5}
    adversary, restored = (NeuralAdversary(space, unit(2), **settings) for _ in range(2))
    bonuses(adversary, x[:steps], actions[:steps])
    save_adversary(adversary, tmp_path / "q.npz")
    restored.learn(-x, actions)
    restored.load_state_dict(adversary.state_dict())
    copies = [restored, load_adversary(tmp_path / "q.npz"), pickle.loads(pickle.dumps(adversary))]
    expected = bonuses(adversary, x[steps:], actions[steps:])
    for copy in copies:
        np.testing.assert_array_equal(bonuses(copy, x[steps:], actions[steps:]), expected)
        assert copy == adversary


@pytest.mark.parametrize("actions", ACTION_SPACES)
def test_a_seeded_reset_makes_it_forget_unless_it_is_frozen(actions):
    task = Wander(actions)
    passed = NeuralAdversary(task.action_space, task.observation_space, memory=100)
    env = AdversarialReward(task, passed)
    np.testing.assert_equal(play(env, 60, seed=0), play(env, 60, seed=0))
    learned = deepcopy(env.adversary.freeze())
    play(env, 60, seed=0)
    assert env.adversary == learned != deepcopy(passed).freeze()


def test_the_vector_wrapper_keeps_every_step_and_trains_by_the_cube_root():
    tasks = gym.make_vec("Pendulum-v1", 8)
    spaces_ = tasks.single_action_space, tasks.single_observation_space
    envs = vector.AdversarialReward(tasks, NeuralAdversary(*spaces_, memory=99, update_every=4))
    observations, _ = envs.reset(seed=0)
    for _ in range(151):
        actions, seen = np.float32(np.abs(2 * observations[:, :1]) - 1), observations
        expected = envs.adversary.log_prob(observations, actions)
        observations, *_, info = envs.step(actions)
        np.testing.assert_array_equal(info["log_q"], expected)
    state = envs.adversary.state_dict()
    assert state["counts"].tolist() == [75, 1200, 1208]
    assert {*map(tuple, np.hstack([seen, actions]))} <= {*map(tuple, state["ring"])}
    assert -expected.mean() < -0.5
    frozen = deepcopy(envs.adversary.freeze())
    envs.step(actions)
    assert envs.adversary == frozen


def test_takeaway_reward_takes_its_centres():
    task = Wander("box")
    env = TakeawayReward(task, NeuralAdversary(task.action_space, task.observation_space))
    state, _ = env.reset(seed=0)
    for _ in range(1000):
        state, *_, info = env.step(np.float32([state - 1, 2 + 3 * state]))
    assert info["taken"] > 0.95


class Shifted(NeuralAdversary):
    def log_prob(self, observations, actions):
        return super().log_prob(observations, actions) + 1


def test_a_subclass_is_scored_through_its_own_log_prob():
    adversary = Shifted(unit(1))
    assert adversary.answer(None, np.zeros(1)) == pytest.approx(1 - LOG_2)
    assert adversary.answer_batch(None, np.zeros((2, 1))) == pytest.approx(1 - LOG_2)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"action_space": spaces.Dict(a=unit(1))}, "action_space must be a Box"),
        ({"action_space": spaces.MultiBinary(13)}, "factored=True"),
        ({"hidden": 64}, "hidden must be a list"),
        ({"hidden": [10**5, 10**5]}, "hidden describes is too large"),
        ({"memory": 10**9}, "memory times"),
        ({"batch_size": 10**8}, "batch_size times"),
        ({"learning_rate": 5}, "learning_rate must be at most"),
        ({"min_width": 0}, "min_width must be at least"),
    ],
)
def test_bad_arguments_name_the_cause(kwargs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NeuralAdversary(**{"action_space": unit(1)} | kwargs)


def test_a_bad_action_or_state_changes_nothing(knows_curved):
    adversary = deepcopy(knows_curved)
    for action in ([0, 1.5], [np.nan, 0]):
        with pytest.raises(ValueError, match="outside the action space"):
            adversary.answer(np.zeros(2), np.array(action))
    fresh = NeuralAdversary(unit(2), unit(2), memory=4000).state_dict()
    for name, factor in (("network", np.nan), ("weights", 2), ("ring", np.nan)):
        with pytest.raises(ValueError, match="state must hold finite"):
            adversary.load_state_dict(fresh | {name: fresh[name] * factor})
    assert adversary == knows_curved
