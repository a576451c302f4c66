import gymnasium as gym
import mujoco
import numpy as np
import pytest

from meta_pomdp_wrappers.disturbances import Push, push_by_weight
from tests.wrappers.disturbances.models import Toy, trajectory


class RecordForces(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.forces = []

    def step(self, action):
        self.forces.append(self.unwrapped.data.xfrc_applied.copy())
        return self.env.step(action)


def test_a_push_gives_a_planar_robot_its_whole_impulse():
    env = Push(gym.make("Hopper-v5", reset_noise_scale=0), 30, interval=0, duration=0.08)
    model, data = env.unwrapped.model, env.unwrapped.data
    model.opt.gravity[:] = 0
    env.reset(seed=0)
    for _ in range(10):
        env.step(np.zeros(3))
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    momentum = data.subtree_linvel[1, 0] * model.body_mass.sum()
    assert abs(momentum) == pytest.approx(30 * 0.08, rel=1e-3)


def test_pushes_keep_their_size_and_timing_and_are_cleared():
    recorder = RecordForces(gym.make("Ant-v5"))
    env = Push(recorder, 2.0, interval=0.2, duration=0.1)
    env.reset(seed=0)
    for _ in range(600):
        env.step(np.zeros(8))
        assert not env.unwrapped.data.xfrc_applied.any()
    forces = np.array(recorder.forces)
    on_torso = forces[:, 1, :2]
    pushed = on_torso[on_torso.any(axis=1)]
    assert np.count_nonzero(forces) == pushed.size
    np.testing.assert_allclose(np.linalg.norm(pushed, axis=1), 2.0)
    assert len(pushed) / 600 == pytest.approx(0.1 / (0.2 + 0.1), abs=0.07)
    assert len(np.unique(pushed, axis=0)) == (len(pushed) + 1) // 2
    assert len(np.unique(np.sign(pushed), axis=0)) == 4


def test_an_episode_meets_the_same_pushes_however_long_the_last_one_ran():
    def second_episode(first_length):
        env = Push(gym.make("Hopper-v5"), 100, interval=0.05)
        trajectory(env, steps=first_length)
        return trajectory(env, seed=None)

    np.testing.assert_array_equal(second_episode(1), second_episode(60))


def test_a_force_of_the_users_own_stays():
    env = Push(gym.make("Hopper-v5"), 100, interval=0)
    env.reset(seed=0)
    env.unwrapped.data.xfrc_applied[1, 0] = 0.1
    env.step(np.zeros(3))
    assert env.unwrapped.data.xfrc_applied[1, 0] == 0.1


def test_by_weight_counts_the_whole_robot():
    env = gym.make("Hopper-v5")
    weight = 9.81 * env.unwrapped.model.body_mass.sum()
    assert Push.by_weight(env, 0.5).force == pytest.approx(weight / 2)


@pytest.mark.parametrize("make", [Push.by_weight, push_by_weight])
def test_a_range_of_weights_is_drawn_from_at_each_reset(make):
    env = make(gym.make("Hopper-v5"), (0.5, 1.5))
    weight = 9.81 * env.unwrapped.model.body_mass.sum()
    shares = [env.reset(seed=seed) and env.force / weight for seed in (0, *[None] * 99, 0)]
    assert shares[0] == shares[-1]
    np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0.5, 1, 1.5], atol=0.1)


def test_a_drawn_force_pushes_as_that_fixed_force_does():
    drawn = Push(gym.make("Hopper-v5"), (20, 100), interval=0.05)
    moved = trajectory(drawn)
    fixed = Push(gym.make("Hopper-v5"), drawn.force, interval=0.05)
    np.testing.assert_array_equal(moved, trajectory(fixed))
    assert not np.allclose(moved, trajectory(gym.make("Hopper-v5")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"body": "head"}, "'head'.*torso, thigh, leg, foot"),
        ({"force": (2, 1)}, "low <= high"),
        ({"force": (-1, 1)}, "force must be at least 0"),
        ({"duration": 0}, "duration must be positive"),
        ({"interval": -1}, "interval must be at least 0"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Push(gym.make("Hopper-v5"), **{"force": 1.0} | arguments)


@pytest.mark.parametrize(
    ("joint", "moves"),
    [
        ('<joint type="slide" axis="0 0 1"/>', False),
        ('<joint axis="0 0 1"/>', False),
        ("", False),
        ('<joint axis="0 1 0" pos="1 0 0"/>', True),
    ],
)
def test_a_body_that_no_push_could_move_is_refused(joint, moves, tmp_path):
    task = Toy(f'<worldbody><body>{joint}<geom size=".1"/></body></worldbody>', tmp_path)
    if moves:
        assert not np.allclose(trajectory(Push(task, 50, interval=0)), trajectory(task))
    else:
        with pytest.raises(ValueError, match="a push would do nothing"):
            Push(task, 50)


def test_a_push_that_an_inner_wrapper_erases_is_an_error():
    class Wind(gym.Wrapper):
        def step(self, action):
            self.unwrapped.data.xfrc_applied[1, :3] = 1, 0, 0
            return self.env.step(action)

    with pytest.raises(ValueError, match="erases the push"):
        trajectory(Push(Wind(gym.make("Hopper-v5")), 50, interval=0))
    trajectory(Push(Wind(gym.make("Hopper-v5")), 50, body="foot", interval=0))
    trajectory(Push(Push(gym.make("Hopper-v5"), 20, interval=0), 50, interval=0))
