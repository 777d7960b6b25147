"""The networks in which layers follow the gate, and so run once for each (input, label) pair."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._base.class_layers import ClassTable, normal_row
from .._base.kernels import Linear
from .._base.randomness import torch_stream
from .._base.tensors import Labels, distinct, to_device
from ..models import EnergyModel, softmax_gate, unit_gate


class TwiceGated(EnergyModel):
    """The authors' network for agnostic MNIST: one gate before and after a second layer."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = ClassTable(partial(normal_row, width), seed)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        present, columns = distinct(labels)
        gains = unit_gate(self.embedding(present))
        gains = functional.embedding(to_device(columns, features.device), gains)
        hidden = self.hidden((features[:, None] * gains).flatten(0, 1)).relu()
        return self.readout(hidden * gains.flatten(0, 1)).view(labels.shape)


class EarlyGate(EnergyModel):
    """Tables 9a to 9c: the label scales image channels, and `rest` runs once per pair."""

    def __init__(self, trunk: nn.Module, channels: int, rest: nn.Module, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = ClassTable(partial(normal_row, channels), seed)
        self.rest = rest

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        gains = softmax_gate(self.embedding(labels))
        pairs = features.permute(0, 2, 3, 1)[:, None] * gains[:, :, None, None]  # channels last
        return self.rest(pairs.flatten(0, 1).permute(0, 3, 1, 2)).view(labels.shape)


def _open_units(width: int, generator: torch.Generator) -> Tensor:
    """For each of two layers, the 15% of units that a label leaves open."""
    orders = torch.stack([torch.randperm(width, generator=generator) for _ in range(2)])
    return orders[:, : max(1, round(0.15 * width))].sort().values


class Masked(EnergyModel):
    """Table 10a: each label keeps a fixed subset of two layers. Only those are multiplied."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.open_units = ClassTable(partial(_open_units, width), seed, learned=False)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        present, groups = distinct(labels.ravel())
        # Lay the pairs out as [label, slot], padded, so that one batched product serves all.
        counts = np.bincount(groups)
        slots = np.empty_like(groups)
        slots[np.argsort(groups, kind="stable")] = np.concatenate([np.arange(n) for n in counts])
        samples = np.zeros((len(present), counts.max()), dtype=np.int64)
        samples[groups, slots] = np.arange(labels.size) // labels.shape[1]

        first, second = self.open_units(present).unbind(1)
        inputs = _pick(features, to_device(samples, features.device), first)
        weights = _pick(self.hidden.weight, second, first)
        bias, readout = (
            vector.view(-1).index_select(0, second.flatten()).view(second.shape)
            for vector in (self.hidden.bias, self.readout.weight)
        )
        # Weights on the left, so that their gradient needs no transposing.
        hidden = torch.baddbmm(bias[:, :, None], weights, inputs.mT).relu()
        energies = readout[:, None] @ hidden + self.readout.bias
        places = to_device(groups * counts.max() + slots, features.device)
        return energies.flatten().index_select(0, places).view(labels.shape)


def _pick(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """For each k, the submatrix of `rows[k]` and `columns[k]`."""
    index_type = torch.int32 if matrix.numel() < 2**31 else torch.int64  # half the memory traffic
    starts = (rows * matrix.shape[1]).to(index_type)
    places = starts[:, :, None] + columns.to(index_type)[:, None, :]
    return matrix.flatten().index_select(0, places.flatten()).view(places.shape)
