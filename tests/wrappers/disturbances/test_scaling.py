import pickle
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from meta_pomdp_wrappers import MetaPOMDP
from meta_pomdp_wrappers.disturbances import (
    Push,
    ScaleDamping,
    ScaleFriction,
    ScaleGear,
    ScaleGravity,
    ScaleMass,
)
from tests.wrappers.disturbances.models import Toy, snapshot, trajectory

SCALES = [ScaleMass, ScaleFriction, ScaleDamping, ScaleGear, ScaleGravity]


def hopper(**kwargs):
    return gym.make("Hopper-v5", disable_env_checker=True, **kwargs)


def stacked():
    env = ScaleFriction(ScaleMass(hopper(), (0.5, 2), bodies=["torso", "foot"]), (0.5, 1))
    env = ScaleGravity(env, (0.5, 2))
    return Push(ScaleGear(ScaleDamping(env, 2), (0.8, 1.2)), 50, interval=0.05)


@pytest.mark.parametrize(
    ("wrapper", "edits"),
    [
        (ScaleMass, [('<geom conaffinity="1"', '<geom density="500" conaffinity="1"')]),
        (ScaleDamping, [('damping="1"', 'damping="0.5"')]),
        (ScaleGear, [('gear="200.0"', 'gear="100"')]),
        (ScaleGravity, [("<option ", '<option gravity="0 0 -4.905" ')]),
        (
            ScaleFriction,
            [
                ('friction="0.9"', 'friction="0.45"'),
                ('friction="2.0"', 'friction="1"'),
                ('name="floor"', 'name="floor" friction="0.5"'),
            ],
        ),
    ],
)
def test_a_scaled_task_moves_as_one_compiled_with_those_values(wrapper, edits, tmp_path):
    bare = hopper()
    source = Path(bare.unwrapped.fullpath)
    xml = original = source.read_text()
    for old, new in edits:
        xml, found = re.subn(old, new, xml)
        assert found
    (tmp_path / "edited.xml").write_text(xml)
    expected = trajectory(hopper(xml_file=str(tmp_path / "edited.xml")), steps=80)
    assert np.abs(trajectory(bare, steps=80) - expected).max() > 1e-2
    np.testing.assert_allclose(trajectory(wrapper(bare, 0.5), steps=80), expected, atol=1e-6)
    assert source.read_text() == original


def test_friction_falls_below_the_floors_own():
    env = ScaleFriction(hopper(), 0.1)
    env.reset(seed=0)
    while not env.unwrapped.data.ncon:
        env.step(np.zeros(3))
    np.testing.assert_allclose(env.unwrapped.data.contact.friction[:, 0], 0.2)


@pytest.mark.parametrize("wrapper", SCALES)
def test_a_factor_of_one_is_the_bare_task(wrapper):
    np.testing.assert_array_equal(trajectory(wrapper(hopper(), 1)), trajectory(hopper()))


@pytest.mark.parametrize(
    ("wrapper", "field", "row"),
    [
        (ScaleMass, "body_mass", 3),
        (ScaleDamping, "dof_damping", 4),
        (ScaleGear, "actuator_gear", 1),
    ],
)
def test_only_the_named_body_changes(wrapper, field, row):
    env = wrapper(hopper(), 3, bodies="leg")
    expected = getattr(env.unwrapped.model, field).copy()
    expected[row] *= 3
    env.reset(seed=0)
    np.testing.assert_array_equal(getattr(env.unwrapped.model, field), expected)


def test_a_body_falls_as_fast_as_the_drawn_gravity_says(tmp_path):
    xml = '<worldbody><body><freejoint/><geom size=".1"/></body></worldbody>'
    env, factors = ScaleGravity(Toy(xml, tmp_path), (0.1, 3)), set()
    for seed in (0, None, None):
        speed = trajectory(env, seed, steps=10)[-1, 9]
        assert speed == pytest.approx(-9.81 * env.factor * 10 * env.unwrapped.dt)
        factors.add(env.factor)
    assert len(factors) == 3


@pytest.mark.parametrize(
    ("option", "body", "message"),
    [
        ("<option/>", '><joint type="slide" axis="1 0 1"/>', None),
        ("<option/>", '><joint axis="0 1 0" pos="0 0 1"/>', None),
        ('<option gravity="0 0 0"/>', "><freejoint/>", "it is zero"),
        ('<option><flag gravity="disable"/></option>', "><freejoint/>", "disable it"),
        ("<option/>", '><joint type="slide" axis="1 0 0"/>', "move anything"),
        ("<option/>", '><joint axis="0 1 0"/>', "move anything"),
        ("<option/>", ' gravcomp="1"><freejoint/>', "move anything"),
        ("<option/>", ">", "move anything"),
    ],
)
def test_gravity_is_refused_exactly_where_it_moves_nothing(option, body, message, tmp_path):
    xml = f'{option}<worldbody><body{body}<geom size=".1"/></body></worldbody>'
    task, edited = Toy(xml, tmp_path), Toy(xml, tmp_path)
    task.init_qvel[:] = edited.init_qvel[:] = 1
    edited.model.opt.gravity[:] *= 2
    assert np.allclose(trajectory(task), trajectory(edited)) == bool(message)
    if message:
        with pytest.raises(ValueError, match=message):
            ScaleGravity(task, 2)
    else:
        np.testing.assert_array_equal(trajectory(ScaleGravity(task, 2)), trajectory(edited))


def test_stacked_ranges_are_independent_and_never_compound():
    inner = ScaleMass(hopper(), (0.5, 2))
    outer = ScaleMass(inner, (0.5, 2))
    masses = outer.unwrapped.model.body_mass
    original, factors = masses.copy(), set()
    for seed in (0, None, None, None):
        outer.reset(seed=seed)
        factors |= {inner.factor, outer.factor}
        np.testing.assert_allclose(masses, original * inner.factor * outer.factor, rtol=1e-15)
    assert len(factors) == 8
    assert 0.5 <= min(factors) < max(factors) <= 2


def test_wrappers_side_by_side_take_turns():
    task = hopper()
    original = task.unwrapped.model.body_mass.copy()
    for factor in (2, 3):
        ScaleMass(task, factor).reset()
        np.testing.assert_array_equal(task.unwrapped.model.body_mass, original * factor)
    ScaleGear(task, 2).reset()
    np.testing.assert_array_equal(task.unwrapped.model.body_mass, original)


def test_an_outer_change_outlasts_the_resets_between_attempts():
    task = hopper(max_episode_steps=1)
    original = task.unwrapped.model.body_mass.copy()
    env = ScaleMass(MetaPOMDP(ScaleMass(task, 2), lambda rng: 0, lambda *_: False), 4)
    trajectory(env, steps=3)
    np.testing.assert_array_equal(task.unwrapped.model.body_mass, original * 8)


@pytest.mark.parametrize("env_id", ["Hopper-v5", "Ant-v5", "Humanoid-v5"])
def test_closing_leaves_the_model_as_it_was_bit_for_bit(env_id):
    task = gym.make(env_id)
    # Edits of the user's own, with the derived constants left stale.
    task.unwrapped.model.body_mass[1] *= 1.1
    task.unwrapped.model.geom_size[-1] *= 1.1
    task.unwrapped.model.geom_pos[-1] += 0.01
    task.reset(seed=0)
    before, attributes = snapshot(task), set(vars(task.unwrapped))
    env = task
    for wrapper in SCALES:
        env = wrapper(env, (0.3, 0.9))
    env.reset(seed=0)
    assert snapshot(task) != before
    env.close()
    assert snapshot(task) == before
    assert set(vars(task.unwrapped)) == attributes


def test_a_change_of_mass_leaves_a_weld_where_the_task_put_it(tmp_path):
    bodies = '<body name="a" mocap="true"/><body name="b" pos="1 0 0"><freejoint/><geom size=".1"/>'
    weld = '<equality><weld body1="a" body2="b"/></equality>'
    task = Toy(f"<worldbody>{bodies}</body></worldbody>{weld}", tmp_path)
    task.model.eq_data[0, :7] = 0, 0, 0, 0, 0, 0, 1  # As the Fetch robot's tasks do.
    before = task.model.eq_data.copy()
    ScaleMass(task, 2).reset()
    np.testing.assert_array_equal(task.model.eq_data, before)


def test_the_task_starts_where_it_would_have():
    env, bare = stacked(), hopper()
    for seed in (3, None):
        np.testing.assert_array_equal(env.reset(seed=seed)[0], bare.reset(seed=seed)[0])


@pytest.mark.parametrize(
    "copy", [lambda env: pickle.loads(pickle.dumps(env)), lambda env: gym.make(env.spec)]
)
def test_a_copy_of_a_used_stack_moves_as_the_original(copy):
    env = stacked()
    expected = trajectory(env)
    assert not np.allclose(trajectory(env, seed=1), expected)
    np.testing.assert_array_equal(trajectory(copy(env)), expected)


@pytest.mark.filterwarnings("ignore:.*(different from the unwrapped|infinity)")
def test_a_stack_passes_the_checker():
    check_env(stacked(), skip_render_check=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: ScaleMass(hopper(), 2, "toso"), ValueError, "'toso'.*torso, thigh, leg, foot"),
        (lambda: ScaleMass(hopper(), 2, []), ValueError, "bodies is empty"),
        (lambda: ScaleMass(hopper(), 0), ValueError, "factor must be positive"),
        (lambda: ScaleGear(hopper(), -1), ValueError, "factor must be at least 0"),
        (lambda: ScaleGear(hopper(), np.nan), ValueError, "factor must be finite"),
        (lambda: ScaleGear(hopper(), (2, 1)), ValueError, "low <= high"),
        (lambda: ScaleGear(hopper(), 2, "torso"), ValueError, "no motor"),
        (lambda: ScaleFriction(gym.make("Reacher-v5"), 2), ValueError, "no contact friction"),
        (lambda: ScaleMass(gym.make("Pendulum-v1"), 2), TypeError, "MuJoCo task"),
    ],
)
def test_bad_input_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
