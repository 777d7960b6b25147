"""Layers that use the fastest CPU kernels PyTorch ships."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .machine import check_memory, instructions, processor

_SMALLEST_ONEDNN_PRODUCT = 2**21  # multiplications; below this the call costs more than it saves


def _onednn_product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(left, right, bias, "none", [], "")


@cache
def _onednn_is_faster() -> bool:
    """Only where MKL leaves wide vectors unused. A rule, not a timing: a machine rounds alike."""
    if "AMD" not in processor() or instructions() != "AVX512":
        return False
    matrix = torch.arange(6, dtype=torch.float32, device="cpu").view(2, 3)
    try:  # the operator is not public API, so try it before trusting it
        return torch.equal(_onednn_product(matrix.T, matrix.T), matrix.T @ matrix)
    except (AttributeError, RuntimeError):
        return False


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()  # an exported model must run anywhere
        and _onednn_is_faster()
        and left.is_cpu
        and left.dtype == right.dtype == torch.float32
        and left.numel() * right.shape[0] >= _SMALLEST_ONEDNN_PRODUCT
        and not torch.is_autocast_enabled("cpu")
    )


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """`left @ right.T + bias`, outside autograd."""
    multiply = _onednn_product if _suits_onednn(left, right) else functional.linear
    return multiply(left, right, bias)


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        # A second derivative needs products that autograd can see through.
        multiply = functional.linear if torch.is_grad_enabled() else _onednn_product
        to_input = multiply(upstream, weight.T) if ctx.needs_input_grad[0] else None
        return to_input, multiply(upstream.T, x.T), upstream.sum(0)


def uniform_by_fan_in(tensor: Tensor, fan_in: int, generator: torch.Generator) -> Tensor:
    """PyTorch's default initialisation, from our generator instead of the global one."""
    return nn.init.uniform_(tensor, -(fan_in**-0.5), fan_in**-0.5, generator=generator)


class Linear(nn.Linear):
    """`nn.Linear` through oneDNN, on the processors where that is faster."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        # Training keeps a gradient and two moments beside each weight.
        check_memory(
            16 * inputs * outputs, f"a layer of {inputs:,} by {outputs:,}", "Use a smaller width."
        )
        super().__init__(inputs, outputs, dtype=torch.float32)
        for tensor in (self.weight, self.bias):
            uniform_by_fan_in(tensor, inputs, generator)

    def reset_parameters(self) -> None:
        """Leave the global random stream alone."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2 and _suits_onednn(x, self.weight):
            return _OneDnnLinear.apply(x, self.weight, self.bias)
        return functional.linear(x, self.weight, self.bias)


class Conv(nn.Conv2d):
    """A 3 x 3 convolution."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, padding: int, stride: int = 1
    ) -> None:
        super().__init__(inputs, outputs, 3, stride, padding, dtype=torch.float32)
        for tensor in self.parameters():
            uniform_by_fan_in(tensor, 9 * inputs, generator)

    def reset_parameters(self) -> None:
        """Leave the global random stream alone."""
