"""A ReLU network's forward and backward passes, without autograd."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from meta_pomdp_baselines.agents.fast import products

# Each layer's inputs and weight, as the forward pass multiplied them.
Trace = list[tuple[Tensor, Tensor]]

_threshold_backward = torch.ops.aten.threshold_backward.grad_input


class Mlp:
    """Runs the live weights of some `nn.Linear` layers. Call it with gradients turned off.

    Hidden activations and their gradients have type `dtype`. The forward pass's first and last
    products are always in float32: observations, actions and values need more than the three
    digits of a bfloat16.

    Args:
        hidden: The layers that a ReLU follows.
        heads: The output layers, which all read the last hidden one.
        dtype: `torch.float32` or `torch.bfloat16`.
    """

    def __init__(
        self, hidden: Sequence[nn.Linear], heads: Sequence[nn.Linear], dtype: torch.dtype
    ) -> None:
        self._first, *self._middle = [(layer.weight, layer.bias) for layer in hidden]
        self._head_weights: list[Tensor] = [head.weight for head in heads]
        self._head_biases: list[Tensor] = [head.bias for head in heads]
        self._dtype = dtype
        self._parameters: list[Tensor] = [
            parameter for layer in (*hidden, *heads) for parameter in (layer.weight, layer.bias)
        ]

    def forward(self, inputs: Tensor) -> tuple[Tensor, Trace]:
        """Returns the heads' outputs side by side, and the trace for a backward pass."""
        weight, bias = self._first
        trace: Trace = [(inputs, weight)]
        hidden = self._cast(products.affine(inputs, weight, bias, relu=True))
        for weight, bias in self._middle:
            trace.append((hidden, self._cast(weight)))
            hidden = products.affine(*trace[-1], self._cast(bias), relu=True)
        weight, bias = _joined(self._head_weights), _joined(self._head_biases)
        trace.append((hidden, weight))
        return products.affine(hidden.float(), weight, bias, relu=False), trace

    def backward(self, trace: Trace, gradient: Tensor) -> None:
        """Sets each parameter's `.grad`, given the `gradient` of the outputs.

        If that has fewer rows than the forward pass had, it is for the first rows.
        """
        n_rows = gradient.shape[0]
        if n_rows < trace[0][0].shape[0]:
            trace = [(inputs[:n_rows], weight) for inputs, weight in trace]
        for depth in reversed(range(len(trace))):
            inputs, weight = trace[depth]
            of_bias = gradient.sum(0).float()
            gradient = self._cast(gradient)
            of_weight = products.weight_gradient(gradient, self._cast(inputs)).float()
            self._set_gradients(depth, of_weight, of_bias)
            if depth:
                gradient = products.input_gradient(gradient, self._cast(weight))
                _mask(gradient, inputs, out=gradient)

    def input_gradient(self, trace: Trace, n_last: int, rows: Tensor | None = None) -> Tensor:
        """Returns the gradient of the only output with respect to the last `n_last` inputs.

        It is for the `rows` of the forward pass that are asked for, by default all.
        """
        (_, first_weight), *later = trace
        if rows is not None:
            later = [(inputs.index_select(0, rows), weight) for inputs, weight in later]
        inputs, weight = later.pop()
        gradient = torch.empty_like(inputs)
        _mask(self._cast(weight), inputs, out=gradient)
        for inputs, weight in reversed(later):
            gradient = products.input_gradient(gradient, weight)
            _mask(gradient, inputs, out=gradient)
        weight = self._cast(first_weight[:, -n_last:]).contiguous()
        return products.input_gradient(gradient, weight).float()

    def move_towards(self, other: "Mlp", fraction: float) -> None:
        """Moves the weights that `fraction` of the way to those of `other`."""
        torch._foreach_lerp_(self._parameters, other._parameters, fraction)

    def _cast(self, tensor: Tensor) -> Tensor:
        return tensor if tensor.dtype is self._dtype else tensor.bfloat16()

    def _set_gradients(self, depth: int, of_weight: Tensor, of_bias: Tensor) -> None:
        n_heads = len(self._head_weights)
        if depth <= len(self._middle) or n_heads == 1:
            weight, bias = self._parameters[2 * depth : 2 * depth + 2]
            weight.grad, bias.grad = of_weight, of_bias
            return
        parts = *of_weight.chunk(n_heads), *of_bias.chunk(n_heads)
        for parameter, part in zip(self._head_weights + self._head_biases, parts, strict=True):
            parameter.grad = part


def _mask(gradient: Tensor, activations: Tensor, *, out: Tensor) -> None:
    """Carries `gradient` back through the ReLU that made `activations`."""
    if gradient.dtype is torch.bfloat16:
        # A bfloat16 has the sign of its bits read as an integer, and integers need no converting.
        gradient, activations, out = (t.view(torch.int16) for t in (gradient, activations, out))
    _threshold_backward(gradient, activations, 0, grad_input=out)


def _joined(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
