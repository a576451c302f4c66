"""Runs torch modules for inference, on batches so small that dispatch outweighs arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import nn

Layer = Callable[[torch.Tensor], torch.Tensor]


class Layers:
    """Calls a module's layers in turn, the common ones as bare functions on its live weights."""

    def __init__(self, module: nn.Module) -> None:
        self._layers = list(_flatten(module))

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            values = layer(values)
        return values


def call_in_eval_mode(module: nn.Module, values: object) -> torch.Tensor:
    """Calls `module` with dropout and batch statistics off, and leaves its mode as it was."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        return module(values)
    finally:
        for part in training:
            part.training = True


def _flatten(module: nn.Module) -> Iterator[Layer]:
    if type(module) is nn.Sequential:
        for part in module:
            yield from _flatten(part)
    # Pruning and spectral norm replace the weight with a tensor that a hook recomputes.
    elif type(module) is nn.Linear and isinstance(module.weight, nn.Parameter):
        yield partial(_linear, module.weight, module.bias)
    elif type(module) is nn.ReLU:
        yield torch.relu
    elif type(module) is nn.Tanh:
        yield torch.tanh
    else:
        yield partial(call_in_eval_mode, module)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, values: torch.Tensor) -> torch.Tensor:
    return nn.functional.linear(values, weight, bias)
