import numpy as np
import pytest
import scipy

from meta_pomdp_baselines.reporting import over_seeds


@pytest.mark.parametrize("seeds", [1, 3, 4, 5, 11, 40])
def test_the_centre_is_scipys_trimmed_mean(seeds):
    values = np.random.default_rng(0).lognormal(size=(seeds, 6))
    np.testing.assert_allclose(over_seeds(values).iqm, scipy.stats.trim_mean(values, 0.25))


@pytest.mark.parametrize("seeds", [10, 40])
def test_the_interval_is_scipys_bootstrap_at_the_widened_level(seeds):
    values = np.random.default_rng(0).normal(size=(seeds, 8))
    spread = np.sqrt(seeds / (seeds - 1)) * scipy.stats.t.ppf(0.975, seeds - 1)
    low, high = scipy.stats.bootstrap(
        (values,),
        lambda sample, axis: scipy.stats.trim_mean(sample, 0.25, axis),
        confidence_level=1 - 2 * scipy.stats.norm.sf(spread),
        method="percentile",
        rng=0,
    ).confidence_interval
    band = over_seeds(values)
    # Both are random, and ours rests on 2,000 resamples.
    assert (np.abs([band.low - low, band.high - high]) < 0.08 * (high - low)).all()


@pytest.mark.parametrize(("seeds", "least"), [(5, 0.92), (10, 0.94), (30, 0.94)])
def test_intervals_cover_the_truth(seeds, least):
    band = over_seeds(np.random.default_rng(0).normal(size=(seeds, 4000)))
    assert band.is_interval.all()
    assert least < np.mean((band.low <= 0) & (band.high >= 0)) < 0.98


def test_too_few_seeds_give_their_range():
    band = over_seeds([[3.0], [1.0], [9.0], [2.0]])
    assert (band.low, band.high, band.is_interval) == (1, 9, False)


def test_a_seed_that_is_not_finite_is_not_trimmed_out_of_sight():
    values = np.tile(np.arange(8.0), (4, 1)).T
    values[:, 1], values[0, 2], values[0, 3] = -np.inf, -np.inf, np.nan
    band = over_seeds(values)
    np.testing.assert_equal(band.iqm, [3.5, -np.inf, 3.5, np.nan])
    np.testing.assert_equal(band.low[1:], [-np.inf, -np.inf, np.nan])
    assert band.is_interval.tolist() == [True, False, False, False]


@pytest.mark.parametrize("seeds", [5, 6, 7, 10, 30])
def test_intervals_over_seeds_that_succeed_or_fail_have_width_and_cover(seeds):
    # Of the middle half of seeds, those above the 30th percentile succeed: 45 in 50.
    band = over_seeds(1000.0 * (np.random.default_rng(0).random((seeds, 2000)) < 0.7))
    low, high = band.low[band.is_interval], band.high[band.is_interval]
    assert (high - low).min() > 1
    assert np.mean((low <= 900) & (high >= 900)) > 0.92


def test_an_interval_of_no_width_gives_way_to_the_range():
    band = over_seeds([[0.0]] + [[0.1]] * 29)
    assert (band.low, band.high, band.is_interval) == (0, 0.1, False)
