"""What a run records of each machine that trains it, and what changes when it moves."""

import platform
from importlib.metadata import version
from typing import Any

import torch

from meta_pomdp_baselines.agents.fast import products

_LIBRARIES = ("meta-pomdp-gym", "stable-baselines3", "torch", "gymnasium", "mujoco", "numpy")


def describe_start(agent: Any, step: int) -> dict[str, Any]:
    """Returns an entry for `Record.starts`."""
    versions = {name: version(name) for name in _LIBRARIES}
    return {
        "step": step,
        "precision": agent.precision,
        "device": str(agent.device),
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "cpu_has_bfloat16": bool(products.HAS_BFLOAT16),
        "versions": {"python": platform.python_version(), **versions},
    }


def precision_here(asked: str, starts: list[dict[str, Any]]) -> str:
    """Returns `asked`, unless the run has moved to a CPU that could only emulate it, slowly."""
    has_moved = starts and starts[0].get("cpu_has_bfloat16") and not products.HAS_BFLOAT16
    return "float32" if has_moved else asked
