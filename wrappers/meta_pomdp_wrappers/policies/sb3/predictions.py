"""Calls a model's own `predict`, and leaves the model and the global generators as they were."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch


@contextmanager
def seeded(policy: Any, seed: int) -> Iterator[None]:
    """Seeds every generator that `predict` may draw from, and restores each afterwards."""
    device = policy.device
    devices = [] if device.type == "cpu" else [device]
    space = policy.action_space
    with torch.random.fork_rng(devices, device_type=device.type), ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        restore.callback(setattr, space, "_np_random", space._np_random)
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        space._np_random = np.random.default_rng(seed)
        yield


@contextmanager
def borrowed(policy: Any, distribution: Any) -> Iterator[None]:
    """Undoes what `predict` does to a policy: it sets the mode, and fills in the distribution."""
    modes = [(part, part.training) for part in policy.modules()]
    state = {} if distribution is None else vars(distribution)
    before = dict(state)
    # Cleared, so that afterwards they show what this call has set.
    state.update(distribution=None, weights_dist=None)
    try:
        with torch.no_grad():
            yield
    finally:
        state.clear()
        state.update(before)
        for part, training in modes:
            vars(part)["training"] = training
