import numpy as np
import pytest

from meta_pomdp_gym.envs.tabular.sampling import RowSampler


# Small matrices go through the table of slices, and large ones through the search alone.
@pytest.mark.parametrize("shape", [(1, 2), (7, 5), (40, 33), (3000, 9), (1, 5000)])
def test_draws_invert_the_cumulative_distribution(shape):
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=shape) * (rng.random(shape) < rng.random((shape[0], 1)))
    weights[:, :2] += 0.01
    chances = weights / weights.sum(axis=1, keepdims=True)
    rows = rng.integers(shape[0], size=20_000)
    uniform = np.random.default_rng(1).random(len(rows))
    cumulative = chances.cumsum(axis=1)
    expected = [cumulative[row].searchsorted(u) for row, u in zip(rows, uniform, strict=True)]

    sampler = RowSampler(chances)
    assert sampler.draw_many(rows, np.random.default_rng(1)).tolist() == expected
    rng = np.random.default_rng(1)
    assert [sampler.draw(row, rng) for row in rows[:500]] == expected[:500]


@pytest.mark.parametrize(("uniform", "expected"), [(0.0, [1, 0]), (1 - 2**-53, [10, 0])])
def test_extreme_draws_stay_on_outcomes_of_positive_probability(uniform, expected):
    class Fixed:
        def random(self, size=None):
            return uniform if size is None else np.full(size, uniform)

    sampler = RowSampler([[0, *[0.1] * 10, 0], [1, *[0] * 11]])
    assert sampler.draw_many(np.arange(2), Fixed()).tolist() == expected
    assert [sampler.draw(row, Fixed()) for row in range(2)] == expected
