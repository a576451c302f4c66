"""Agents of ours and of SBX as functions that train for a number of steps, on one core.

The first use installs SBX, with JAX, into `.venv-sbx`. Pinning to one core needs Linux.
"""

import json
import os
import subprocess
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import stable_baselines3

from meta_pomdp_baselines import make_agent
from meta_pomdp_baselines.tasks import log_mujoco_warnings

ROOT = Path(__file__).parent.parent
SBX_ENVIRONMENT = ROOT / ".venv-sbx"

Trainer = Callable[[int], object]


def our_trainer(name: str, env_id: str, **kwargs: Any) -> Trainer:
    """Returns a function that trains `make_agent`'s agent further."""
    log_mujoco_warnings()
    agent = make_agent(name, env_id, seed=0, device="cpu", **kwargs)
    return partial(agent.learn, reset_num_timesteps=False)


@contextmanager
def sbx_trainer(
    algorithm: str, env_id: str, settings: dict[str, Any], n_envs: int = 1
) -> Iterator[Trainer]:
    """Yields the same for SBX. Several sub-environments also get normalized observations."""
    _install_sbx()
    request = {"class": algorithm, "env": env_id, "settings": settings, "n_envs": n_envs}
    command = [SBX_ENVIRONMENT / "bin" / "python", Path(__file__).with_name("sbx_driver.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as driver:

        def train(steps: int) -> None:
            print(steps, file=driver.stdin, flush=True)
            if not driver.stdout.readline():
                raise RuntimeError("the SBX driver stopped; its error is above")

        print(json.dumps(request), file=driver.stdin)
        yield train


def _install_sbx() -> None:
    """Installs SBX beside the versions of torch, SB3, Gymnasium and MuJoCo that we run on."""
    marker = SBX_ENVIRONMENT / "installed"
    if marker.exists():
        return
    venv.create(SBX_ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
    packages = [
        "sbx-rl",
        f"stable-baselines3=={stable_baselines3.__version__}",
        f"gymnasium[mujoco]=={gym.__version__}",
        f"mujoco=={mujoco.__version__}",
    ]
    pip = [SBX_ENVIRONMENT / "bin" / "pip", "install", "--quiet"]
    subprocess.run([*pip, "--constraint", ROOT / "constraints.txt", *packages], check=True)
    marker.touch()


@contextmanager
def one_core() -> Iterator[None]:
    """Pins this process and its children, since JAX would otherwise use every core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
