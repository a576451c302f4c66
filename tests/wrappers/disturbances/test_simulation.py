"""The physics wrappers on other libraries' tasks, against models that were edited by hand."""

import pickle
from functools import partial

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import meta_pomdp_gym  # noqa: F401
from meta_pomdp_wrappers import stress_test
from meta_pomdp_wrappers.disturbances import DISTURBANCES, Push, ScaleGravity, ScaleMass
from meta_pomdp_wrappers.disturbances.base import is_mujoco
from meta_pomdp_wrappers.disturbances.simulation import find_simulation
from tests.wrappers.disturbances.models import Toy, snapshot
from tests.wrappers.disturbances.simulators import Maze, composer, suite

FIELDS = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction"),
    "damping": ("dof_damping",),
    "gear": ("actuator_gear",),
    "gravity": ("gravity",),
}
ALL = " ".join(FIELDS)
# Each task, with the kinds that it has plain parameters for.
TASKS = {
    "maze": ALL,
    "MetaPOMDP/Ant-v0": ALL,
    "MetaPOMDP/HalfCheetah-v0": ALL,
    "MetaPOMDP/Reacher-v0": "mass damping gear",
    "gymnasium_robotics:PointMaze_UMaze-v3": "mass damping gear",
    "gymnasium_robotics:AntMaze_UMaze-v5": ALL,
    "shimmy:dm_control/cheetah-run-v0": ALL,
    "shimmy:dm_control/hopper-hop-v0": ALL,
    "shimmy:dm_control/cartpole-swingup-v0": "mass damping gear gravity",
}


def make(name):
    if name.startswith("shimmy:"):
        pytest.importorskip("dm_control")
    if ":" in name:
        pytest.importorskip(name.partition(":")[0])
    stand_ins = {"maze": Maze, "suite": suite, "composer": composer}
    return stand_ins[name]() if name in stand_ins else gym.make(name, disable_env_checker=True)


def halve(kind, model):
    for name in FIELDS[kind]:
        getattr(model.opt if name == "gravity" else model, name)[:] *= 0.5
    if kind == "mass":
        mujoco.mj_setConst(model, mujoco.MjData(model))


def motion(env, seed=0, steps=25):
    """Returns the flat observations under fixed actions, up to the end of an episode."""
    actions = np.random.default_rng(1).uniform(-1, 1, (steps, *env.action_space.shape))
    seen = [env.reset(seed=seed)[0]]
    for action in actions:
        observation, _, terminated, truncated, _ = env.step(action)
        seen.append(observation)
        if terminated or truncated:
            break
    return np.concatenate([gym.spaces.flatten(env.observation_space, each) for each in seen])


@pytest.mark.parametrize("name", TASKS)
def test_a_scaled_task_moves_as_an_edited_one_and_is_restored(name):
    task = make(name)
    nominal, before = motion(task), snapshot(task)
    for kind in TASKS[name].split():
        edited, env = make(name), DISTURBANCES[kind].wrapper(task, 0.5)
        halve(kind, find_simulation(edited).model)
        expected = motion(edited)
        assert not np.array_equal(expected, nominal), kind
        env.reset(seed=1)
        np.testing.assert_array_equal(motion(env), expected, kind)
        env.restore()
        np.testing.assert_array_equal(motion(task), nominal, kind)
        assert snapshot(task) == before


@pytest.mark.parametrize("kind", FIELDS)
@pytest.mark.parametrize("task", [suite, composer])
def test_a_reset_that_draws_and_simulates_does_so_on_the_scaled_model(task, kind):
    env, edited = DISTURBANCES[kind].wrapper(task(), 0.5), task(partial(halve, kind))
    for seed in range(3 if task is composer else 1):  # Without a new model, the edit compounds.
        expected = motion(edited, seed)
        assert not np.allclose(motion(task(), seed), expected)
        np.testing.assert_allclose(motion(env, seed), expected, atol=1e-9)


def test_a_factor_never_compounds_with_the_draws_of_a_reset():
    env, plain = ScaleMass(suite(), 2), suite()
    for seed in range(3):
        assert env.reset(seed=seed)[0][-1] == 2 * plain.reset(seed=seed)[0][-1]
    env.close()
    assert env.env.physics.model.ptr.body("arm").mass == plain.physics.model.ptr.body("arm").mass


def test_the_composers_new_model_is_scaled_from_the_first_observation_on():
    pytest.importorskip("dm_control")
    shimmy = pytest.importorskip("shimmy")
    from dm_control import composer, mjcf

    class Drop(composer.NullTask):
        def initialize_episode(self, physics, random_state):
            physics.step(10)

    def speeds(wrap):
        model = mjcf.RootElement()
        ball = model.worldbody.add("body")
        ball.add("geom", size=[0.1])
        model.actuator.add("motor", joint=ball.add("joint", name="fall", type="slide"))
        task = composer.Environment(Drop(composer.ModelWrapperEntity(model)))
        env = wrap(shimmy.DmControlCompatibilityV0(task))
        for _ in range(2):
            env.reset()
            yield task.physics.data.qvel.item()
            env.step(np.zeros(1))
            yield task.physics.data.qvel.item()

    nominal = np.array(list(speeds(lambda env: env)))
    assert nominal.all()
    np.testing.assert_allclose(list(speeds(lambda env: ScaleGravity(env, 3))), 3 * nominal)


class Blow(gym.Wrapper):
    def __init__(self, env, body, force):
        super().__init__(env)
        self.body, self.force = body, force

    def step(self, action):
        find_simulation(self).data.body(self.body).xfrc_applied[:2] = self.force
        return self.env.step(action)


@pytest.mark.parametrize("name", [*TASKS, "suite", "composer"])
def test_a_push_moves_a_task_as_a_force_set_by_hand(name):
    env = Push(make(name), 0.5, duration=10, at_start=True)
    pushed, model = motion(env, steps=5), find_simulation(env).model
    assert np.linalg.norm(env._push) == pytest.approx(0.5)
    expected = motion(Blow(make(name), int(model.jnt_bodyid[0]), env._push), steps=5)
    np.testing.assert_array_equal(pushed, expected)
    assert not np.array_equal(pushed, motion(make(name), steps=5))


@pytest.mark.parametrize(("name", "steps"), [("maze", 10), ("suite", 8)])
def test_a_push_lasts_its_duration_in_the_tasks_own_steps(name, steps):
    env = Push(make(name), 50, interval=1e9, duration=0.08, at_start=True)
    ours = motion(env, steps=steps + 1)
    always = motion(Blow(make(name), "torso", env._push), steps=steps + 1)
    assert (ours == always).reshape(steps + 2, -1).all(axis=1).tolist() == [1] * (steps + 1) + [0]


@pytest.mark.parametrize("name", ["maze", "suite", "composer"])
def test_a_push_that_is_erased_is_an_error(name):
    with pytest.raises(ValueError, match="erases the push"):
        motion(Push(Blow(make(name), "torso", (1, 0)), 50, body="torso", at_start=True))


def test_a_base_that_damping_locks_is_not_pushed(tmp_path):
    joint = '<joint type="slide" axis="1 0 0" damping="1e11"/>'
    task = Toy(f'<worldbody><body>{joint}<geom size=".1"/></body></worldbody>', tmp_path)
    with pytest.raises(ValueError, match="a push would do nothing"):
        Push(task, 50)


@pytest.mark.parametrize("name", [*TASKS, "suite"])
def test_a_pickle_of_a_used_stack_moves_as_the_original(name):
    env = Push(ScaleMass(make(name), (1.5, 2)), 1.0, interval=0.05)
    env.reset(seed=1)
    copy = pickle.loads(pickle.dumps(env))
    np.testing.assert_array_equal(motion(copy), motion(env))
    for each in (copy, env):
        each.env.restore()
    np.testing.assert_array_equal(*(find_simulation(e).model.body_mass for e in (copy, env)))


@pytest.mark.parametrize("name", [*TASKS, "suite", "composer"])
def test_the_default_stress_test_changes_the_dynamics(name):
    task = make(name)
    assert is_mujoco(task)
    action = np.full(task.action_space.shape, 0.3)
    env = gym.wrappers.TimeLimit(task, 3)
    report = stress_test(env, lambda _: action, episodes=1, seed=0, noise=())
    kinds = {str(each.setting).split()[0] for each in report.records if each.section == "dynamics"}
    assert kinds == {*TASKS.get(name, ALL).split(), "push"} - {"gravity"}


@pytest.mark.parametrize("name", ["Pendulum-v1", "MetaPOMDP/Maze-v0"])
def test_a_task_without_a_model_has_no_simulation(name):
    assert not is_mujoco(gym.make(name))
