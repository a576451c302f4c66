"""Keeps a model apart from the process around it: from global generators, and from its training."""

from __future__ import annotations

import io
import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

_ONLY_FOR_TRAINING = {
    "stable_baselines3.common.buffers.BaseBuffer",
    "stable_baselines3.common.logger.Logger",
    "stable_baselines3.common.vec_env.base_vec_env.VecEnv",
    "torch.optim.optimizer.Optimizer",
}
# A `predict` may use its statistics, and it leaves out its own environments.
_STATISTICS = "stable_baselines3.common.vec_env.vec_normalize.VecNormalize"
_SBX_POLICY = "sbx.common.policies.BaseJaxPolicy"


def ancestry(instance: Any) -> set[str]:
    """Returns the full names of an object's classes, which tell what it is with no import."""
    return {f"{each.__module__}.{each.__name__}" for each in type(instance).__mro__}


class HeldModel:
    """Holds a model, and pickles it without its environments, buffers, logger and optimizers.

    It does so wherever they are, since a replaced method can reach them through its closure.
    """

    def __getstate__(self) -> bytes:
        _ActingPickler(data := io.BytesIO()).dump(vars(self))
        return data.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


class _ActingPickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        names = ancestry(value)
        if names & _ONLY_FOR_TRAINING and _STATISTICS not in names:
            return type(None), ()
        return super().reducer_override(value)


@contextmanager
def seeded(model: Any, seed: int) -> Iterator[None]:
    """Seeds every generator that `predict` may draw from, and restores each afterwards."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        for owner, name, value in _own_generators(model, seed):
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if torch := sys.modules.get("torch"):
            for generator in (torch.default_generator, *torch.cuda.default_generators):
                restore.callback(generator.set_state, generator.get_state())
                generator.manual_seed(seed)
            device = getattr(model, "device", None)
            if isinstance(device, torch.device) and device.type not in ("cpu", "cuda"):
                restore.enter_context(torch.random.fork_rng([device], device_type=device.type))
                torch.get_device_module(device).manual_seed(seed)
        yield


def _own_generators(model: Any, seed: int) -> Iterator[tuple[Any, str, Any]]:
    """Yields each attribute in which the model keeps a generator, and a seeded one to put there."""
    rng = np.random.default_rng(seed)
    if isinstance(space := getattr(model, "action_space", None), spaces.Space):
        yield space, "_np_random", rng
    for name, value in list(getattr(model, "__dict__", {}).items()):
        if isinstance(value, np.random.Generator):
            yield model, name, rng
    policy: Any = getattr(model, "policy", model)
    if _SBX_POLICY in ancestry(policy) and hasattr(policy, "noise_key"):
        # It splits the second key off the first at each draw, unless gSDE holds that one.
        yield policy, "key", sys.modules["jax"].random.PRNGKey(seed)
        yield policy, "noise_key", policy.noise_key
