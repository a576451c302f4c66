"""Noise, delays and random actions, against plain loops over the bare task."""

import pickle
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as check_for_sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import meta_pomdp_gym  # noqa: F401
import meta_pomdp_wrappers as mpw
from meta_pomdp_wrappers.disturbances import DISTURBANCES
from meta_pomdp_wrappers.disturbances.base import NoEffectError

KINDS = {name: row for name, row in DISTURBANCES.items() if not row.is_physical}
each_kind = pytest.mark.parametrize("kind", KINDS)
pendulum = partial(gym.make, "Pendulum-v1")
UNIT = spaces.Box(-1, 1, (2,))
MIXED = spaces.Dict(
    arm=spaces.Box(np.float32([0, -10]), np.float32([1, 10])),
    image=spaces.Box(0, 255, (4, 4, 3), np.uint8),
    rest=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 4]), UNIT]),
    switches=spaces.MultiBinary(2),
)


class Recorder(gym.Env):
    """Shows random observations, and keeps them and the actions that it gets."""

    def __init__(self, observations=UNIT, actions=UNIT, observe=None):
        self.observation_space, self.action_space = pickle.loads(
            pickle.dumps((observations, actions))
        )
        self._observe = observe

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.actions, self.shown = [], []
        return self._show(), {}

    def step(self, action):
        self.actions.append(action)
        return self._show(), 0.0, False, False, {}

    def _show(self):
        self.shown.append(self._observe(self) if self._observe else self.observation_space.sample())
        return self.shown[-1]


def disturbed(kind, env, level=None):
    row = KINDS[kind]
    unit = [1.0] if row.unit else []
    return row.wrapper(env, row.levels[-1] if level is None else level, *unit)


def swing(observation):
    return np.tanh(observation[2:] - observation[1:2], dtype=np.float32)


def run(env, policy=swing, steps=150, seed=3):
    """Returns the observations and the rewards."""
    seen, rewards = [env.reset(seed=seed)[0]], []
    for _ in range(steps):
        observation, reward, *_ = env.step(policy(seen[-1]))
        seen.append(observation)
        rewards.append(reward)
    return seen, rewards


def stream(seed):
    """The first episode's generator, after the number that picks the level."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0xD1, 0, 0)))
    rng.random()
    return rng


def plain_loop(sense=lambda seen: seen[-1], act=lambda chosen: chosen[-1]):
    env, chosen, rewards = pendulum(), [], []
    seen = [env.reset(seed=3)[0]]
    for _ in range(150):
        chosen.append(swing(sense(seen)))
        observation, reward, *_ = env.step(act(chosen))
        seen.append(observation)
        rewards.append(reward)
    return rewards


def test_observation_noise_agrees_with_a_plain_loop():
    rng, high, spread = stream(3), np.array([1, 1, 8]), np.array([0.5, 1.0, 3.0])

    def sense(seen):
        return np.float32(np.clip(seen[-1] + 0.2 * spread * rng.standard_normal(3), -high, high))

    assert run(mpw.ObservationNoise(pendulum(), 0.2, spread))[1] == pytest.approx(plain_loop(sense))


def test_action_noise_agrees_with_a_plain_loop():
    rng = stream(3)

    def act(chosen):
        return np.float32(2 * np.clip(chosen[-1] / 2 + 0.4 * rng.standard_normal(1), -1, 1))

    assert run(mpw.ActionNoise(pendulum(), 0.4))[1] == pytest.approx(plain_loop(act=act))


@pytest.mark.parametrize("delay", [1, 3])
def test_delays_agree_with_plain_loops(delay):
    late = plain_loop(sense=lambda seen: seen[max(len(seen) - 1 - delay, 0)])
    assert run(mpw.ObservationDelay(pendulum(), delay))[1] == late
    idle = np.zeros(1, np.float32)
    late = plain_loop(act=lambda chosen: chosen[-1 - delay] if len(chosen) > delay else idle)
    assert run(mpw.ActionDelay(pendulum(), delay))[1] == late


def test_random_actions_agree_with_a_plain_loop():
    rng, replacements = stream(3), []
    for _ in range(3):
        coins = rng.random(64)
        torques = np.random.default_rng(rng.integers(2**31)).uniform(-2, 2, (64, 1))
        block = [
            np.float32(u) if coin < 0.3 else None for coin, u in zip(coins, torques, strict=True)
        ]
        replacements += block[::-1]

    def act(chosen):
        replacement = replacements[len(chosen) - 1]
        return chosen[-1] if replacement is None else replacement

    assert run(mpw.RandomActions(pendulum(), 0.3))[1] == plain_loop(act=act)


def test_random_actions_come_at_their_rate_and_are_uniform():
    task = Recorder(actions=spaces.Discrete(4, start=1), observe=lambda _: np.zeros(2, np.float32))
    run(mpw.RandomActions(task, 0.2), lambda _: 1, steps=20_000)
    assert np.bincount(task.actions)[1:] / 20_000 == pytest.approx([0.85, *[0.05] * 3], abs=0.008)


def test_observation_delay_equals_gymnasiums_once_an_observation_has_arrived():
    ours, theirs = (
        run(wrapper(pendulum(), 2), lambda _: np.ones(1, np.float32))[0]
        for wrapper in (mpw.ObservationDelay, gym.wrappers.DelayObservation)
    )
    np.testing.assert_array_equal(ours[2:], theirs[2:])


@each_kind
def test_level_zero_is_the_bare_task(kind):
    def past_the_box(observation):
        return 5 * swing(observation)

    bare = run(pendulum(), past_the_box)
    assert data_equivalence(run(disturbed(kind, pendulum(), 0), past_the_box), bare, exact=True)


@each_kind
def test_start_states_are_those_of_the_bare_task(kind):
    env, bare = KINDS[kind].wrapper(pendulum(), (0, 1)), pendulum()
    for seed in (5, None, None):
        run(env, steps=3, seed=seed), run(bare, steps=3, seed=seed)
        assert env.np_random.bit_generator.state == bare.np_random.bit_generator.state


@pytest.mark.parametrize("kind", ["action_noise", "random_actions"])
def test_every_policy_meets_the_same_draws_however_long_the_last_episode_ran(kind):
    def second_episode(length, first_action):
        env = disturbed(kind, Recorder())
        run(env, lambda _: np.full(2, first_action, np.float32), steps=length)
        actions = iter([first_action] * 50 + [0.0] * 50)
        run(env, lambda _: np.full(2, next(actions), np.float32), steps=100, seed=None)
        return np.array(env.unwrapped.actions[50:])

    assert second_episode(3, 1.0).any()
    np.testing.assert_array_equal(second_episode(3, 1.0), second_episode(90, -0.5))


def test_stacked_wrappers_have_independent_streams():
    task = Recorder(actions=spaces.Box(-np.inf, np.inf, (50,)))
    run(mpw.ActionNoise(mpw.ActionNoise(task, 3.0), 4.0), lambda _: np.zeros(50, np.float32))
    assert np.std(task.actions) == pytest.approx(5, rel=0.03)


@each_kind
def test_a_range_is_drawn_at_each_reset(kind):
    is_delay = kind.endswith("delay")
    env = disturbed(kind, Recorder(), (1, 3) if is_delay else (0, 1))
    levels = [(env.reset(seed=None if episode else 0), env.level)[1] for episode in range(600)]
    counts, _ = np.histogram(levels, bins=3, range=(0.5, 3.5) if is_delay else (0, 1))
    assert counts == pytest.approx([200] * 3, abs=40)
    assert len(set(levels)) == (3 if is_delay else 600)


@each_kind
def test_nested_spaces_keep_their_types_and_bounds(kind):
    task, space = Recorder(MIXED, MIXED), pickle.loads(pickle.dumps(MIXED))
    space.seed(0)
    chosen = []
    env = KINDS[kind].wrapper(task, 1, *[30.0] * (kind == "observation_noise"))
    seen, _ = run(env, lambda _: chosen.append(space.sample()) or chosen[-1], steps=20)
    assert all(each in MIXED for each in seen + task.actions)
    assert {(each["arm"].dtype, each["image"].dtype) for each in seen + task.actions} == {
        (np.dtype("float32"), np.dtype("uint8"))
    }
    before, after = (task.shown, seen) if "observation" in kind else (chosen, task.actions)
    assert not data_equivalence(before[-1]["rest"][2], after[-1]["rest"][2])
    if kind.endswith("noise"):
        assert [each["rest"][0] for each in before] == [each["rest"][0] for each in after]


@pytest.mark.filterwarnings("ignore::UserWarning")
@each_kind
def test_it_serves_for_training(kind):
    env = KINDS[kind].wrapper(pendulum(), (0, 1))
    check_env(env, skip_render_check=True)
    check_for_sb3(env)
    assert data_equivalence(run(gym.make(env.spec), steps=20), run(env, steps=20), exact=True)
    twin = pickle.loads(pickle.dumps(env))
    action = np.ones(1, np.float32)
    assert [twin.step(action)[1] for _ in range(80)] == [env.step(action)[1] for _ in range(80)]


@each_kind
def test_vector_environments_give_the_episodes_of_a_plain_loop(kind):
    def make():
        return disturbed(kind, pendulum(max_episode_steps=5))

    env, action = make(), np.ones((1, 1), np.float32)
    expected = [run(env, lambda _: action[0], 5, seed)[1] for seed in (3, None)]
    venv = make_vec_env(make, seed=3)
    venv.reset()
    assert [venv.step(action)[1][0] for _ in range(10)] == pytest.approx(np.ravel(expected))
    inside = disturbed(kind, gym.wrappers.Autoreset(pendulum(max_episode_steps=5)))
    assert run(inside, lambda _: action[0], 11)[1] == [*expected[0], 0, *expected[1]]


@each_kind
def test_the_optimum_of_the_bare_task_is_hidden(kind):
    env = disturbed(kind, gym.make("MetaPOMDP/ContinuousBandit-v0"))
    assert env.unwrapped.optimum is not None
    assert env.get_wrapper_attr("optimum") is None


def test_each_attempt_starts_as_an_episode_does():
    def search():
        lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=3)
        return mpw.MetaPOMDP(lake, mpw.Targets([15]), mpw.final_state)

    assert run(mpw.ObservationDelay(search(), 1), lambda _: 2, 6)[0] == [0, 0, 1] * 2 + [0]
    assert run(mpw.ActionDelay(search(), 1, 0), lambda _: 2, 6)[0] == [0, 0, 1] * 2 + [0]


def test_a_delay_is_not_fooled_by_a_reused_array():
    task, buffer = Recorder(actions=spaces.Box(1, 9, (1,))), np.zeros(1, np.float32)
    run(mpw.ActionDelay(task, 2), lambda _: np.add(buffer, 2, out=buffer), steps=4)
    assert np.ravel(task.actions).tolist() == [1, 1, 2, 4]


def test_a_discrete_task_holds_the_first_action_until_it_arrives():
    task, actions = Recorder(actions=spaces.Discrete(9)), iter([5, 6, 7, 8])
    run(mpw.ActionDelay(task, 2), lambda _: next(actions), steps=4)
    assert task.actions == [5, 5, 5, 6]


def test_an_action_outside_the_box_does_not_escape_the_noise():
    task = Recorder()
    run(mpw.ActionNoise(task, 0.1), lambda _: np.full(2, 50.0))
    assert np.mean(np.array(task.actions) < 1) == pytest.approx(0.5, abs=0.1)


def gauges(env):
    """Two sensors, a constant outside its bounds, and a flag."""
    normal = env.np_random.standard_normal(2)
    return np.array([0.01 * normal[0], 1e6 + 100 * normal[1], 7.0, normal[0] > 0])


def test_noise_is_in_units_of_each_sensors_spread_and_spares_flags_and_clocks():
    box = spaces.Box(-np.inf, np.array([np.inf, np.inf, 5, 1]), dtype=np.float64)
    task = Recorder(box, spaces.Box(-np.inf, np.finfo(np.float32).max, (1,)), gauges)
    env = mpw.ObservationNoise(mpw.ObserveStep(task, 4000), 0.1)
    assert not hasattr(task, "shown")
    seen, _ = run(env, lambda _: np.zeros(1), steps=3000)
    assert env.spread == pytest.approx([0.01, 100, 0, 0, 0], rel=0.05)
    errors = np.array(seen) - np.c_[task.shown, np.arange(3001) / 4000]
    assert errors.std(axis=0) == pytest.approx(0.1 * env.spread, rel=0.05)
    assert not errors[:, 2:].any()


def test_the_spread_of_images_and_nested_spaces():
    spread = mpw.observation_spread(Recorder(spaces.Dict(image=MIXED["image"], n=MIXED["rest"][0])))
    assert spread["image"] == pytest.approx(np.full((4, 4, 3), 256 / 12**0.5), rel=0.05)
    assert spread["n"] == 0


@pytest.mark.parametrize("can_be_copied", [True, False])
def test_measuring_leaves_no_trace(can_be_copied, tmp_path):
    task = pendulum()
    task.unwrapped.lock = None if can_be_copied else threading.Lock()
    opposed = mpw.AdversarialReward(task, mpw.GaussianAdversary(task.action_space))
    statistics = gym.wrappers.RecordEpisodeStatistics(opposed)
    monitor = Monitor(statistics, str(tmp_path))
    normalized = gym.wrappers.NormalizeReward(mpw.ObserveStep(monitor, 50))
    env = mpw.ObservationNoise(mpw.ActionDelay(normalized, 1), 0.1)
    learned = pickle.dumps(opposed.adversary.state_dict())
    bare = pendulum()
    bare.np_random, task.np_random = np.random.default_rng(9), np.random.default_rng(9)
    env.reset(), bare.reset()
    np.testing.assert_array_equal(task.unwrapped.state, bare.unwrapped.state)
    assert (monitor.total_steps, statistics.episode_count, normalized.return_rms.mean) == (0, 0, 0)
    assert pickle.dumps(opposed.adversary.state_dict()) == learned
    expected = mpw.observation_spread(mpw.ObserveStep(pendulum(), 50))
    np.testing.assert_array_equal(env.spread, expected)
    env.close()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: mpw.ObservationNoise(gym.make("FrozenLake-v1"), 0.1), "needs a Box"),
        (lambda: mpw.ObservationNoise(pendulum(), 0.1, 0), "spread is 0"),
        (lambda: mpw.observation_spread(Recorder(observe=lambda _: np.ones(2))), "no coordinate"),
        (lambda: mpw.ActionNoise(gym.make("CartPole-v1"), 0.1), "continuous actions"),
        (lambda: mpw.RandomActions(Recorder(actions=spaces.Discrete(1)), 0.1), "only one action"),
        (lambda: mpw.ActionDelay(Recorder(actions=spaces.Discrete(1)), 1), "only one action"),
    ],
)
def test_a_task_that_it_cannot_change_is_refused(call, cause):
    with pytest.raises(NoEffectError, match=cause):
        call()


@pytest.mark.parametrize(
    ("wrapper", "arguments", "cause"),
    [
        (mpw.ActionDelay, [-1], "at least 0"),
        (mpw.ActionDelay, [1, [3.0]], "initial_action must be in"),
        (mpw.ObservationDelay, [(0, 1.5)], "whole number"),
        (mpw.ObservationDelay, [(2, 1)], "low <= high"),
        (mpw.RandomActions, [1.1], "at most 1"),
        (mpw.ActionNoise, [np.nan], "finite"),
        (mpw.ObservationNoise, [0.1, [1, 1]], r"shape \(3,\)"),
        (mpw.ObservationNoise, [0.1, -1], "non-negative"),
    ],
)
def test_bad_input_is_refused(wrapper, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        wrapper(pendulum(), *arguments)
