"""Layers with a row for each class, which grow when classes arrive."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .errors import InputError, count
from .growth import replace_parameter
from .kernels import Linear, uniform_by_fan_in
from .machine import check_memory
from .randomness import torch_stream
from .tensors import Labels, on_host, to_device

Draw = Callable[[torch.Generator], Tensor]


class UnknownLabelError(InputError, IndexError):
    pass


def _extended(rows: Tensor, classes: int, seed: int, name: str, draw: Draw) -> Tensor:
    check_memory(
        16 * classes * math.prod(rows.shape[1:]), f"{classes:,} classes", "Use a smaller width."
    )
    new = [draw(torch_stream(seed, name, label)) for label in range(len(rows), classes)]
    grown = torch.cat([rows.detach(), torch.stack(new).to(rows)])
    if isinstance(rows, nn.Parameter):
        replace_parameter(rows, grown := nn.Parameter(grown, rows.requires_grad))
    return grown


def check_labels(labels: Labels, classes: int) -> None:
    if labels.size and not 0 <= labels.min() <= labels.max() < classes:
        wrong = labels.min() if labels.min() < 0 else labels.max()
        raise UnknownLabelError(
            f"the model has {count(classes, 'class label')}, from 0, and {wrong} is not one of "
            "them. "
            "Call model.grow(classes) first."
        )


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

    def grow(self, classes: int) -> None:
        self.rows = _extended(self.rows, classes, self.seed, "class rows", self.draw)

    def forward(self, labels: Any) -> Tensor:
        check_labels(labels := on_host(labels), len(self.rows))
        rows = self.rows.index_select(0, to_device(labels.ravel(), self.rows.device))
        return rows if labels.ndim == 1 else rows.unflatten(0, labels.shape)


class ClassLinear(Linear):
    """A linear layer with one output per class."""

    def __init__(self, inputs: int, seed: int) -> None:
        super().__init__(inputs, 0, torch.Generator())
        self.seed = seed

    def grow(self, classes: int) -> None:
        for name, shape in (("weight", (self.in_features,)), ("bias", ())):
            draw = partial(self._draw, shape)
            setattr(self, name, _extended(getattr(self, name), classes, self.seed, name, draw))
        self.out_features = classes

    def _draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return uniform_by_fan_in(
            torch.empty(shape, dtype=torch.float32), self.in_features, generator
        )


def normal_row(width: int, generator: torch.Generator) -> Tensor:
    return torch.randn(width, generator=generator, dtype=torch.float32)
