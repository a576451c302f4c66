"""A ReLU network's forward and backward passes, without autograd."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from meta_pomdp_baselines.agents.fast import products

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Product(NamedTuple):
    """What the backward pass needs from one layer's forward pass."""

    inputs: Tensor  # In float32.
    operand: Tensor  # The inputs again, in the precision of the product.
    weight: Tensor  # In the precision of the product.


Trace = list[Product]


class Mlp:
    """Runs the live weights of some `nn.Linear` layers. Call it with gradients turned off.

    Only the products between two hidden layers use `dtype`. They are most of the work, while
    observations, actions and values need more than the three digits of a bfloat16.

    Args:
        hidden: The layers that a ReLU follows.
        heads: The output layers, which all read the last hidden one.
        dtype: `torch.float32` or `torch.bfloat16`.
    """

    def __init__(
        self, hidden: Sequence[nn.Linear], heads: Sequence[nn.Linear], dtype: torch.dtype
    ) -> None:
        self._hidden = [(layer.weight, layer.bias) for layer in hidden]
        self._head_weights: list[Tensor] = [head.weight for head in heads]
        self._head_biases: list[Tensor] = [head.bias for head in heads]
        self._in_bfloat16 = dtype is torch.bfloat16
        self._parameters: list[Tensor] = [
            parameter for layer in (*hidden, *heads) for parameter in (layer.weight, layer.bias)
        ]

    def forward(self, inputs: Tensor) -> tuple[Tensor, Trace]:
        """Returns the heads' outputs side by side, and the trace for a backward pass."""
        trace: Trace = []
        for weight, bias in self._hidden:
            if self._in_bfloat16 and trace:
                product = Product(inputs, inputs.bfloat16(), weight.bfloat16())
                inputs = products.affine(product.operand, product.weight, bias, relu=True).float()
            else:
                product = Product(inputs, inputs, weight)
                inputs = products.affine(inputs, weight, bias, relu=True)
            trace.append(product)
        head_weight, head_bias = _joined(self._head_weights), _joined(self._head_biases)
        trace.append(Product(inputs, inputs, head_weight))
        return products.affine(inputs, head_weight, head_bias, relu=False), trace

    def backward(self, trace: Trace, gradient: Tensor) -> None:
        """Sets each parameter's `.grad`, given the `gradient` of the outputs.

        If that has fewer rows than the forward pass had, it is for the first rows.
        """
        n_rows = gradient.shape[0]
        if n_rows < trace[0].inputs.shape[0]:
            trace = [Product(p.inputs[:n_rows], p.operand[:n_rows], p.weight) for p in trace]
        for depth in reversed(range(len(trace))):
            inputs, operand, weight = trace[depth]
            bias_gradient = gradient.sum(0)
            gradient = gradient.to(weight.dtype)
            weight_gradient = products.weight_gradient(gradient, operand).float()
            self._set_gradients(depth, weight_gradient, bias_gradient)
            if depth:
                gradient = _through_layer(gradient, weight, inputs)

    def input_gradient(self, trace: Trace, n_last: int, rows: Tensor | None = None) -> Tensor:
        """Returns the gradient of the only output with respect to the last `n_last` inputs.

        It is for the `rows` of the forward pass that are asked for, by default all.
        """
        gradient = trace[-1].weight
        for depth in reversed(range(1, len(trace))):
            inputs, _, weight = trace[depth]
            if rows is not None:
                inputs = inputs.index_select(0, rows)
            if depth == len(trace) - 1:
                gradient = _relu_backward(gradient, inputs, 0, grad_input=torch.empty_like(inputs))
            else:
                gradient = _through_layer(gradient.to(weight.dtype), weight, inputs)
        return products.input_gradient(gradient, trace[0].weight[:, -n_last:].contiguous())

    def move_towards(self, other: "Mlp", fraction: float) -> None:
        """Moves the weights that `fraction` of the way to those of `other`."""
        torch._foreach_lerp_(self._parameters, other._parameters, fraction)

    def _set_gradients(self, depth: int, of_weight: Tensor, of_bias: Tensor) -> None:
        n_heads = len(self._head_weights)
        if depth < len(self._hidden) or n_heads == 1:
            weight, bias = self._parameters[2 * depth : 2 * depth + 2]
            weight.grad, bias.grad = of_weight, of_bias
            return
        parts = *of_weight.chunk(n_heads), *of_bias.chunk(n_heads)
        for parameter, part in zip(self._head_weights + self._head_biases, parts, strict=True):
            parameter.grad = part


def _through_layer(gradient: Tensor, weight: Tensor, inputs: Tensor) -> Tensor:
    """Carries a gradient back through a product, and through the ReLU that made its `inputs`."""
    gradient = products.input_gradient(gradient, weight).float()
    return _relu_backward(gradient, inputs, 0, grad_input=gradient)


def _joined(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
