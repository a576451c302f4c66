import io
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import ReplayBuffer

from meta_pomdp_baselines.runs import checkpoint, train
from meta_pomdp_baselines.runs.checkpoint import Checkpoint
from tests.baselines.runs.toy_runs import contents, tiny

COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def empty_buffer(size):
    return ReplayBuffer(size, gym.spaces.Box(0, 1, (3,)), gym.spaces.Box(0, 1, (2,)), "cpu")


def add(buffer, count, rng):
    for _ in range(count):
        infos = [{"TimeLimit.truncated": rng.random() < 0.5}]
        buffer.add(*(rng.random(size) for size in (3, 3, 2, 1, 1)), infos)


def rows_in(path):
    with np.load(path) as segment:
        return len(segment["rewards"])


@given(size=st.integers(1, 12), counts=st.lists(st.integers(0, 30), min_size=1, max_size=5))
def test_the_ring_reloads_exactly_from_bounded_files_written_once(size, counts, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("checkpoint"), np.random.default_rng(0)
    buffer, total = empty_buffer(size), 0
    saver = Checkpoint(folder, buffer)
    for count in counts:
        before = {path: path.stat().st_ino for path in folder.glob("buffer-*")}
        add(buffer, count, rng)
        total += count
        saver.save({"total": np.array(total)}, total)
        after = {path: path.stat().st_ino for path in folder.glob("buffer-*")}
        written = [path for path in after if before.get(path) != after[path]]
        assert sum(map(rows_in, written)) == min(count, size)
        assert sum(map(rows_in, after)) < size + max(min(max(counts), size), 1)

        reloaded, states = empty_buffer(size), []
        saver = Checkpoint(folder, reloaded)
        saver.load(states.append)
        assert states == [{"total": total}]
        assert (reloaded.pos, reloaded.full) == (buffer.pos, buffer.full)
        for name in COLUMNS:
            np.testing.assert_array_equal(getattr(reloaded, name), getattr(buffer, name))
        buffer = reloaded


def test_a_long_stretch_is_cut_into_small_files(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SEGMENT_BYTES", 10 * 44)
    buffer = empty_buffer(100)
    add(buffer, 25, np.random.default_rng(0))
    Checkpoint(tmp_path, buffer).save({}, 25)
    assert sorted(map(rows_in, tmp_path.glob("buffer-*"))) == [5, 10, 10]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 8] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "emptied": lambda path: path.write_bytes(b""),
    "a flipped bit": flip_a_bit,
}


@pytest.mark.parametrize(
    ("name", "damage"),
    [(name, damage) for name in ("state.npz", "buffer-0-25.npz") for damage in DAMAGE]
    + [("buffer-0-25.npz", "deleted")],
)
def test_a_damaged_file_is_named_and_nothing_is_overwritten(name, damage, tmp_path):
    train(tiny(), tmp_path, steps=25)
    DAMAGE.get(damage, Path.unlink)(tmp_path / "checkpoint" / name)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        train(tiny(), tmp_path, steps=30)
    assert contents(tmp_path) == before


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("place", ["array", "torch", "whole file", "model"])
def test_resuming_runs_no_code_from_the_folder(place, tmp_path):
    out, code = tmp_path / "run", Touches(tmp_path / "ran")
    train(tiny(), out, steps=25)
    path = out / "checkpoint" / "state.npz"
    with np.load(path) as archive:
        state = dict(archive)
    if place == "array":
        np.savez(path, **state | {"env.episode": np.array(code)})
    elif place == "torch":
        torch.save(code, file := io.BytesIO())
        np.savez(path, **state | {"agent": np.frombuffer(file.getvalue(), np.uint8)})
    else:
        (out / "model.zip" if place == "model" else path).write_bytes(pickle.dumps(code))
    if place == "model":
        assert train(tiny(), out, steps=30).finished
    else:
        with pytest.raises(ValueError, match=r"state\.npz is damaged"):
            train(tiny(), out, steps=30)
    assert not code.path.exists()
