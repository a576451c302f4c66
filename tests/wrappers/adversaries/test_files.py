import json
from copy import deepcopy

import numpy as np
import pytest
from gymnasium import spaces

from meta_pomdp_wrappers.adversaries import load_adversary, save_adversary
from tests.wrappers.adversaries.tasks import ACTION_SPACES, learner

BOX = ACTION_SPACES["box"]
SPACES = [
    (None, ACTION_SPACES["discrete"]),
    (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), ACTION_SPACES["multi-discrete"]),
    (spaces.MultiBinary(2), spaces.MultiBinary([2, 2])),
    (None, BOX),
    (spaces.Box(-np.inf, np.inf, (4,), np.float64), BOX),
    (spaces.Dict([("z", spaces.Discrete(2)), ("a", BOX)]), BOX),
]


def train(adversary, steps):
    observed = deepcopy(adversary.observation_space or BOX)
    observed.seed(steps)
    adversary.action_space.seed(steps)
    return [
        adversary.answer(observed.sample(), adversary.action_space.sample()) for _ in range(steps)
    ]


@pytest.fixture
def saved(tmp_path):
    adversary = learner(None, BOX)
    train(adversary, 10)
    save_adversary(adversary, tmp_path / "q.npz")
    return tmp_path / "q.npz"


def rewrite(path, header=None, **changes):
    with np.load(path) as archive:
        arrays = dict(archive)
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | (header or {}))
    np.savez(path, **arrays | changes)


@pytest.mark.parametrize(("observed", "actions"), SPACES)
def test_a_file_and_a_state_dict_both_go_on_bit_for_bit(observed, actions, tmp_path):
    original, restored = (learner(observed, actions, memory=50) for _ in range(2))
    train(original, 140)
    train(restored, 3)
    state = original.state_dict()
    save_adversary(original, tmp_path / "q é")
    assert [path.name for path in tmp_path.iterdir()] == ["q é"]
    loaded = load_adversary(tmp_path / "q é")
    assert loaded == original

    expected = train(original, 130)
    assert train(loaded, 130) == expected
    for _ in range(2):  # Neither adversary writes into the state.
        restored.load_state_dict(state)
        assert train(restored, 130) == expected


def test_it_stays_frozen(tmp_path):
    save_adversary(learner(None, BOX).freeze(), tmp_path / "q.npz")
    assert load_adversary(tmp_path / "q.npz").frozen


@pytest.mark.parametrize("actions", ["discrete", "box"])
def test_a_bad_state_is_refused_and_changes_nothing(actions):
    adversary = learner(None, ACTION_SPACES[actions])
    train(adversary, 5)
    state = adversary.state_dict()
    name = next(iter(state))
    for bad in ({}, state | {name: np.zeros(9)}, state | {name: state[name] * np.nan}):
        with pytest.raises(ValueError, match="state"):
            adversary.load_state_dict(bad)
        np.testing.assert_equal(adversary.state_dict(), state)


def test_another_format_version_is_named(saved):
    rewrite(saved, {"format_version": 2})
    with pytest.raises(ValueError, match="has format version 2, and this release reads version 1"):
        load_adversary(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-40]),
        lambda path: np.savez(path, other=1),
        lambda path: rewrite(path, {"kind": "Other"}),
        lambda path: rewrite(path, variance=np.zeros(5)),
        # Valid numbers, but only unpickling could read them.
        lambda path: rewrite(path, variance=np.ones(2, dtype=object)),
    ],
)
def test_a_damaged_or_pickled_file_is_refused(saved, damage):
    damage(saved)
    with pytest.raises(ValueError, match=r"q\.npz is damaged or is not a saved adversary"):
        load_adversary(saved)


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*q\.npz"):
        save_adversary(learner(None, BOX), saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]
