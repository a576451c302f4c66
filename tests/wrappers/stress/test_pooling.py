import numpy as np
import pytest
import scipy.stats

from meta_pomdp_wrappers import Kind, MetaPOMDP, evaluate, stress_test
from meta_pomdp_wrappers.evaluation.estimates import mean_over_seeds
from tests.wrappers.stress.tasks import OneStep, constant

PLAIN = {"seed": 0, "noise": (), "disturbances": {"action_delay": [1]}}
A, B = [1.0, 2.0, 7.0], [0.0, -3.0, 4.0, 1.0, 9.0]


def test_seeds_get_students_interval_and_their_difference_welchs():
    policies = {"A": list(map(constant, A)), "B": list(map(constant, B))}
    report = stress_test(OneStep, policies, episodes=50, **PLAIN)
    assert report.policies == ["A", "B"]
    assert report.training_seeds == {"A": 3, "B": 5}
    mean = report.estimate("A", "nominal", "return")
    expected = scipy.stats.ttest_1samp(A, 0).confidence_interval()
    assert (mean.value, mean.low, mean.high) == pytest.approx((np.mean(A), *expected))
    gap = report.estimate("B", "difference", "return")
    expected = scipy.stats.ttest_ind(B, A, equal_var=False).confidence_interval()
    assert (gap.value, gap.low, gap.high) == pytest.approx((np.mean(B) - np.mean(A), *expected))
    assert report.difference("A", "B", "nominal", "return").high == pytest.approx(-gap.low)
    assert [r.policy for r in report.records if r.section == "disturbance"] == ["A", "B"]
    assert "training seeds (3 of A, 5 of B)" in str(report)


def test_seeds_that_agree_do_not_hide_the_luck_of_their_episodes():
    settings = {"episodes": 8, "env_kwargs": {"luck": 5}, **PLAIN}
    pooled = stress_test(OneStep, [constant(1), constant(1), constant(1)], **settings)
    alone = stress_test(OneStep, constant(1), **settings).estimate("policy", "nominal", "return")
    mean = pooled.estimate("policy", "nominal", "return")
    assert (mean.low, mean.high) == pytest.approx((alone.low, alone.high))


def test_two_policies_are_compared_episode_by_episode():
    policies = {"A": lambda state: [0.1 * state[0]], "B": constant(1)}
    report = stress_test(OneStep, policies, episodes=8, env_kwargs={"luck": 50}, **PLAIN)
    a, b = (report.values[name]["nominal"]["return"][0] for name in "AB")
    gap = report.estimate("B", "difference", "return")
    assert (gap.low, gap.high) == pytest.approx(scipy.stats.ttest_rel(b, a).confidence_interval())
    assert gap.low > 0


@pytest.mark.parametrize("spreads", [(1, 0, 1), (0, 1, 1), (1, 1, 1), (0.1, 3, 0.1), (0, 0, 1)])
@pytest.mark.parametrize("shape", [(3, 5), (5, 10)])
def test_the_interval_covers_whether_seeds_or_episodes_vary_most(spreads, shape):
    rng, (seeds, episodes), (of_seed, of_episode, rest) = np.random.default_rng(0), shape, spreads

    def table():
        by_seed, by_episode = rng.normal(size=(seeds, 1)), rng.normal(size=episodes)
        return of_seed * by_seed + of_episode * by_episode + rest * rng.normal(size=shape)

    for minus in (lambda: None, table):
        means = [mean_over_seeds(table(), minus()) for _ in range(400)]
        assert np.mean([mean.low <= 0 <= mean.high for mean in means]) > 0.92


def test_the_worst_tenth_is_that_of_all_the_seeds_episodes():
    settings = {"episodes": 10, "seed": 0, "env_kwargs": {"luck": 3}}
    policies = list(map(constant, A))
    report = stress_test(OneStep, policies, **PLAIN | settings)
    returns = report.values["policy"]["nominal"]["return"]
    assert returns[:, 0].tolist() == [evaluate(OneStep, p, **settings).returns[0] for p in policies]
    lowest = report.estimate("policy", "worst tenth", "return")
    assert lowest.value == pytest.approx(np.mean(sorted(returns.ravel())[:3]))


def test_bounds_and_unknowns_survive_pooling():
    rng = np.random.default_rng(0)
    policies = {"sure": [constant(0), constant(1)], "dice": [constant(0), lambda _: rng.random(1)]}
    report = stress_test(OneStep, policies, episodes=3, seed=0, disturbances={}, noise=[0.1])
    assert str(report.estimate("sure", "worst case", 1)) == "-inf (exact)"
    assert report.estimate("sure", "width", 0.1).kind is Kind.UPPER_BOUND
    assert report.estimate("dice", "worst case", 1).kind is Kind.UNKNOWN
    assert report.training_seeds == {"sure": 2, "sure + noise 0.1": 2, "dice": 2}


def test_no_pooled_number_over_cut_off_episodes_passes_for_an_estimate():
    def env():
        return MetaPOMDP(OneStep(), lambda rng: 0, lambda *_: False, max_attempts=2)

    policies = dict.fromkeys("AB", (constant(0), constant(1)))
    report = stress_test(env, policies, episodes=2, rewards=[lambda step: step.reward], **PLAIN)
    assert Kind.ESTIMATE not in {record.kind for record in report.records}
    assert all(np.isnan(record.low) for record in report.records)
