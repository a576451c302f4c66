import os
import sys

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence

from meta_pomdp_baselines import _extras
from meta_pomdp_baselines.video import Clip, check_video_path, record_video
from meta_pomdp_wrappers import GaussianPolicy, evaluate

SPACE = gym.spaces.Box(-1, 1, (1,))


@pytest.fixture
def lamp():
    """Registers a task that only this process knows, whose picture brightens with each step."""

    class Lamp(gym.Env):
        observation_space = action_space = SPACE

        def __init__(self, render_mode=None, fault=None, rate=125):
            self.render_mode, self.fault = render_mode, fault
            modes = [] if fault == "no mode" else ["rgb_array"]
            self.metadata = {"render_modes": modes, "render_fps": rate}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return np.zeros(1, np.float32), {}

        def step(self, action):
            self.steps += 1
            reward = float(action[0]) + self.np_random.random()
            return np.zeros(1, np.float32), reward, self.steps == 10, False, {}

        def render(self):
            if self.fault == "no pygame":
                raise gym.error.DependencyNotInstalled("run `pip install pygame`")
            if self.fault == "crash" and self.steps > 3:
                os._exit(1)
            if self.fault == "no image":
                return None
            return np.full((33, 47, 3), (20 * self.steps, 0, 200), np.uint8)

    def make(**kwargs):
        return Lamp(**kwargs)

    gym.register("Lamp-v0", make)
    yield "Lamp-v0"
    del gym.registry["Lamp-v0"]


def read_gif(path):
    with Image.open(path) as gif:
        frames = [
            (np.asarray(frame.convert("RGB")), frame.info["duration"])
            for frame in ImageSequence.Iterator(gif)
        ]
    return tuple(map(np.array, zip(*frames, strict=True)))


def test_a_gif_shows_the_evaluated_episode_in_real_time(lamp, tmp_path):
    policy = GaussianPolicy(lambda observations: (observations, -1.0), SPACE)
    clip = record_video(lamp, policy, tmp_path / "a.GIF", seed=3)
    reward = evaluate(lamp, policy, episodes=1, seed=3).returns.item()
    assert clip == Clip(10, pytest.approx(reward), is_whole=True)
    frames, durations = read_gif(tmp_path / "a.GIF")
    assert frames.shape == (5, 33, 47, 3)
    assert frames[:, 0, 0].tolist() == [[20 * step, 0, 200] for step in (0, 3, 6, 9, 10)]
    assert durations.min() >= 20
    assert durations.sum() == 5 * 3 * 1000 / 125


def test_an_mp4_has_every_step_up_to_the_cap(lamp, tmp_path):
    av = pytest.importorskip("av")
    clip = record_video(lamp, lambda _: [0.0], tmp_path / "a.mp4", max_seconds=0.06)
    assert (clip.steps, clip.is_whole) == (8, False)
    with av.open(tmp_path / "a.mp4") as video:
        assert video.streams.video[0].average_rate == 125
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in video.decode()])
    assert frames.shape == (9, 34, 48, 3)
    np.testing.assert_allclose(frames[:, 9, 9, 0], 20 * np.arange(9), atol=8)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("no mode", ValueError, "Lamp-v0 cannot be drawn"),
        ("no pygame", ModuleNotFoundError, "pip install pygame"),
        ("no image", ValueError, "must render an RGB image"),
        ("crash", ValueError, "crashed in render"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_the_old_file(fault, error, message, lamp, tmp_path):
    path = tmp_path / "a.gif"
    path.write_text("old")
    with pytest.raises(error, match=message):
        record_video(lamp, lambda _: [0.0], path, env_kwargs={"fault": fault})
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def needing(backend):
    """Returns a factory of a MuJoCo task whose process dies with any other backend."""

    class Draw(gym.Wrapper):
        def render(self):
            if os.environ["MUJOCO_GL"] != backend:
                os._exit(1)
            return np.zeros((2, 2, 3), np.uint8)

    return lambda **kwargs: Draw(gym.make("InvertedPendulum-v5", **kwargs))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a choice of backends.")
def test_each_backend_is_tried_unless_the_user_chose_one(monkeypatch, tmp_path):
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    # MuJoCo can be imported with this one, the last that is tried, on a machine with no OpenGL.
    arguments = needing("glfw"), lambda _: [0.0], tmp_path / "a.gif"
    assert record_video(*arguments, max_seconds=0.01).steps == 1
    assert "MUJOCO_GL" not in os.environ
    monkeypatch.setenv("MUJOCO_GL", "disable")
    with pytest.raises(OSError, match=r"libosmesa6.*MUJOCO_GL=disable is set.*it crashed"):
        record_video(*arguments)


def test_a_bad_path_is_refused(monkeypatch, tmp_path):
    (tmp_path / "folder.gif").mkdir()
    monkeypatch.setattr(_extras, "find_spec", lambda name: None)
    assert check_video_path(str(tmp_path / "a.gif")) == tmp_path / "a.gif"
    for name, error, message in [
        ("a", ValueError, r"must end in \.gif or \.mp4"),
        ("folder.gif", IsADirectoryError, "it is a folder"),
        ("missing/a.gif", FileNotFoundError, "there is no folder"),
        ("a.mp4", ModuleNotFoundError, r"\[video\]"),
    ]:
        with pytest.raises(error, match=message):
            check_video_path(tmp_path / name)
