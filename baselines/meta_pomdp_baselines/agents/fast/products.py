"""Matrix products, each by the fastest kernel that torch ships for its size and type.

`torch.mm` uses oneDNN for bfloat16 but MKL for float32, and MKL leaves AVX-512 unused on AMD
processors. The operator that `torch.compile` emits for linear layers reaches oneDNN for both.
"""

import torch
from torch import Tensor

_ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
HAS_BFLOAT16: bool = _ONEDNN_IS_FASTER and torch.cpu._is_avx512_bf16_supported()

# With fewer multiplications than this, the fixed cost of a call to oneDNN outweighs its speed.
_MIN_ONEDNN_WORK = 300_000


def affine(inputs: Tensor, weight: Tensor, bias: Tensor, *, relu: bool) -> Tensor:
    """Returns `inputs @ weight.T + bias`, through a ReLU if asked."""
    if _suits_onednn(inputs, weight):
        return _onednn_linear(inputs, weight, bias, "relu" if relu else "none")
    outputs = torch.nn.functional.linear(inputs, weight, bias)
    return outputs.relu_() if relu else outputs


def input_gradient(output_gradient: Tensor, weight: Tensor) -> Tensor:
    """Returns `output_gradient @ weight`."""
    if weight.shape[0] == 1:
        return output_gradient * weight
    if weight.dtype is torch.float32 and _suits_onednn(output_gradient, weight):
        return _onednn_linear(output_gradient, weight.t())
    return torch.mm(output_gradient, weight)


def weight_gradient(output_gradient: Tensor, inputs: Tensor) -> Tensor:
    """Returns `output_gradient.T @ inputs`, contiguous."""
    n_outputs, n_inputs = output_gradient.shape[1], inputs.shape[1]
    work = n_outputs * inputs.numel()
    if not (_ONEDNN_IS_FASTER and inputs.dtype is torch.float32 and work >= _MIN_ONEDNN_WORK):
        return torch.mm(output_gradient.t(), inputs)
    # The operator copies a transposed first argument, so that should be the smaller one.
    if n_outputs <= 2 * n_inputs:
        return _onednn_linear(output_gradient.t(), inputs.t())
    return _onednn_linear(inputs.t(), output_gradient.t()).t().contiguous()


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    has_kernel = _ONEDNN_IS_FASTER if weight.dtype is torch.float32 else HAS_BFLOAT16
    return has_kernel and rows.shape[0] * weight.numel() >= _MIN_ONEDNN_WORK


def _onednn_linear(
    inputs: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none"
) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, activation, [], "")
