import gymnasium as gym
import numpy as np
import pytest

import meta_pomdp_wrappers as mpw
from tests.wrappers.stress.tasks import OneStep, constant

SETTINGS = {"episodes": 3, "seed": 0}


def swing(observation):
    return np.clip([-2 * observation[1] - 0.5 * observation[2]], -2, 2)


def test_an_argument_of_the_task_is_set_in_its_own_units():
    dynamics = {"g": np.array([15, 5, 5]), "max_episode_steps": [7]}
    report = mpw.stress_test("Pendulum-v1", swing, dynamics=dynamics, disturbances={}, **SETTINGS)
    assert list(report.settings) == ["g = 5", "g = 15", "max_episode_steps = 7"]
    for setting, kwargs in (
        ("g = 5", {"g": 5}),
        ("max_episode_steps = 7", {"max_episode_steps": 7}),
    ):
        plain = mpw.evaluate("Pendulum-v1", swing, env_kwargs=kwargs, episodes=1, seed=0)
        assert report.values["policy"]["dynamics"][setting][0, 0] == plain.returns[0]
    assert report.figure().axes[0].get_xticks().tolist() == [5, 10, 15]


def test_an_argument_need_not_be_a_number():
    dynamics = {"is_slippery": [False], "success_rate": [0.5]}
    route = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
    policy = lambda state: route.get(state, 0)  # noqa: E731
    report = mpw.stress_test("FrozenLake-v1", policy, dynamics=dynamics, **SETTINGS)
    assert report.estimate("policy", "dynamics", "is_slippery = False").value == 1
    assert "Other changes" in [axes.get_title() for axes in report.figure().axes]


def test_the_tasks_own_argument_wins_over_our_key_and_the_report_says_so():
    def make(mass=3.0):
        return OneStep(x=mass, reward=lambda x, y: x)

    report = mpw.stress_test(make, constant(0), dynamics={"mass": [8]}, disturbances={}, **SETTINGS)
    assert report.estimate("policy", "dynamics", "mass = 8").value == 8
    assert "mass is the task's own argument" in str(report)


@pytest.mark.parametrize(
    ("kind", "wrapper", "level"),
    [
        ("observation_noise", mpw.ObservationNoise, 0.5),
        ("action_noise", mpw.ActionNoise, 0.5),
        ("observation_delay", mpw.ObservationDelay, 2),
        ("action_delay", mpw.ActionDelay, 2),
        ("random_actions", mpw.RandomActions, 0.5),
    ],
)
def test_a_disturbance_is_its_wrapper_and_every_policy_meets_the_same_draws(kind, wrapper, level):
    def make():
        return gym.make("Pendulum-v1", max_episode_steps=20)

    policies = {"first": constant(1.0), "swing": swing}
    report = mpw.stress_test(make, policies, noise=(), disturbances={kind: [level]}, **SETTINGS)
    wrapped = mpw.stress_test(
        lambda: wrapper(make(), level), swing, noise=(), disturbances={}, **SETTINGS
    )
    mean = report.estimate("swing", "disturbance", f"{kind} = {level}")
    assert mean == wrapped.estimate("policy", "nominal", "return")
    assert mean != report.estimate("swing", "nominal", "return")


def test_a_default_that_the_task_or_the_policy_cannot_bear_is_left_out_but_a_request_is_not():
    class Strict(OneStep):
        def step(self, action):
            if action[0] != 0:
                raise RuntimeError("illegal move")
            return super().step(action)

    report = mpw.stress_test(Strict, constant(0), episodes=30, seed=0, noise=())
    assert "illegal move" in report.left_out["action_noise = 0.1 for policy"]
    assert report.estimate("policy", "disturbance", "observation_delay = 1").value == 0
    with pytest.raises(RuntimeError, match="illegal move"):
        mpw.stress_test(
            Strict, constant(0), noise=(), disturbances={"action_noise": [1]}, **SETTINGS
        )


def test_a_default_under_which_an_episode_never_ends_is_left_out(monkeypatch):
    monkeypatch.setattr("meta_pomdp_wrappers.stress.scores.LONG_STEPS", 300)

    def along_the_cliff(state):
        return 0 if state == 36 else 2 if state == 35 else 1

    report = mpw.stress_test("CliffWalking-v1", along_the_cliff, episodes=1, seed=0)
    assert report.estimate("policy", "nominal", "return").value == -13
    assert "still running" in report.left_out["observation_delay = 1 for policy"]


def test_a_task_that_remembers_earlier_episodes_gives_each_run_the_same_start():
    class Tiring(OneStep):
        def reset(self, **arguments):
            self.mean -= 1
            return super().reset(**arguments)

    policies = dict.fromkeys("ab", constant(0))
    report = mpw.stress_test(Tiring, policies, noise=(), episodes=1)
    assert report.estimate("b", "nominal", "return").value == -1
    assert report.estimate("b", "disturbance", "action_delay = 2").value == -1


def test_an_argument_with_the_name_of_a_disturbance_takes_its_place():
    def make(action_noise=0.0):
        return OneStep(x=action_noise, reward=lambda x, y: x)

    own = {"dynamics": {"action_noise": [0.1]}, **SETTINGS}
    report = mpw.stress_test(make, constant(0), **own)
    assert [name for name in report.settings if "action_noise" in name] == ["action_noise = 0.1"]
    assert "action_noise" in report.left_out
    with pytest.raises(ValueError, match="already varies"):
        mpw.stress_test(make, constant(0), disturbances={"action_noise": [1]}, **own)


def test_methods_that_were_pushed_in_different_ways_are_not_compared():
    class EndsAtOnce(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, bool(action[0] > 0), truncated, info

    def make():
        return EndsAtOnce(gym.make("InvertedPendulum-v5", max_episode_steps=150))

    policies = {"long": constant(0), "short": constant(1)}
    changes = {"dynamics": {"push": [1]}, "disturbances": {}, "noise": ()}
    report = mpw.stress_test(make, policies, **changes, **SETTINGS)
    assert [r.setting for r in report.records if r.section == "difference"] == ["return"]
    with pytest.raises(ValueError, match="pushed in different ways"):
        report.difference("short", "long", "dynamics", "push x 1")
