"""One environment step of `learn()`, on one core, beside stock SB3 and SBX.

The first run installs SBX, with JAX, into `.venv-sbx`. Pinning to one core needs Linux.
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
import torch

from benchmarks.harness import Comparison, Measurement, median_seconds
from meta_pomdp_baselines import AGENT_NAMES, make_agent
from meta_pomdp_baselines.agents import defaults
from meta_pomdp_baselines.agents.fast import products
from meta_pomdp_baselines.tasks import make_task

ROOT = Path(__file__).parent.parent
SBX_ENVIRONMENT = ROOT / ".venv-sbx"
STEPS, ROUNDS = 200, 7
WARM_UP = defaults.COMMON["learning_starts"]

HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
GOALS = {
    "float32": {"stock SB3": 2.0 if HAS_AVX512 else 1.5, "SBX": 1.0},
    "bfloat16": {"stock SB3": 3.5, "SBX": 2.0},
}
# Products of two 256 x 256 matrices in our update. TD3 trains its actor every other step.
PRODUCTS = {"sac": 15, "td3": 11.5, "svg": 15, "fictitious-play": 15}


def run() -> Iterator[Comparison | Measurement]:
    """Yields the goals' rows for each agent, then rows for a larger task and a smaller network."""
    _install_sbx()
    with _one_core():
        for name in AGENT_NAMES:
            yield from compare(name, "HalfCheetah-v5", 256, has_goals=True)
        for name in ("sac", "td3"):
            yield from compare(name, "Ant-v5", 256, has_goals=False)
            yield from compare(name, "Pendulum-v1", 64, has_goals=False)


def compare(
    name: str, env_id: str, width: int, *, has_goals: bool
) -> Iterator[Comparison | Measurement]:
    """Times one agent with two hidden layers of `width`, in each precision that suits them."""
    settings = {"policy_kwargs": {"net_arch": [width, width]}}
    precisions = ["float32", "bfloat16"] if products.HAS_BFLOAT16 and width > 64 else ["float32"]
    with _sbx_trainer(name, env_id, settings) as sbx:
        trainers = {"SBX": sbx, "stock SB3": _trainer(name, env_id, stock=True, **settings)}
        trainers |= {p: _trainer(name, env_id, precision=p, **settings) for p in precisions}
        for train in trainers.values():
            train(WARM_UP)
        jobs = [partial(train, STEPS) for train in trainers.values()]
        times = median_seconds(*jobs, rounds=ROUNDS)
    seconds = {key: time / STEPS for key, time in zip(trainers, times, strict=True)}

    for precision in precisions:
        what, ours = f"{name}, {env_id}, 2 x {width}, {precision}", seconds[precision]
        for peer, goal in GOALS[precision].items():
            yield Comparison(what, ours, peer, seconds[peer], goal if has_goals else None)
        if has_goals:
            floor = PRODUCTS[name] * _product_seconds(getattr(torch, precision))
            share = f"{floor * 1e3:.3g} ms, {floor / ours:.0%} of {1 / ours:.0f} steps a second"
            yield Measurement(f"{what}: its {PRODUCTS[name]} large products alone", share)


def _trainer(name: str, env_id: str, **kwargs: Any) -> Callable[[int], object]:
    agent = make_agent(name, make_task(env_id), seed=0, device="cpu", **kwargs)
    return partial(agent.learn, reset_num_timesteps=False)


@contextmanager
def _sbx_trainer(
    name: str, env_id: str, overrides: dict[str, Any]
) -> Iterator[Callable[[int], object]]:
    """SBX has no SVG or fictitious play, so their peer is its SAC at temperature 0."""
    settings = defaults.COMMON | overrides
    request = {"class": "SAC", "env": env_id, "settings": settings, "noise": 0.0}
    if name == "td3":
        del settings["ent_coef"]
        settings |= defaults.TD3_ONLY
        request |= {"class": "TD3", "noise": defaults.TD3_EXPLORATION_NOISE}
    elif name != "sac":
        settings["ent_coef"] = 0.0
    command = [SBX_ENVIRONMENT / "bin" / "python", Path(__file__).with_name("sbx_driver.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as driver:

        def train(steps: int) -> None:
            print(steps, file=driver.stdin, flush=True)
            if not driver.stdout.readline():
                raise RuntimeError("the SBX driver stopped; its error is above")

        print(json.dumps(request), file=driver.stdin)
        yield train


def _product_seconds(dtype: torch.dtype) -> float:
    left, right = torch.randn(2, 1, 256, 256).to(dtype)

    def multiply() -> None:
        for _ in range(100):
            products.multiply(left, right)

    return median_seconds(multiply)[0] / 100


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
def _one_core() -> Iterator[None]:
    """Pins this process and its children, since JAX would otherwise use every core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
