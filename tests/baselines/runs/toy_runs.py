"""Tiny tasks and settings for the tests of runs and sweeps, and a way to compare two runs."""

import io
import os
import signal
import time
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np

import meta_pomdp_wrappers as mpw
from meta_pomdp_baselines.runs import RunSettings

DRIFT = f"{__name__}:Drift-v0"
SEARCH = f"{__name__}:Search-v0"
ENDLESS = f"{__name__}:Endless-v0"
STEPS = 130
TINY = {
    "learning_starts": 30,
    "batch_size": 8,
    "buffer_size": 50,  # The ring wraps twice in STEPS.
    "policy_kwargs": {"net_arch": [8, 8]},
}
SCORING = {"eval_every": 50, "eval_episodes": 2}


class Drift(gym.Env):
    """A noisy point, whose episodes have varying lengths.

    With `crash` it kills its process. While the file `gate` exists, training slows down after 60
    steps, and announces that in a file named after the process and its parent.
    """

    def __init__(self, crash=False, gate=None, dict_observations=False, global_noise=False):
        if crash:
            os.kill(os.getpid(), signal.SIGKILL)
        box = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.observation_space = gym.spaces.Dict(a=box, b=box) if dict_observations else box
        self.action_space = gym.spaces.Box(-2, 2, (2,))
        self.gate, self.global_noise, self.steps = gate and Path(gate), global_noise, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.normal(size=2)
        return self._observation(), {}

    def step(self, action):
        self.steps += 1
        if self.gate and self.steps > 60 and self.gate.exists():
            self.gate.with_name(f"reached-{os.getpid()}-{os.getppid()}").touch()
            time.sleep(0.1)
        noise = (np.random if self.global_noise else self.np_random).normal(size=2)
        self.position = self.position + 0.1 * (action + noise)
        terminated = bool(self.np_random.random() < 0.05)
        return self._observation(), -float(self.position @ self.position), terminated, False, {}

    def _observation(self):
        is_dict = isinstance(self.observation_space, gym.spaces.Dict)
        return {"a": self.position, "b": -self.position} if is_dict else self.position


class Endless(Drift):
    """Has no end. Each step announces its process in the folder `beacon`, and takes `seconds`."""

    def __init__(self, beacon=None, seconds=0):
        super().__init__()
        self.beacon, self.seconds = beacon, seconds

    def step(self, action):
        if self.beacon:
            Path(self.beacon, f"stepping-{os.getpid()}").touch()
            time.sleep(self.seconds)
        return self.position, 0.0, False, False, {}


def search(reward=False):
    """A user's own meta-POMDP. It hits at once with `reward`, and never without."""
    task = gym.wrappers.TimeLimit(Drift(), 2)
    return mpw.MetaPOMDP(task, mpw.Targets([0]), lambda *_: reward, max_attempts=3)


gym.register("Drift-v0", Drift, max_episode_steps=17, disable_env_checker=True)
gym.register("Endless-v0", Endless, disable_env_checker=True)
gym.register("Search-v0", search, disable_env_checker=True)


def tiny(agent="sac", env=DRIFT, seed=0, sb3_kwargs=None, **options):
    return RunSettings(agent, env, seed, sb3_kwargs=TINY | (sb3_kwargs or {}), **SCORING | options)


def result(folder):
    """Returns the bytes of a run's weights and of its curve."""
    import torch

    with zipfile.ZipFile(Path(folder) / "model.zip") as archive:
        weights = torch.load(io.BytesIO(archive.read("policy.pth")), weights_only=True)
    curve = (Path(folder) / "curve.csv").read_bytes()
    return {name: tensor.numpy().tobytes() for name, tensor in weights.items()}, curve


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_for(condition, seconds=120):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def tiny_ppo(env=DRIFT, seed=0, sb3_kwargs=None, **options):
    """Has one sub-environment, and rollouts whose ends are not the rows of the curve."""
    sb3_kwargs = {"n_steps": 12, "n_epochs": 2, "ent_coef": 0.3} | (sb3_kwargs or {})
    return RunSettings("ppo", env, seed, sb3_kwargs=sb3_kwargs, **SCORING | options)
