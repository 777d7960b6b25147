"""Layers with a row for each class, which grow when classes arrive."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ebmlib._util.errors import InputError, count
from ebmlib._util.machine import check_memory
from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Labels, on_host, to_device
from ebmlib.models._growth import replace_parameter
from ebmlib.models._layers import Linear, uniform_by_fan_in

Draw = Callable[[torch.Generator], Tensor]


class UnknownLabelError(InputError, IndexError):
    """A label for which the model has no row."""


def _resized(rows: Tensor, classes: int, seed: int, name: str, draw: Draw) -> Tensor:
    """A row for each class: the old ones, then new ones that follow from the seed and label."""
    check_memory(
        16 * classes * math.prod(rows.shape[1:]), f"{classes:,} classes", "Use a smaller width."
    )
    new = [draw(torch_stream(seed, name, label)) for label in range(len(rows), classes)]
    resized = rows.detach()[:classes]
    if new:
        resized = torch.cat([resized, torch.stack(new).to(rows)])
    if isinstance(rows, nn.Parameter):
        resized = nn.Parameter(resized, rows.requires_grad)
        replace_parameter(rows, resized)
    return resized


def check_labels(labels: Labels, classes: int) -> None:
    """Refuse a label that is negative, or beyond the model's classes."""
    # As unsigned numbers, negative labels are huge. So one pass finds both kinds.
    if labels.size and labels.view(np.uint64).max() >= classes:
        wrong = labels.min() if labels.min() < 0 else labels.max()
        raise UnknownLabelError(
            f"the model has {count(classes, 'class label')}, from 0, and {wrong} is not one of "
            "them. Call model.grow(classes) first."
        )


@lru_cache(maxsize=64)
def every_label(classes: int) -> Labels:
    """Always the same array, so that `of_labels` knows it without looking at its values."""
    return np.arange(classes)


def of_labels(tensor: Tensor, axis: int, labels: Labels) -> Tensor:
    """The entries of these labels, along an axis that has one for each class."""
    if labels is every_label(tensor.shape[axis]):
        return tensor
    check_labels(labels, tensor.shape[axis])
    entries = tensor.index_select(axis, to_device(labels.ravel(), tensor.device))
    return entries if labels.ndim == 1 else entries.unflatten(axis, labels.shape)


class ClassTable(nn.Module):
    """One row per class."""

    rows: Tensor

    def __init__(self, draw: Draw, seed: int, learned: bool = True) -> None:
        super().__init__()
        self.draw, self.seed = draw, seed
        empty = draw(torch.Generator())[None][:0]
        if learned:
            self.rows = nn.Parameter(empty)
        else:
            self.register_buffer("rows", empty)

    def resize(self, classes: int) -> None:
        self.rows = _resized(self.rows, classes, self.seed, "class rows", self.draw)

    def forward(self, labels: Any) -> Tensor:
        """The rows of these labels, `[*labels.shape, *row_shape]`."""
        return of_labels(self.rows, 0, on_host(labels))


class ClassLinear(Linear):
    """A linear layer with one output per class."""

    def __init__(self, inputs: int, seed: int) -> None:
        super().__init__(inputs, 0, torch.Generator())
        self.seed = seed

    def resize(self, classes: int) -> None:
        for name, shape in (("weight", (self.in_features,)), ("bias", ())):
            draw = partial(self._draw, shape)
            setattr(self, name, _resized(getattr(self, name), classes, self.seed, name, draw))
        self.out_features = classes

    def _draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return uniform_by_fan_in(
            torch.empty(shape, dtype=torch.float32), self.in_features, generator
        )


def normal_row(width: int, generator: torch.Generator) -> Tensor:
    return torch.randn(width, generator=generator, dtype=torch.float32)


class ClassEmbedding(ClassTable):
    """Like `nn.Embedding`, with a standard normal row per class. It grows with its model."""

    def __init__(self, width: int, seed: int) -> None:
        super().__init__(partial(normal_row, width), seed)


def resize_class_layers(model: nn.Module, classes: int) -> None:
    """Give each of the model's per-class layers this many rows."""
    for module in model.modules():
        if isinstance(module, ClassTable | ClassLinear):
            module.resize(classes)


def shared_parameters(model: nn.Module) -> list[str]:
    """The names of the trainable tensors that belong to no one class."""
    layers = [module for module in model.modules() if isinstance(module, ClassTable | ClassLinear)]
    per_class = {tensor for layer in layers for tensor in layer.parameters()}
    return [
        name
        for name, tensor in model.named_parameters()
        if tensor.requires_grad and tensor.numel() and tensor not in per_class
    ]
