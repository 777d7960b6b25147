"""How much each weight matters: per-sample gradients, mostly without a pass per sample."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ebmlib._util.errors import InputError
from ebmlib._util.kernels import product
from ebmlib._util.tensors import Batch, Labels, evaluating, to_device
from ebmlib.models._layers import Linear

Power = Literal[1, 2]
_PLAIN = (nn.Linear.forward, Linear.forward, nn.Conv2d.forward)


def _magnitude(tensor: Tensor, power: Power) -> Tensor:
    return tensor.abs() if power == 1 else tensor.square()


def _linear(x: Tensor, upstream: Tensor, power: Power) -> tuple[Tensor, Tensor]:
    """One sample's gradient is an outer product, so its magnitude is one too."""
    upstream = _magnitude(upstream, power)
    return product(upstream.T, _magnitude(x, power).T), upstream.sum(0)


def _convolution(layer: Any, x: Tensor, upstream: Tensor, power: Power) -> tuple[Tensor, Tensor]:
    """A convolution is a linear layer over patches, whose gradients add up within a sample."""
    weight = torch.zeros_like(layer.weight)
    for images, gradients in zip(x.split(8), upstream.split(8), strict=True):  # stay in cache
        patches = functional.unfold(
            images, layer.kernel_size, layer.dilation, layer.padding, layer.stride
        )
        weight += _magnitude(gradients.flatten(2) @ patches.mT, power).sum(0).view_as(weight)
    return weight, _magnitude(upstream.sum((2, 3)), power).sum(0)


def _has_shortcut(layer: nn.Module, x: Tensor, samples: int) -> bool:
    """Whether `_linear` or `_convolution` gives this layer's per-sample gradients."""
    if len(x) != samples or not all(tensor.requires_grad for tensor in layer.parameters()):
        return False
    if not isinstance(layer.weight, nn.Parameter) or type(layer).forward not in _PLAIN:
        return False
    if isinstance(layer, nn.Conv2d):
        plain_padding = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        return layer.groups == 1 and plain_padding
    return x.ndim == 2


@contextmanager
def _differentiable(model: nn.Module) -> Iterator[None]:
    """cuDNN differentiates a recurrent layer only in training mode, so drop its dropout instead."""
    layers = {layer: layer.dropout for layer in model.modules() if isinstance(layer, nn.RNNBase)}
    for layer in layers:
        layer.training, layer.dropout = True, 0.0
    try:
        yield
    finally:
        for layer, dropout in layers.items():
            layer.training, layer.dropout = False, dropout


def _uses(values: Tensor) -> Counter[Tensor]:
    """How often each parameter enters the graph. A tied one may do so outside its layer."""
    uses, visited, nodes = Counter[Tensor](), set(), [values.grad_fn]
    while nodes:
        node: Any = nodes.pop()
        if hasattr(node, "variable"):
            uses[node.variable] += 1
        elif node is not None and node not in visited:
            visited.add(node)
            nodes += [below for below, _ in node.next_functions]
    return uses


def mean_gradient_magnitudes(
    model: nn.Module,
    per_sample: Callable[[Tensor, Labels], Tensor],
    batches: Iterable[Batch],
    seen: Labels,
    power: Power,
) -> list[Tensor]:
    """The mean over samples of `|gradient of per_sample| ** power`, for each parameter.

    Samples of labels that are not `seen` are left out: a short task may not have reached them.
    """
    totals = [torch.zeros_like(tensor) for tensor in model.parameters() if tensor.requires_grad]
    samples = batch_count = 0
    for x, y in batches:
        batch_count += 1
        is_seen = np.isin(y, seen)
        if not is_seen.all():
            x, y = x.index_select(0, to_device(is_seen.nonzero()[0], x.device)), y[is_seen]
        if not len(y):
            continue
        sums = gradient_magnitudes(model, partial(per_sample, x, y), power)
        for total, part in zip(totals, sums, strict=True):
            total += part
        samples += len(y)
    if not batch_count:
        raise InputError("this regulariser needs the task's samples. Pass its batches to end_task.")
    return [total.div_(max(samples, 1)) for total in totals]


def _traced(
    model: nn.Module, per_sample: Callable[[], Tensor]
) -> tuple[Tensor, dict[nn.Module, list[tuple[Tensor, Tensor]]]]:
    """The values, and the input and output of each call of a linear or convolutional layer."""
    calls: dict[nn.Module, list[tuple[Tensor, Tensor]]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if not inputs:  # called by keyword
            return output
        calls.setdefault(layer, []).append((inputs[0].detach(), output))
        return output.clone()  # an in-place ReLU must not overwrite what we differentiate

    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    hooks = [layer.register_forward_hook(note, prepend=True) for layer in layers]
    try:
        with evaluating(model), _differentiable(model), torch.enable_grad():
            return per_sample(), calls
    finally:
        for hook in hooks:
            hook.remove()


def gradient_magnitudes(
    model: nn.Module, per_sample: Callable[[], Tensor], power: Power
) -> list[Tensor]:
    """Sum |d value / d parameter| ** power over the values that `per_sample` computes.

    Linear and convolutional layers that see each sample once take one backward pass together.
    Any other parameter takes one pass per sample.
    """
    values, calls = _traced(model, per_sample)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    uses = _uses(values)
    quick = {
        layer: seen[0]
        for layer, seen in calls.items()
        if len(seen) == 1
        and _has_shortcut(layer, seen[0][0], len(values))
        and all(uses[tensor] == 1 for tensor in layer.parameters())
    }
    sums: dict[Tensor, Tensor] = {}
    with torch.enable_grad():
        outputs = [output for _, output in quick.values()]
        upstreams = _gradients(values.sum(), outputs)
        for (layer, (x, _)), upstream in zip(quick.items(), upstreams, strict=True):
            if isinstance(layer, nn.Conv2d):
                found = _convolution(layer, x, upstream, power)
            else:
                found = _linear(x, upstream, power)
            sums.update(zip(layer.parameters(), found, strict=False))  # there may be no bias

        rest = [parameter for parameter in parameters if parameter not in sums]
        sums.update({parameter: torch.zeros_like(parameter) for parameter in rest})
        for value in values if rest else ():
            for parameter, gradient in zip(rest, _gradients(value, rest), strict=True):
                sums[parameter] += _magnitude(gradient, power)
    return [sums[parameter] for parameter in parameters]


def _gradients(value: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if not inputs:
        return ()
    return torch.autograd.grad(value, inputs, retain_graph=True, materialize_grads=True)
