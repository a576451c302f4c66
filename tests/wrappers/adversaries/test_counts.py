import itertools

import numpy as np
import pytest
import scipy
from gymnasium import spaces

from meta_pomdp_wrappers.adversaries import CountAdversary


@pytest.mark.parametrize("conditional", [False, True])
def test_the_bonus_converges_to_the_entropy_of_what_it_can_see(conditional):
    rng = np.random.default_rng(0)
    policy = np.array([[0.8, 0.1, 0.1], [0.1, 0.3, 0.6]])
    states = rng.integers(2, size=20_000)
    actions = (rng.random(len(states))[:, None] > policy.cumsum(axis=1)[states]).sum(axis=1)
    adversary = CountAdversary(spaces.Discrete(3), spaces.Discrete(2) if conditional else None)
    bonus = -np.mean([adversary.answer(*step) for step in zip(states, actions, strict=True)])
    seen = policy if conditional else policy.mean(axis=0, keepdims=True)
    # Three standard errors.
    assert bonus == pytest.approx(scipy.stats.entropy(seen, axis=1).mean(), abs=0.015)


@pytest.mark.parametrize(("factored", "entropy"), [(False, np.log(2)), (True, np.log(4))])
def test_only_joint_counts_see_correlated_dimensions(factored, entropy):
    adversary = CountAdversary(spaces.MultiDiscrete([2, 3]), factored=factored)
    adversary.learn(None, [[0, 0], [1, 2]] * 5000)
    assert -adversary.log_prob(None, [[0, 0], [1, 2]]) == pytest.approx(entropy, abs=1e-3)
    every_action = list(itertools.product(range(2), range(3)))
    assert np.exp(adversary.log_prob(None, every_action)).sum() == pytest.approx(1)


@pytest.mark.parametrize("memory", [None, 7])
def test_single_steps_agree_with_batches(memory):
    arguments = spaces.Discrete(3, start=5), spaces.Discrete(2, start=-1)
    single, batched = (CountAdversary(*arguments, prior=0.5, memory=memory) for _ in range(2))
    for state, action in np.random.default_rng(0).integers([-1, 5], [1, 8], size=(60, 2)):
        assert single.answer(state, action) == pytest.approx(batched.log_prob([state], [action])[0])
        batched.learn([state], [action])
    assert np.exp(single.log_prob([0] * 3, [5, 6, 7])).sum() == pytest.approx(1)


def test_a_memory_lets_it_follow_a_new_policy():
    adversary = CountAdversary(spaces.Discrete(2), prior=1e-9, memory=100)
    for action in [0] * 2000 + [1] * 100:
        adversary.answer(None, action)
    assert adversary.log_prob(None, [0]) == pytest.approx(-1)


def test_a_tuple_of_discrete_observations_is_counted_jointly():
    observed = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Discrete(2)])
    adversary = CountAdversary(spaces.Discrete(2), observed)
    adversary.answer((3, 0), 1)
    states = np.array([3, 3, 1]), np.array([0, 1, 0])
    assert np.exp(adversary.log_prob(states, [1, 1, 1])) == pytest.approx([2 / 3, 1 / 2, 1 / 2])


def test_bad_input_names_the_cause():
    two, box = spaces.Discrete(2), spaces.Box(-1, 1)
    with pytest.raises(TypeError, match="GaussianAdversary takes a Box"):
        CountAdversary(box)
    with pytest.raises(TypeError, match="observation_space must be Discrete"):
        CountAdversary(two, box)
    with pytest.raises(ValueError, match="prior must be positive"):
        CountAdversary(two, prior=0)
    with pytest.raises(ValueError, match="memory must be at least 1"):
        CountAdversary(two, memory=0)
    with pytest.raises(ValueError, match="factored=True"):
        CountAdversary(spaces.MultiBinary(100))
    with pytest.raises(ValueError, match="observations must be a batch from"):
        CountAdversary(two, two).answer(-1, 0)
    with pytest.raises(ValueError, match="1 observations for 2 actions"):
        CountAdversary(two, two).learn([0], [0, 1])
