"""What must hold for every registered id."""

import pickle
import subprocess
import sys
import warnings
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence
from scipy.stats import binomtest, sem
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.solving import compare
from meta_pomdp_gym import registry
from meta_pomdp_gym.envs.continuous.task import ContinuousTask
from meta_pomdp_gym.envs.tabular.task import TabularTask

IDS = mpg.registered_ids()
SEARCHES = [env_id for env_id in IDS if mpg.meta_pomdp_id(env_id) == env_id]
WITH_VARIANTS = [env_id.replace("MaxEnt", "") for env_id in IDS if "MaxEnt" in env_id]
each_id = pytest.mark.parametrize("env_id", IDS)


def is_gymnasiums_own(env_id):
    """These wrap Gymnasium's MuJoCo tasks, which observe without bounds and need OpenGL to draw."""
    return "Robust" in env_id and "Bandit" not in env_id


def rollout(env, steps=40):
    env.action_space.seed(0)
    results = []
    for _ in range(steps):
        results.append(env.step(env.action_space.sample()))
        if results[-1][2] or results[-1][3]:
            results.append(env.reset())
    return results


def test_the_list_of_ids_is_complete():
    assert sorted(IDS) == sorted(name for name in gym.registry if name.startswith("MetaPOMDP/"))
    assert (len(IDS), len(SEARCHES)) == (28, 11)


@each_id
def test_the_checkers_pass_with_no_warning_of_ours(env_id):
    env = gym.make(env_id, disable_env_checker=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if is_gymnasiums_own(env_id):
            warnings.filterwarnings("ignore", ".*A Box observation space m..imum value is")
        sb3_check_env(env)
        if "Robust" in env_id:
            # The adversary is a wrapper, and `unwrapped` would leave it out of the check.
            warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        else:
            env = env.unwrapped
        check_env(env, skip_render_check=is_gymnasiums_own(env_id))
    env.close()


@each_id
@pytest.mark.filterwarnings("error", "ignore:.*Robust.*-v0 is out of date")
def test_make_reset_and_step(env_id):
    with gym.make(env_id) as env:
        assert EnvSpec.from_json(env.spec.to_json()).id == env_id
        assert env.reset(seed=0)[0] in env.observation_space
        for result in rollout(env):
            assert result[0] in env.observation_space


@each_id
def test_equal_seeds_give_equal_rollouts_in_a_used_env_and_one_made_from_its_spec(env_id):
    with gym.make(env_id) as env:
        first = env.reset(seed=3), rollout(env)
        assert data_equivalence(first, (env.reset(seed=3), rollout(env)), exact=True)
        with gym.make(env.spec) as remade:
            assert data_equivalence(first, (remade.reset(seed=3), rollout(remade)), exact=True)
            assert remade.spec == env.spec


@each_id
def test_pickling(env_id):
    with gym.make(env_id) as env:
        env.reset(seed=1)
        rollout(env, steps=3)
        with pickle.loads(pickle.dumps(env)) as copy:
            # Gymnasium's MuJoCo tasks pickle their arguments and not their state.
            if is_gymnasiums_own(env_id):
                assert data_equivalence(env.reset(seed=2), copy.reset(seed=2), exact=True)
            assert data_equivalence(rollout(env), rollout(copy), exact=True)


@pytest.mark.parametrize("env_id", WITH_VARIANTS)
def test_a_meta_pomdp_has_an_optimum_and_a_maxent_variant(env_id):
    variant_id = env_id.replace("-v0", "MaxEnt-v0")
    assert mpg.meta_pomdp_id(f"meta_pomdp_gym:{variant_id}") == env_id
    with gym.make(env_id) as env, gym.make(variant_id) as variant:
        assert (variant.observation_space, variant.action_space) == (
            env.observation_space,
            env.action_space,
        )
        belief = env.get_wrapper_attr("belief")
        assert env.get_wrapper_attr("optimum") >= (belief**0.5).sum() ** 2 - 1e-9
        assert env.reset(seed=0)[1] == {"attempt_ended": False, "attempts": 0, "is_success": False}
        variant.reset(seed=0)
        endings = {result[2:4] for result in rollout(variant) if len(result) == 5}
        assert endings - {(False, False)} == {(True, False)}


@pytest.mark.parametrize("env_id", WITH_VARIANTS)
def test_a_maxent_variant_takes_the_arguments_of_its_meta_pomdp(env_id):
    variant_id = env_id.replace("-v0", "MaxEnt-v0")
    arguments = {"max_attempts": 5, "render_mode": "rgb_array"}
    with gym.make(env_id, **arguments) as env, gym.make(variant_id, **arguments) as variant:
        assert variant.get_wrapper_attr("optimum") == env.get_wrapper_attr("optimum")
    with pytest.raises(ValueError, match="max_attempts must be at least 1"):
        gym.make(variant_id, max_attempts=0)


@pytest.mark.parametrize("env_id", SEARCHES)
def test_tabular_and_continuous_tasks_give_the_same_values(env_id):
    # A far room of FourRooms is hit too seldom to be sampled here.
    env = gym.make(env_id, **({"horizon": 3} if "FourRooms" in env_id else {})).unwrapped
    assert env.task.regret(env.task.optimal_hits()) == pytest.approx(env.optimum)
    assert 0 <= env.task.optimum_gap <= 1e-4
    assert env.uniform_regret == pytest.approx(env.task.regret(env.uniform_hits))
    target, attempts, hits = env.uniform_hits.argmax(), 400, 0
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(attempts):
        env.reset(options={"target": target})
        *_, info = [env.step(env.action_space.sample()) for _ in range(env.horizon)][-1]
        assert info["attempt_ended"]
        hits += info["is_success"]
    assert binomtest(hits, attempts, env.uniform_hits[target]).pvalue > 1e-4


class Sides(ContinuousTask):
    """All that a new continuous task has to write. One step ends left or right of `split`."""

    horizon, belief, extent = 1, np.array([0.64, 0.36]), 1.0

    def __init__(self, split=0.0):
        self.split = split
        super().__init__(state_bounds=(1,), action_size=1)

    def restart(self):
        self.x = 0.0

    def move(self, action):
        (self.x,) = action

    def state(self):
        return (self.x,)

    def position(self):
        return self.x, 0.0

    def goal_at(self, position):
        return int(position[0] > self.split)

    def uniform_hits(self):
        return np.array([1 + self.split, 1 - self.split]) / 2

    def draw(self, canvas):
        canvas.disc(self.position(), 0.1, (0, 0, 0))


def coin(heads=0.64):
    """All that a new tabular task has to write."""
    return TabularTask(mpg.GoalProblem.bandit([heads, 1 - heads]))


@pytest.fixture
def add_row():
    def add_row(name, row):
        registry.META_POMDPS[name] = row
        registry.register(name)

    with patch.dict(gym.registry), patch.dict(registry.META_POMDPS), patch.dict(registry.TASK_INFO):
        yield add_row


@pytest.mark.parametrize(
    "row", [registry.continuous(f"{__name__}:Sides"), registry.tabular(f"{__name__}:coin")]
)
def test_a_new_task_takes_one_definition_and_one_row(row, add_row):
    add_row("New", row)
    env_id, variant_id = "MetaPOMDP/New-v0", "MetaPOMDP/NewMaxEnt-v0"
    assert set(mpg.registered_ids()) == {*IDS, env_id, variant_id}
    assert mpg.meta_pomdp_id(variant_id) == env_id
    for each in (env_id, variant_id):
        test_the_checkers_pass_with_no_warning_of_ours(each)
        test_pickling(each)
        assert mpw.get_task_info(gym.make_vec(each, 2)).meta_pomdp_id == env_id
    optimum, _, uniform = compare(variant_id).searches[:3]
    assert (optimum.attempts, uniform.attempts) == pytest.approx(((0.8 + 0.6) ** 2, 2))


def test_a_continuous_task_may_take_arguments(add_row):
    add_row("Sides", registry.continuous(f"{__name__}:Sides"))
    env = gym.make("MetaPOMDP/Sides-v0", split=0.5)
    env.action_space.seed(0)
    report = mpw.evaluate_regret(env, lambda _: env.action_space.sample(), episodes=500, seed=0)
    assert report.attempts.mean() == pytest.approx(
        0.64 / 0.75 + 0.36 / 0.25, abs=4 * sem(report.attempts)
    )
    variant = gym.make("MetaPOMDP/SidesMaxEnt-v0", split=0.5, reward="paper")
    assert mpw.get_task_info(variant).meta_pomdp_kwargs == {"split": 0.5}


@pytest.mark.parametrize("env_id", [each for each in IDS if gym.spec(each).vector_entry_point])
def test_a_native_vector_class_has_gymnasiums_as_a_direct_base(env_id):
    # That is how skrl's `wrap_env` recognises an environment.
    assert gym.vector.VectorEnv in type(gym.make_vec(env_id, 2)).__bases__


def test_a_row_may_leave_out_the_maxent_variant(add_row):
    add_row("Sides", registry.continuous(f"{__name__}:Sides", maxent_env=None))
    assert [env_id for env_id in gym.registry if "Sides" in env_id] == ["MetaPOMDP/Sides-v0"]


def test_a_fresh_process_makes_every_id_by_its_module_and_loads_nothing_heavy_before(tmp_path):
    script = """
import sys
import gymnasium as gym

for env_id in sys.argv[1:]:
    if "Continuous" in env_id:
        assert not {"torch", "stable_baselines3", "mujoco", "matplotlib"} & set(sys.modules)
    with gym.make(f"meta_pomdp_gym:{env_id}") as env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
        print(env.spec.id)
"""
    command = [sys.executable, "-c", script, *IDS]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert [word for word in result.stdout.split() if word in IDS] == IDS
