import numpy as np
import pytest
import torch
from gymnasium import spaces

import meta_pomdp_gym as mpg
import meta_pomdp_wrappers as mpw
from tests.wrappers.toy import Arms, Echo, agrees


def test_a_table_draws_by_step_and_state():
    table = np.random.default_rng(0).dirichlet(np.ones(3), size=(2, 4))
    rows = np.full(20_000, 1 * 4 + 2)
    actions, log_probs = mpw.TabularPolicy(table).sample(rows, np.random.default_rng(1))
    assert all(agrees(actions == action, table[1, 2, action]) for action in range(3))
    np.testing.assert_allclose(log_probs, np.log(table[1, 2, actions]))


def test_a_table_follows_the_start_of_discrete_spaces():
    env = Echo(spaces.Discrete(1, start=7), spaces.Discrete(2, start=-3))
    mpw.evaluate(env, mpw.TabularPolicy([[0, 1]]), episodes=2)
    assert env.taken == [-2, -2]


@pytest.mark.parametrize("shape", [(3, 2), (2, 3), (1, 3, 3)])
def test_a_table_of_the_wrong_shape_is_refused(shape):
    policy = mpw.TabularPolicy(np.full(shape, 1 / shape[-1]))
    with pytest.raises(ValueError, match=r"policy of shape .* but the env has Discrete\(3\)"):
        mpw.evaluate(Arms(), policy, episodes=1)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ([0.5, 0.5], "shape"),
        ([[0.5, 0.5], [0.5, 0.4]], r"probabilities\[1\] sums to 0.9"),
        ([[np.nan, 1]], "finite"),
        ([[1], [0.5, 0.5]], "rectangular"),
    ],
)
def test_a_bad_table_is_named(table, cause):
    with pytest.raises(ValueError, match=cause):
        mpw.TabularPolicy(table)


@pytest.mark.parametrize("observation", [-1, 2])
def test_an_observation_without_a_row_is_refused(observation):
    with pytest.raises(ValueError, match=f"observation {observation} has no row"):
        mpw.TabularPolicy(np.eye(2)).log_prob([observation], [0])


def test_a_gaussians_score_does_not_depend_on_the_units():
    def entropies(space):
        policy = mpw.GaussianPolicy(lambda obs: (obs[:, :2], [-1, 0]), space)
        return mpw.evaluate(
            Echo(action_space=space, length=3), policy, episodes=5, seed=0
        ).entropies

    skewed = spaces.Box(np.float32([0, -5]), np.float32([0.1, 40]))
    np.testing.assert_array_equal(entropies(skewed), entropies(spaces.Box(-1, 1, (2,))))


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda obs: (obs, 0), r"mean of shape \(1, 2\), got \(1, 3\)"),
        (lambda obs: (0, np.nan), "finite log_std"),
        (lambda obs: obs[:, :2], r"return \(mean, log_std\)"),
    ],
)
def test_a_bad_gaussian_function_is_named(fn, cause):
    env = Echo()
    with pytest.raises((ValueError, TypeError), match=cause):
        mpw.evaluate(env, mpw.GaussianPolicy(fn, env.action_space), episodes=1)


def test_a_gaussian_needs_bounds_and_the_envs_space():
    with pytest.raises(ValueError, match="unbounded"):
        mpw.GaussianPolicy(lambda obs: (0, 0), spaces.Box(-np.inf, 1, (1,)))
    with pytest.raises(ValueError, match="the policy acts in"):
        mpw.evaluate(Echo(), mpw.GaussianPolicy(max, spaces.Box(-2, 2, (2,))), episodes=1)


def test_noise_gives_a_deterministic_function_a_gaussians_entropy():
    env = Echo()
    policy = mpw.NoisyPolicy(lambda obs: obs[:2] / 4, 0.05, env.action_space)
    report = mpw.evaluate(Echo, policy, episodes=2000, seed=0)
    assert agrees(report.entropies, np.log(2 * np.pi * np.e * 0.05**2))


def test_a_network_is_refused_bare_and_accepted_with_its_gradients_in_a_gaussian():
    env, network = Echo(), torch.nn.Linear(3, 2)
    with pytest.raises(TypeError, match="wrap it in GaussianPolicy"):
        mpw.evaluate(env, network, episodes=1)
    policy = mpw.GaussianPolicy(lambda obs: (network(torch.tensor(obs)), 0), env.action_space)
    assert np.isfinite(mpw.evaluate(env, policy, episodes=1).worst_case).all()


def test_the_exact_solvers_take_a_tabular_policy():
    problem = mpg.GoalProblem.bandit([0.5, 0.5])
    assert mpg.expected_attempts(problem, mpw.TabularPolicy([[[0.5, 0.5]]])) == pytest.approx(2)
