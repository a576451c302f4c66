import numpy as np
import pytest
from scipy import stats

from meta_pomdp_wrappers import Estimate, Kind


@pytest.mark.parametrize("samples", [[1.0] * 10, [0.0] * 3, [0.1 + 0.2, 0.3, 0.3]])
def test_equal_samples_have_no_interval(samples):
    estimate = Estimate.of_mean(samples)
    assert (estimate.value, estimate.kind) == (pytest.approx(samples[0]), Kind.ESTIMATE)
    assert np.isnan([estimate.low, estimate.high]).all()
    assert "[" not in str(estimate)


def test_a_narrow_interval_prints_two_different_ends():
    assert str(Estimate(584.62, Kind.ESTIMATE, 584.61, 584.63)).startswith(
        "584.62 [584.61, 584.63]"
    )


def test_only_a_proved_bound_is_labelled_as_the_bound():
    sampled = Estimate.of_mean([1, 2, 4], Kind.UPPER_BOUND)
    assert sampled.kind is Kind.UPPER_BOUND
    assert str(sampled.scaled(2)).endswith("(estimated upper bound)")
    proved = Estimate(2, Kind.UPPER_BOUND, 1, 2, proved=True)
    assert str(proved.scaled(2)) == "4.000 [2.000, 4.000] (upper bound)"


@pytest.mark.parametrize("hits", [0, 4, 11, 26, 30])
def test_a_fraction_has_wilsons_interval(hits):
    found = Estimate.of_share(np.arange(30) < hits)
    expected = stats.binomtest(hits, 30).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(expected), rel=1e-12, abs=0)


def test_a_fraction_is_covered_even_close_to_none_or_all():
    count = 100
    hits, truths = np.arange(count + 1), np.linspace(0, 1, 5001)[:, None]
    found = [Estimate.of_share(np.arange(count) < hit) for hit in hits]
    low, high = np.array([(each.low, each.high) for each in found]).T
    coverage = (stats.binom.pmf(hits, count, truths) * ((low <= truths) & (truths <= high))).sum(1)
    assert coverage.min() > 0.92
    assert coverage.mean() < 0.96


@pytest.mark.parametrize("count", [10, 30, 100])
def test_an_interval_on_returns_that_succeed_or_fail_covers(count):
    hits, truths = np.arange(1, count), np.linspace(0.05, 0.95, 181)[:, None]
    found = [Estimate.of_mean(np.where(np.arange(count) < hit, 7, -3)) for hit in hits]
    low, high = (np.array([(each.low, each.high) for each in found]).T + 3) / 10
    misses = stats.binom.pmf(hits, count, truths) * ((truths < low) | (high < truths))
    assert misses.sum(axis=1).max() < 0.07
