import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meta_pomdp_gym as mpg
from tests.gym.solvers import references as ref

BANDIT = mpg.GoalProblem.bandit([0.5, 0.3, 0.2])
seeds = st.integers(0, 2**32)


@pytest.mark.parametrize("make", [ref.random_goal_problem, ref.random_trajectory_problem])
@given(seed=seeds, by_action=st.booleans())
def test_hits_and_attempts_match_enumeration(make, seed, by_action):
    rng = np.random.default_rng(seed)
    problem = make(rng, ref.random_mdp(rng), by_action=by_action)
    policy = ref.random_policy(rng, problem.mdp)
    hits = ref.enumerated_hits(problem, policy)
    np.testing.assert_allclose(mpg.hit_probabilities(problem, policy), hits)
    regret = sum(belief / hit for belief, hit in zip(problem.belief, hits, strict=True) if belief)
    assert mpg.expected_attempts(problem, policy) == pytest.approx(regret)


@given(seed=seeds, arms=st.integers(1, 50))
def test_playing_the_belief_costs_the_number_of_arms(seed, arms):
    belief = np.random.default_rng(seed).dirichlet(np.ones(arms))
    assert mpg.expected_attempts(mpg.GoalProblem.bandit(belief), belief) == pytest.approx(arms)


def test_a_target_never_hit_costs_nothing_at_belief_0_and_infinity_otherwise():
    assert mpg.expected_attempts(mpg.GoalProblem.bandit([0.5, 0.5, 0]), [0.5, 0.5, 0]) == 2
    assert mpg.expected_attempts(BANDIT, [0.5, 0.5, 0]) == np.inf


def test_success_within_k_attempts():
    assert mpg.success_within(BANDIT, [0.5, 0.5, 0], 2) == pytest.approx(0.8 * 0.75)
    assert mpg.success_within(BANDIT, [1, 0, 0], 7) == 0.5
    rare = mpg.GoalProblem.bandit([1, 0])
    assert mpg.success_within(rare, [1e-20, 1], 1000) == pytest.approx(1e-17, rel=1e-9, abs=0)


def test_the_chances_of_still_failing_add_up_to_the_regret():
    policy = [0.4, 0.3, 0.3]
    failing = sum(1 - mpg.success_within(BANDIT, policy, k) for k in range(1, 100))
    assert 1 + failing == pytest.approx(mpg.expected_attempts(BANDIT, policy))


@given(seed=seeds, arms=st.integers(1, 200))
def test_memory_helps_by_a_bounded_factor(seed, arms):
    problem = mpg.GoalProblem.bandit(np.random.default_rng(seed).dirichlet(np.full(arms, 0.3)))
    memoryless, harmonic = mpg.minimize_regret(problem).value, np.sum(1 / np.arange(1, arms + 1))
    with_memory = mpg.attempts_with_memory(problem)
    assert memoryless / harmonic - 1e-12 <= with_memory <= (memoryless + 1) / 2 + 1e-12


def test_memory_tries_arms_by_falling_belief():
    assert mpg.attempts_with_memory(mpg.GoalProblem.bandit([0.2, 0.5, 0.3])) == pytest.approx(1.7)
    with pytest.raises(ValueError, match="must be a bandit"):
        mpg.attempts_with_memory(mpg.GoalProblem(ref.deterministic_mdp([[0]], 2), [1]))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0.5, 0.5], r"policy must have shape .* \(1, 1, 3\).* got \(2,\)"),
        ([[0.5, 0.3, 0.1]], r"policy\[0\] sums to 0.9"),
        ([np.nan, 0.5, 0.5], r"policy\[0\] is nan"),
        (mpg.minimize_regret(BANDIT), "policy must have shape"),
    ],
)
def test_a_bad_policy_names_the_cause(policy, message):
    with pytest.raises(ValueError, match=message):
        mpg.expected_attempts(BANDIT, policy)


def test_an_mdp_is_not_a_problem():
    with pytest.raises(TypeError, match="problem must be a GoalProblem or a TrajectoryProblem"):
        mpg.expected_attempts(BANDIT.mdp, [1, 0, 0])
