"""Runs and draws a task in a child process, since a missing OpenGL can abort the interpreter."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from loky import BrokenProcessPool, ProcessPoolExecutor
from numpy.typing import NDArray

from meta_pomdp_baselines.tasks import log_mujoco_warnings
from meta_pomdp_wrappers._utils.wrappers import Step
from meta_pomdp_wrappers.disturbances.simulation import DmControlSimulation, find_simulation
from meta_pomdp_wrappers.evaluation.environments import Env, EnvKwargs, make_env

Frame = NDArray[np.uint8]

_DEFAULT_RATE = 30
_SECONDS_TO_CLOSE = 5
_OPENGL_CURE = (
    "MuJoCo needs OpenGL from a display, EGL or OSMesa. On Debian or Ubuntu, "
    "`apt install libosmesa6` provides it"
)

# The task, in the child process.
_task: Any = None


class RenderedEnv(gym.Env[Any, Any]):
    """Stands in for a task that a child process steps and draws.

    Attributes:
        rate: The number of steps to show per second.
    """

    def __init__(self, source: str | Callable[..., Env], env_kwargs: EnvKwargs) -> None:
        if isinstance(source, gym.Env | gym.vector.VectorEnv):
            raise TypeError("env must be an id or a factory, since another process draws the video")
        kwargs = {key: value for key, value in (env_kwargs or {}).items() if key != "render_mode"}
        with make_env(source, **kwargs) as task:
            self.observation_space, self.action_space = task.observation_space, task.action_space
            made, simulation = task.unwrapped.spec, find_simulation(task)
            self._name = made.id if made else type(task.unwrapped).__name__
            if "rgb_array" not in task.metadata.get("render_modes", ()):
                raise ValueError(f"{self._name} cannot be drawn: it has no render mode 'rgb_array'")
            self.rate = float(task.metadata.get("render_fps") or _DEFAULT_RATE)
            if isinstance(simulation, DmControlSimulation):
                self.rate = 1 / simulation.dt  # Shimmy states a step's milliseconds as its rate.
        spec = gym.spec(self._name) if isinstance(source, str) else None
        self._start(source, kwargs, spec, uses_mujoco=simulation is not None)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        return self._call("reset", seed=seed, options=options)

    def step(self, action: Any) -> Step:
        return self._call("step", action)

    def render(self) -> Frame:
        frame = np.asarray(self._call("render"))
        if frame.dtype != np.uint8 or frame.shape[2:] not in ((3,), (4,)):
            raise ValueError(
                f"{self._name} must render an RGB image of uint8, got {frame.dtype} of shape "
                f"{frame.shape}"
            )
        return frame[:, :, :3]

    def close(self) -> None:
        with suppress(Exception):  # The child may have crashed, or may be stuck.
            self._child.submit(_run, "close").result(_SECONDS_TO_CLOSE)
        self._child.shutdown(kill_workers=True)

    def _start(self, *recipe: Any, uses_mujoco: bool) -> None:
        """Starts a child for each OpenGL backend in turn, until one has drawn a frame."""
        failures = []
        for backend in _backends() if uses_mujoco else [None]:
            # MuJoCo reads the first when it is imported, and then sets the second if it is empty.
            variables = {"MUJOCO_GL": backend, "PYOPENGL_PLATFORM": ""} if backend else {}
            self._child = ProcessPoolExecutor(1, initializer=_silence, env=variables)
            try:
                self._child.submit(_open, *recipe, uses_mujoco).result()
                return
            except BaseException as error:
                self.close()
                if isinstance(error, gym.error.DependencyNotInstalled):
                    raise ModuleNotFoundError(f"cannot draw {self._name}: {error}") from None
                if not isinstance(error, Exception):
                    raise
                cause = "it crashed" if isinstance(error, BrokenProcessPool) else repr(error)
                failures.append(f"with {backend}, {cause}" if backend else cause)
        if not uses_mujoco:
            raise ValueError(f"cannot draw {self._name}: {failures[0]}")
        chosen = os.environ.get("MUJOCO_GL")
        advice = f" MUJOCO_GL={chosen} is set; unset it to try every backend." if chosen else ""
        raise OSError(
            f"cannot draw {self._name}. {_OPENGL_CURE}.{advice} The cause: {'; '.join(failures)}"
        )

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._child.submit(_run, method, *args, **kwargs).result()
        except BrokenProcessPool:
            raise ValueError(f"cannot draw {self._name}: it crashed in {method}()") from None


def _backends() -> list[str | None]:
    """Returns the values of `MUJOCO_GL` to try. None leaves the variable as it is."""
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        return [None]
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    # Some MuJoCo tasks draw themselves, and need no backend.
    return ["glfw", "egl", "osmesa"] if has_display else ["egl", "osmesa", "glfw"]


def _silence() -> None:
    """A backend that fails, and is then replaced by the next, prints pages of text."""
    null = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(null, stream)


def _open(source: Any, kwargs: dict[str, Any], spec: EnvSpec | None, uses_mujoco: bool) -> None:
    global _task
    if spec:  # The id may have been registered by the parent's main program.
        gym.registry.setdefault(spec.id, spec)
    if uses_mujoco:
        log_mujoco_warnings()
    _task = make_env(source, **kwargs, render_mode="rgb_array")
    _task.reset()
    _task.render()


def _run(method: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(_task, method)(*args, **kwargs)
