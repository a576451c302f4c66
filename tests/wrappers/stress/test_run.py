import math
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest

from meta_pomdp_wrappers import (
    AdversarialReward,
    GaussianAdversary,
    GaussianPolicy,
    Kind,
    MetaPOMDP,
    NoisyPolicy,
    evaluate,
)
from meta_pomdp_wrappers.disturbances import Push, ScaleMass
from meta_pomdp_wrappers.disturbances.base import Disturbance
from meta_pomdp_wrappers.stress.run import count_stress_episodes, stress_test
from tests.wrappers.disturbances.models import snapshot
from tests.wrappers.disturbances.test_randomization import Draw, DrawInSteps

WOBBLY = GaussianPolicy(lambda observations: (0.0, -1.0), gym.spaces.Box(-1, 1, (3,)))


def still(observation):
    return np.zeros(3)


def hopper():
    return gym.make("Hopper-v5", max_episode_steps=15, disable_env_checker=True)


class Flat(gym.Env):
    """Gives 1 per step, and draws from its own stream for as long as the episode lasts."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float64)

    def __init__(self, starts=None, bound=2.0):
        self.action_space = gym.spaces.Box(-bound, bound, (2,))
        self.starts = [] if starts is None else starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.starts.append(self.np_random.random())
        return np.array(self.starts[-1:]), {}

    def step(self, action):
        self.steps += 1
        return self.np_random.random(1), 1.0, bool(action[0] > 1.5), self.steps == 10, {}


def test_the_default_test_of_a_mujoco_task_agrees_with_evaluate():
    policies, ended = {"SAC": WOBBLY, "TD3": still}, []
    settings = {"episodes": 3, "temperature": 0.2, "seed": 0}
    report = stress_test(hopper, policies, progress=ended.append, **settings)
    assert report.policies == ["SAC", "TD3", *(f"TD3 + noise {h}" for h in (0.05, 0.1, 0.2))]
    assert sum(ended) == count_stress_episodes(hopper, policies, episodes=3) == 3 * (2 * 24 + 3)
    assert report.left_out == {}

    plain = evaluate(hopper, WOBBLY, **settings).summary()
    assert report.estimate("SAC", "nominal", "return") == plain["return"]
    assert report.estimate("SAC", "worst case", 0.2) == plain["worst case"]
    assert report.estimate("SAC", "width", 0.1) == plain["against width 0.1"]
    heavy = evaluate(lambda: ScaleMass(hopper(), 1.25), WOBBLY, **settings).summary()["return"]
    assert report.estimate("SAC", "dynamics", "mass x 1.25") == heavy != plain["return"]
    assert str(report.estimate("TD3", "worst case", 0.05)) == "-inf (exact)"
    assert report.estimate("SAC", "reward set", "worst").value < plain["return"].value


def test_a_new_row_of_the_table_is_planned_run_printed_and_drawn(monkeypatch):
    def taxed(env, level, unit=1):
        return gym.wrappers.TransformReward(env, lambda reward: reward - level * unit)

    row = Disturbance(
        taxed, (0.1, 0.2), "rate", 0, False, unit=lambda env: env.action_space.high[0]
    )
    monkeypatch.setattr("meta_pomdp_wrappers.stress.changes.DISTURBANCES", {"tax": row})
    arguments = {"env": Flat, "policies": lambda _: [0, 0], "episodes": 2, "noise": ()}
    report = stress_test(**arguments)
    assert count_stress_episodes(**arguments) == 2 * 3
    # Ten steps have a reward of 1 each, and the unit is 2.
    assert report.estimate("policy", "disturbance", "tax = 0.2").value == pytest.approx(10 - 4)
    assert "tax = 0.1" in str(report)
    ticks = [label.get_text() for label in report.figure().axes[0].get_xticklabels()]
    assert ticks == ["0", "0.1", "0.2"]
    chosen = stress_test(**arguments, disturbances={"tax": [1]})
    assert chosen.estimate("policy", "disturbance", "tax = 1").value == 10 - 20


def test_env_kwargs_reach_every_run():
    arguments = {"env_kwargs": {"max_episode_steps": 4}, "dynamics": {"same": gym.Wrapper}}
    report = stress_test("CartPole-v1", lambda _: 0, episodes=2, **arguments)
    assert report.estimate("policy", "nominal", "return").value == 4
    assert report.estimate("policy", "dynamics", "same").value == 4
    unbounded = {"bound": np.inf}  # It gets no noisy forms.
    settings = {"episodes": 2, "env_kwargs": unbounded, "disturbances": {}}
    assert count_stress_episodes(Flat, lambda _: [0, 0], **settings) == 2


def test_a_noisy_form_is_the_noisy_policy_of_that_width():
    settings = {"episodes": 1, "temperature": 0.2, "seed": 0}
    report = stress_test(hopper, {"TD3": still}, dynamics={}, disturbances={}, **settings)
    noisy = evaluate(hopper, NoisyPolicy(still, 0.1, hopper().action_space), **settings)
    assert report.estimate("TD3 + noise 0.1", "worst case", 0.2).value == noisy.worst_case[0]


def test_the_adversaries_take_what_their_closed_forms_say():
    settings = {"widths": [0.2], "depth": 3, "noise": [0.1], "disturbances": {}}
    report = stress_test(Flat, lambda _: [0, 0], episodes=300, seed=0, **settings)
    assert report.estimate("policy", "width", 0.2).value == pytest.approx(
        10 - 20 * 0.690499, abs=1e-5
    )
    assert report.estimate("policy", "width", 0.2).kind is Kind.UPPER_BOUND
    assert str(report.estimate("policy", "take-away", 0.2)) == "-20.000 (estimate)"
    noisy = report.estimate("policy + noise 0.1", "take-away", 0.2)
    assert noisy.value == pytest.approx(10 - 30 / (1 + 0.1**2 / 0.2**2), abs=noisy.high - noisy.low)
    assert noisy.kind is Kind.UPPER_BOUND


@pytest.mark.parametrize("as_instance", [False, True])
def test_every_policy_meets_the_same_start_states(as_instance):
    starts = []
    env = Flat(starts) if as_instance else lambda: Flat(starts)
    policies = {
        "long": lambda _: [0, 0],
        "short": lambda observation: [2 * observation[0], 0],
        "side by side": GaussianPolicy(lambda observations: (0.0, 0.0), Flat().action_space),
    }
    stress_test(env, policies, episodes=40, noise=(), disturbances={"action_noise": [0.5]})
    assert starts == starts[:40] * 6
    assert len(set(starts)) == 40


def test_the_seed_that_was_drawn_repeats_the_test():
    first = stress_test(Flat, lambda _: [1.4, 0], episodes=3)
    again = stress_test(Flat, lambda _: [1.4, 0], episodes=3, seed=first.seed)
    assert again.to_json() == first.to_json()


def test_an_instance_is_left_as_it_was_even_after_an_interrupt():
    env = ScaleMass(hopper(), 2.0)
    env.reset(seed=0)
    env.close = lambda: pytest.fail("closed")
    before, ended = snapshot(env), []
    stress_test(env, WOBBLY, episodes=1)
    assert snapshot(env) == before

    def interrupt(count):
        ended.append(count)
        if len(ended) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stress_test(env, WOBBLY, episodes=1, progress=interrupt)
    assert snapshot(env) == before


def test_an_instances_adversary_keeps_what_it_had_learned():
    env = AdversarialReward(Flat(), GaussianAdversary(Flat().action_space))
    env.adversary.learn(None, np.ones((200, 2)))
    learned = deepcopy(env.adversary)
    stress_test(env, lambda _: [0, 0], episodes=2)
    assert env.adversary == learned


def test_a_function_that_changes_its_env_in_place_spoils_no_other_run():
    def weightless(env):
        env.unwrapped.g = 0.0
        return env

    policies = dict.fromkeys("ab", lambda _: [0.0])
    settings = {"episodes": 2, "seed": 0, "noise": (), "dynamics": {"weightless": weightless}}
    report = stress_test("Pendulum-v1", policies, **settings)
    nominal = report.estimate("a", "nominal", "return")
    assert report.estimate("b", "nominal", "return") == nominal
    assert report.estimate("b", "dynamics", "weightless") != nominal
    with pytest.raises(ValueError, match="must wrap an instance"):
        stress_test(gym.make("Pendulum-v1"), policies, **settings)


def test_the_bonus_is_never_counted_twice():
    settings = {"episodes": 2, "seed": 0, "dynamics": {"gear": [0.5]}}
    robust = stress_test(lambda: AdversarialReward(hopper(), WOBBLY), WOBBLY, **settings)
    assert robust.records == stress_test(hopper, WOBBLY, **settings).records


def test_terms_that_no_longer_add_up_to_the_reward_are_not_reweighted():
    env = gym.wrappers.TransformReward(hopper(), lambda reward: reward / 10)
    report = stress_test(env, WOBBLY, episodes=2, dynamics={})
    assert "do not add up" in report.left_out["reward set"]


@pytest.mark.parametrize(
    ("env", "action", "left_out"),
    [
        ("Pendulum-v1", [0.0], {"dynamics", "reward set"}),
        (
            "FrozenLake-v1",
            1,
            {"dynamics", "reward set", "Gaussian and take-away adversaries"}
            | {"observation_noise", "action_noise"},
        ),
        (
            gym.make_vec("CartPole-v1", 2),
            1,
            {"dynamics", "disturbances", "reward set", "Gaussian and take-away adversaries"},
        ),
        (lambda: gym.make("Reacher-v5", max_episode_steps=3), [0.1, 0.0], {"friction"}),
        (lambda: gym.make("Pusher-v5", max_episode_steps=9), [0.1] * 7, {"friction"}),
        (
            lambda: Flat(bound=np.inf),
            [0.0, 0.0],
            {"dynamics", "reward set", "noise"},
        ),
    ],
)
def test_what_does_not_apply_is_left_out_and_named(env, action, left_out):
    report = stress_test(env, lambda _: action, episodes=1, seed=0)
    assert set(report.left_out) == left_out
    assert all(f"Left out: {name}" in str(report) for name in left_out)


def test_a_row_holds_the_factor_times_what_a_wrapper_drew():
    factors = set()

    class Weigh(gym.Wrapper):
        def step(self, action):
            factors.add(round(self.env.values[1] / self.env.nominal[1] / self.env.last, 9))
            return self.env.step(action)

    dynamics = {"mass": [2, 3]}
    settings = {"episodes": 20, "seed": 0, "dynamics": dynamics, "disturbances": {}}
    stress_test(lambda: Weigh(Draw(hopper())), WOBBLY, **settings)
    assert factors == {1, 2, 3}


def test_a_change_that_is_erased_is_left_out_and_the_others_are_kept():
    ended, dynamics = [], {"mass": [2], "gear": [2]}
    report = stress_test(
        lambda: DrawInSteps(hopper()), WOBBLY, episodes=2, dynamics=dynamics, progress=ended.append
    )
    assert [r.setting for r in report.records if r.section == "dynamics"] == ["gear x 2"]
    assert "replaced model.body_mass" in report.left_out["mass x 2 for policy"]
    assert sum(ended) == count_stress_episodes(hopper, WOBBLY, episodes=2, dynamics=dynamics)


def test_a_push_row_says_how_many_episodes_met_a_push():
    pushed = []

    class Feel(gym.Wrapper):
        def reset(self, **arguments):
            self.episode = len(pushed)
            pushed.append(False)
            return self.env.reset(**arguments)

        def step(self, action):
            pushed[self.episode] |= bool(self.unwrapped.data.xfrc_applied.any())
            return self.env.step(action)

    dynamics = {
        "never": lambda env: Push(env, 50, interval=1e9),
        "rare": lambda env: Push(Feel(env), 50, interval=0.2),
    }
    report = stress_test(hopper, WOBBLY, episodes=20, seed=0, dynamics=dynamics, disturbances={})
    assert "before its first push" in report.left_out["never for policy"]
    assert f"Under rare for policy, {sum(pushed)} of 20 episodes met a push." in str(report)


def test_episodes_too_short_to_meet_a_push_get_one_at_once():
    def brief():
        return gym.make("Hopper-v5", max_episode_steps=1)

    report = stress_test(brief, WOBBLY, episodes=2, seed=0, dynamics={"push": [1]})
    force = Push.by_weight(brief(), 1).force
    pushed = evaluate(lambda: Push(brief(), force, interval=0), WOBBLY, episodes=2, seed=0)
    estimate = report.estimate("policy", "dynamics", "push x 1")
    assert estimate != report.estimate("policy", "nominal", "return")
    assert estimate.value == pytest.approx(pushed.returns.mean())
    assert "each got one in its first step" in str(report)


def test_a_function_that_acts_at_random_gets_no_invented_number():
    rng, ended = np.random.default_rng(0), []
    policies = {"dice": lambda _: rng.uniform(-1, 1, 2)}
    report = stress_test(Flat, policies, episodes=2, progress=ended.append)
    assert report.estimate("dice", "worst case", 1).kind is Kind.UNKNOWN
    assert report.estimate("dice", "uniform q", "score").kind is Kind.UPPER_BOUND
    assert {"noise for dice", "Gaussian and take-away adversaries for dice"} < set(report.left_out)
    assert report.policies == ["dice"]
    assert sum(ended) == count_stress_episodes(Flat, policies, episodes=2)


def test_no_mean_over_cut_off_episodes_passes_for_an_estimate():
    env = MetaPOMDP(Flat(), lambda rng: 0, lambda *_: False, max_attempts=2)
    report = stress_test(env, lambda _: [0, 0], episodes=2, rewards=[lambda step: step.reward])
    assert Kind.ESTIMATE not in {record.kind for record in report.records}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"policies": {}}, ValueError, "policies is empty"),
        ({"policies": {"a": still, "b": 3}}, TypeError, r"policies\['b'\]: policy must be"),
        ({"policies": {"a": still, "a + noise 0.1": still}}, ValueError, "noisy form"),
        ({"policies": {"a": []}}, ValueError, r"policies\['a'\] is empty"),
        ({"policies": [still, 3]}, TypeError, r"policies\[1\]: policy must be"),
        ({"policies": WOBBLY, "noise": [0.1]}, ValueError, "only added to a policy with no"),
        ({"rewards": []}, ValueError, "reward set is empty"),
        ({"temperatures": [-1]}, ValueError, "each of temperatures"),
        ({"widths": 0.1}, TypeError, "widths must be a list"),
        ({"dynamics": {"mas": [2]}}, ValueError, "'mas'.*mass, friction, damping, gear, gravity"),
        ({"env": hopper(), "dynamics": {"g": [2]}}, ValueError, "pass env as an id"),
        ({"env": lambda **_: hopper(), "dynamics": {"g": [2]}}, ValueError, "'g' is neither"),
        ({"env": "Hopper-v5", "dynamics": {"g": [2]}}, ValueError, "'g' is neither"),
        ({"env": "Hopper-v5", "dynamics": {"frame_skip": [math.nan]}}, ValueError, "NaN"),
        ({"env": "Hopper-v5", "dynamics": {"frame_skip": [2.5]}}, ValueError, "takes an integer"),
        (
            {
                "env": "Hopper-v5",
                "dynamics": {"exclude_current_positions_from_observation": [False]},
            },
            ValueError,
            "changes the task's spaces",
        ),
        ({"dynamics": {"mass": []}}, ValueError, "is empty"),
        ({"dynamics": ["mass"]}, TypeError, "must map names"),
        ({"dynamics": {"action_delay": [1]}}, ValueError, "belongs in disturbances"),
        ({"dynamics": {"return": gym.Wrapper}}, ValueError, "already has a row"),
        ({"disturbances": {"lag": [1]}}, ValueError, "observation_noise, .*got 'lag'"),
        ({"disturbances": {"action_delay": [-1]}}, ValueError, "action_delay.*at least 0"),
        ({"disturbances": {"action_delay": []}}, ValueError, "is empty"),
        ({"disturbances": {"random_actions": [2]}}, ValueError, "at most 1"),
        ({"env": "CartPole-v1", "disturbances": {"action_noise": [1]}}, ValueError, "Discrete"),
        ({"workers": 0}, ValueError, "workers must be at least 1"),
        ({"env": hopper(), "workers": 2}, ValueError, "an id or a factory"),
        ({"dynamics": {"mass": [0]}}, ValueError, "mass.* must be positive"),
        ({"dynamics": {"odd": lambda env: None}}, TypeError, "must return an env"),
        ({"env": Flat, "dynamics": {"mass": [2]}}, TypeError, "MuJoCo task"),
        ({"env": Flat(bound=np.inf), "noise": [0.1]}, ValueError, "is unbounded"),
        ({"env": "Hoper-v5"}, ValueError, "cannot make env 'Hoper-v5'"),
    ],
)
def test_bad_input_is_refused_before_any_episode(arguments, error, message):
    defaults = {"env": hopper, "policies": still, "progress": lambda _: pytest.fail("ran")}
    with pytest.raises(error, match=message):
        stress_test(**defaults | arguments, episodes=1)
