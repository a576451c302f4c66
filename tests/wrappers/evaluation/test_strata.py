import numpy as np
import pytest
from scipy import stats

from benchmarks.bench_coverage import many_targets, measure, simulated_cases
from meta_pomdp_wrappers.evaluation.strata import Strata, StratumCounts

CASES = list(simulated_cases())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_interval_covers_from_100_episodes_and_narrows_with_more(case):
    covered, (wide_low, wide_high), cost, _ = measure(case, episodes=100, trials=400)
    assert covered >= 0.92
    assert cost <= 11.5
    _, (low, high), *_ = measure(case, episodes=10_000, trials=5)
    # With follow-ups that can be as few as nine times the episodes, for a third of the width.
    assert high - low < (wide_high - wide_low) / 2.5 < np.inf


@pytest.mark.parametrize("case", list(many_targets()), ids=lambda case: case.name)
def test_an_interval_has_an_upper_end_only_once_every_target_is_tried(case):
    covered, (_, high), *_ = measure(case, episodes=100, trials=200)
    assert covered >= 0.92
    assert high == np.inf
    needed = case.report(episodes=100, seed=0).strata.episodes_needed
    assert case.report(episodes=needed - 1, seed=0).regret.high == np.inf
    covered, (_, high), *_ = measure(case, episodes=needed, trials=200)
    assert covered >= 0.92
    assert high < np.inf


def test_one_targets_upper_end_is_the_exact_negative_binomial_limit():
    counts = StratumCounts.pooled(np.array([1, 5, 9, 20]), np.zeros(4, dtype=bool))
    # At that rate, four successes come within 35 attempts 2.5% of the time.
    assert stats.nbinom.cdf(35 - 4, 4, 1 / counts.regret().high) == pytest.approx(0.025)


def test_episodes_that_all_succeed_at_once_leave_room_for_a_failure():
    regret = StratumCounts.pooled(np.ones(100, dtype=int), np.zeros(100, dtype=bool)).regret()
    assert (regret.low, regret.value) == (1, 1)
    assert 1.03 < regret.high < 1.2


def test_cut_off_independent_attempts_leave_no_bias():
    strata = np.arange(2000).repeat(30)
    needed = np.random.default_rng(0).geometric(1 / 20, len(strata))
    counts = StratumCounts.of(
        np.full(2000, 1 / 2000),
        strata,
        np.minimum(needed, 10),
        needed > 10,
        memoryless=True,
        targets=2000,
    )
    # Attempts per success alone would give 21.5.
    assert counts.regret().value == pytest.approx(20, rel=0.025)


@pytest.mark.parametrize(("episodes", "is_safe"), [(3, False), (5, True)])
def test_a_cut_off_mean_is_the_bound_only_where_sampling_error_cannot_undo_it(episodes, is_safe):
    # At a regret of 3, three episodes all fail three times 2.6% of the time, and five 0.2%.
    counts = StratumCounts.pooled(np.full(episodes, 3), np.ones(episodes, bool), memoryless=True)
    assert (counts.regret().value == 3) == is_safe


def test_follow_ups_reach_every_target_of_positive_belief_and_no_other():
    strata = Strata(np.array([1e-300, 0, 1.0]), 100)
    assert set(strata.follow_ups(np.full(100, 2), np.random.default_rng(0))) == {0}


def test_targets_that_share_a_stratum_are_drawn_by_their_belief():
    belief = np.arange(1.0, 61) ** -2
    belief = np.random.default_rng(0).permutation(belief / belief.sum())
    strata, rng = Strata(belief, 1), np.random.default_rng(1)
    drawn = np.concatenate([strata.follow_ups(np.arange(0), rng) for _ in range(3000)])
    counts = np.bincount(drawn, minlength=60)
    shares = counts / np.bincount(strata.of_target, counts)[strata.of_target]
    assert not strata.are_single
    assert shares == pytest.approx(belief / strata.weights[strata.of_target], abs=0.03)
