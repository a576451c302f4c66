import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meta_pomdp_gym as mpg
from tests.gym.solvers import references as ref

seeds = st.integers(0, 2**32)


@given(seeds)
def test_occupancy_and_value_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    mdp = ref.random_mdp(rng)
    policy, reward = ref.random_policy(rng, mdp), rng.normal(size=mdp.policy_shape)
    visits, value = np.zeros(mdp.policy_shape), 0
    for chance, states, actions in ref.episodes(mdp, policy):
        taken = np.arange(mdp.horizon), states[:-1], actions
        visits[taken] += chance
        value += chance * (reward[taken] - 0.7 * np.log(policy[taken])) @ ~mdp.terminal[states[:-1]]
    np.testing.assert_allclose(mpg.occupancy(mdp, policy), visits)
    assert mpg.policy_value(mdp, policy, reward, temperature=0.7) == pytest.approx(value)


def test_a_forbidden_action_costs_nothing_unless_it_is_taken():
    mdp = mpg.GoalProblem.bandit([0.5, 0.5]).mdp
    assert mpg.policy_value(mdp, [1, 0], [2, -np.inf], temperature=1) == 2
    assert mpg.policy_value(mdp, [1, 1e-300], [2, -np.inf]) == -np.inf


@given(seeds)
def test_one_markov_policy_has_the_occupancy_of_a_mixture(seed):
    rng = np.random.default_rng(seed)
    mdp = ref.random_mdp(rng)
    policies, weights = np.eye(2)[rng.integers(2, size=(3, 3, 4))], rng.dirichlet(np.ones(3))
    mixed = np.average([mpg.occupancy(mdp, policy) for policy in policies], 0, weights)
    np.testing.assert_allclose(mpg.occupancy(mdp, mpg.mix_policies(mdp, policies, weights)), mixed)


def test_lemma_a2_does_not_hold_for_whole_trajectories():
    mdp = ref.deterministic_mdp([[0, 0]], horizon=2)
    repeats = mpg.TrajectoryProblem(mdp, [[0, 0, 0]] * 2, [0.5, 0.5], actions=[[0, 0], [1, 1]])
    markov = mpg.mix_policies(mdp, [[[1, 0]], [[0, 1]]], [0.5, 0.5])
    assert mpg.hit_probabilities(repeats, markov).tolist() == [0.25, 0.25]


def test_a_bad_mixture_names_the_cause():
    mdp = ref.deterministic_mdp([[0, 0]], horizon=2)
    with pytest.raises(ValueError, match="2 entries for 1 policies"):
        mpg.mix_policies(mdp, [[[1, 0]]], [0.5, 0.5])
    with pytest.raises(ValueError, match=r"policies\[1\] must sum to 1"):
        mpg.mix_policies(mdp, [[[1, 0]], [[1, 1]]], [0.5, 0.5])
