"""The fastest ways that PyTorch has to do a few common things. None knows what it is used for.

The papers' networks are so small that Python's share of a step matters, so some of these skip a
public wrapper's checks. The tests compare each with its public form.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.nn import functional

from ebmlib._util.machine import instructions, processor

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


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`functional.linear`, through oneDNN on the processors where that is faster."""
    if x.ndim == 2 and _suits_onednn(x, weight):
        return _OneDnnLinear.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def gradients_of(loss: Tensor, parameters: Iterable[Tensor]) -> list[Tensor]:
    """`torch.autograd.grad` of one number. A parameter that it does not depend on gets zeros."""
    inputs = tuple(parameters)
    found = _engine_run_backward(
        (loss,),
        grad_tensors=(torch.ones_like(loss),),
        keep_graph=False,
        create_graph=False,
        inputs=inputs,
        allow_unreachable=True,
        accumulate_grad=False,
    )
    return [
        torch.zeros_like(parameter) if gradient is None else gradient
        for parameter, gradient in zip(inputs, found, strict=True)
    ]


def adam_step(
    parameters: list[Tensor],
    gradients: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    lr: float,
) -> None:
    """The update of `torch.optim.Adam(fused=True)`, with its default betas and epsilon."""
    torch._foreach_add_(steps, [torch.ones_like(steps[0])] * len(steps))
    torch._fused_adam_(
        parameters,
        [gradient.contiguous() for gradient in gradients],  # the kernel ignores strides
        means,
        squares,
        [],
        steps,
        lr=lr,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        weight_decay=0.0,
        amsgrad=False,
        maximize=False,
    )
