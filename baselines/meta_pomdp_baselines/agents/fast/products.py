"""Stacks of matrix products, each by the fastest kernel that torch ships for its size and type.

`torch.bmm` uses oneDNN for bfloat16 but MKL for float32, and MKL uses AVX-512 only on Intel's
processors. The operator that `torch.compile` emits for linear layers reaches oneDNN in float32.
"""

import torch
from archspec.cpu import brand_string
from torch import Tensor

_ONEDNN_HAS_AVX512 = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_ONEDNN_IS_FASTER = _ONEDNN_HAS_AVX512 and "Intel" not in (brand_string() or "")
HAS_BFLOAT16: bool = _ONEDNN_HAS_AVX512 and torch.cpu._is_avx512_bf16_supported()

# With fewer multiplications than this, the fixed cost of a call to oneDNN outweighs its speed.
_MIN_ONEDNN_WORK = 1_100_000

_threshold_backward = torch.ops.aten.threshold_backward.grad_input


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """Returns `left @ right`."""
    if not _suits_onednn(left, right):
        return torch.bmm(left, right)
    # The operator copies a transposed first argument, so that should be the smaller one.
    if left.stride(2) != 1 and left.shape[1] > right.shape[2]:
        return _onednn_linear(right.mT, left, None, "none").mT
    return _onednn_linear(left, right.mT, None, "none")


def relu_layer(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Returns `relu(inputs @ weight.mT + bias)`."""
    transposed = weight.mT
    if _suits_onednn(inputs, transposed):
        return _onednn_linear(inputs, weight, bias, "relu")
    if bias is None:
        outputs = torch.bmm(inputs, transposed)
    else:
        outputs = torch.baddbmm(bias, inputs, transposed)
    _comparable(outputs).relu_()
    return outputs


def relu_backward(gradient: Tensor, activations: Tensor) -> Tensor:
    """Zeroes `gradient`, in place, wherever `activations` is zero."""
    bits = _comparable(gradient)
    _threshold_backward(bits, _comparable(activations), 0, grad_input=bits)
    return gradient


def _comparable(tensor: Tensor) -> Tensor:
    """A bfloat16 has the sign of its bits read as an integer, which compares without converting."""
    return tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    if left.dtype is not torch.float32 or not _ONEDNN_IS_FASTER:
        return False
    _, rows, inner = left.shape
    return rows * inner * right.shape[2] >= _MIN_ONEDNN_WORK


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    linear = torch.ops.mkldnn._linear_pointwise.default
    outputs = [
        linear(inputs[i], weight[i], None if bias is None else bias[i, 0], activation, [], "")
        for i in range(inputs.shape[0])
    ]
    return torch.stack(outputs) if len(outputs) > 1 else outputs[0][None]
