"""Records one episode of a policy as a video."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import numpy as np

from meta_pomdp_baselines._extras import require
from meta_pomdp_baselines._rendering import Frame, RenderedEnv
from meta_pomdp_wrappers._utils import checks
from meta_pomdp_wrappers._utils.files import replacing
from meta_pomdp_wrappers.evaluation.environments import Env, EnvKwargs
from meta_pomdp_wrappers.evaluation.rollouts import rollouts
from meta_pomdp_wrappers.policies.adapt import as_policy
from meta_pomdp_wrappers.policies.interfaces import PolicyLike

__all__ = ["Clip", "check_video_path", "record_video"]

# A GIF counts time in hundredths of a second, and browsers slow down a frame of less than two.
_GIF_RATE = 50


@dataclass
class Clip:
    """What `record_video` saved.

    Attributes:
        steps: The number of steps that the clip covers.
        reward: The sum of their rewards, without any adversary's term.
        is_whole: Whether the episode ended within the clip.
    """

    steps: int = 0
    reward: float = 0.0
    is_whole: bool = False


def check_video_path(path: str | os.PathLike[str]) -> Path:
    """Raises an error, without running anything, if a video could not be saved at `path`.

    Args:
        path: The name of a `.gif` or `.mp4` file in a folder that exists.

    Returns:
        The path.

    Example:
        >>> check_video_path("episode.avi")
        Traceback (most recent call last):
        ValueError: a video's name must end in .gif or .mp4, got episode.avi
    """
    path = Path(path)
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"a video's name must end in .gif or .mp4, got {path}")
    if path.is_dir():
        raise IsADirectoryError(f"cannot save the video {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save the video {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise PermissionError(f"cannot save the video {path}: its folder is not writable")
    if path.suffix.lower() == ".mp4":
        require("video")
    return path


def record_video(
    env: str | Callable[..., Env],
    policy: PolicyLike,
    path: str | os.PathLike[str],
    *,
    seed: int = 0,
    env_kwargs: EnvKwargs = None,
    max_seconds: float = 60.0,
) -> Clip:
    """Saves one episode as a video that plays at the task's frame rate.

    The task runs in a child process, so a missing OpenGL raises an `OSError` that says what to
    install. On Linux with no display, MuJoCo draws through EGL or OSMesa, unless `MUJOCO_GL` is
    set. A file at `path` is replaced only once the video is whole.

    Args:
        env: An id, or a factory that takes `render_mode`.
        policy: Any policy that `evaluate` takes.
        path: A `.gif` file, which skips steps to stay within 50 frames per second, or an `.mp4`
            file, which needs the extra `video`.
        seed: Seeds the task and the policy.
        env_kwargs: Keyword arguments for `gym.make` or for the factory.
        max_seconds: The playing time after which a longer episode is cut off.

    Returns:
        How many steps the clip covers, their reward, and whether they are the whole episode.

    Example:
        >>> import tempfile
        >>> import meta_pomdp_gym
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = Path(folder, "idle.gif")
        ...     record_video("MetaPOMDP/Reacher-v0", lambda _: [0, 0], path, max_seconds=1)
        Clip(steps=4, reward=0.0, is_whole=False)
    """
    path, policy = check_video_path(path), as_policy(policy)
    seed = checks.integer("seed", seed, minimum=0)
    max_seconds = checks.positive("max_seconds", max_seconds)
    is_gif, clip = path.suffix.lower() == ".gif", Clip()
    with (
        closing(RenderedEnv(env, env_kwargs)) as task,
        rollouts(task, policy, episodes=1, seed=seed) as run,
    ):
        stride = math.ceil(task.rate / _GIF_RATE) if is_gif else 1

        def frames() -> Iterator[Frame]:
            yield task.render()
            for steps in run:
                clip.steps += 1
                clip.reward += float(steps.outcome.nominal_rewards()[0])
                clip.is_whole = bool(steps.outcome.done[0])
                is_last = clip.is_whole or clip.steps >= max_seconds * task.rate
                if is_last or not clip.steps % stride:
                    yield task.render()
                if is_last:
                    return

        with replacing(path) as file:
            (_write_gif if is_gif else _write_mp4)(file, frames(), task.rate / stride)
    return clip


def _write_gif(file: BinaryIO, frames: Iterable[Frame], rate: float) -> None:
    """Writes frame by frame, whereas Pillow's `save` would first hold them all."""
    from PIL import GifImagePlugin, Image

    for number, frame in enumerate(frames):
        image = Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
        if not number:
            file.writelines(GifImagePlugin.getheader(image, info={"loop": 0})[0])
        # Rounding the times, and not their differences, keeps the clip from drifting.
        start, end = (math.floor(100 * each / rate + 0.5) for each in (number, number + 1))
        duration = 10 * (end - start)
        file.writelines(GifImagePlugin.getdata(image, duration=duration, include_color_table=True))
    file.write(b";")


def _write_mp4(file: BinaryIO, frames: Iterable[Frame], rate: float) -> None:
    import av

    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", Fraction(rate).limit_denominator(1000))
        for number, frame in enumerate(frames):
            # The colour format that every player reads needs an even width and height.
            even = np.pad(frame, [(0, size % 2) for size in frame.shape[:2]] + [(0, 0)], "edge")
            if not number:
                stream.height, stream.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        container.mux(stream.encode())
