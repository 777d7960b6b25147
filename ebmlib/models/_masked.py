"""The paper's EBM for CIFAR-100, in which a label switches most units off."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Labels, distinct, to_device
from ebmlib.models._base import EnergyModel
from ebmlib.models._class_layers import ClassTable
from ebmlib.models._layers import Linear

_OPEN_SHARE = 0.15


def _open_units(width: int, generator: torch.Generator) -> Tensor:
    """`[2, open]`: for each of two layers, the units that a label leaves on."""
    orders = torch.stack([torch.randperm(width, generator=generator) for _ in range(2)])
    return orders[:, : max(1, round(_OPEN_SHARE * width))].sort().values


class Masked(EnergyModel):
    """Table 10a: each label keeps a fixed 15% of two layers. Only those units are multiplied."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.open_units = ClassTable(partial(_open_units, width), seed, learned=False)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies for labels `[batch, candidates]`, in that shape."""
        # Lay the pairs out as [label, slot], padded, so that one batched product serves all.
        present, groups = distinct(labels.ravel())
        counts = np.bincount(groups)
        slots = np.empty_like(groups)
        slots[np.argsort(groups, kind="stable")] = np.concatenate([np.arange(n) for n in counts])
        samples = np.zeros((len(present), counts.max()), dtype=np.int64)
        samples[groups, slots] = np.arange(labels.size) // labels.shape[1]

        first, second = self.open_units(present).unbind(1)  # each [label, open]
        rows = to_device(samples, features.device)
        inputs = _submatrices(features, rows, first)  # [label, slot, open]
        weights = _submatrices(self.hidden.weight, second, first)  # [label, open, open]
        bias, readout = (
            vector.view(-1).index_select(0, second.flatten()).view(second.shape)
            for vector in (self.hidden.bias, self.readout.weight)
        )
        # Weights on the left, so that their gradient needs no transposing.
        hidden = torch.baddbmm(bias[:, :, None], weights, inputs.mT).relu()  # [label, open, slot]
        energies = readout[:, None] @ hidden + self.readout.bias  # [label, 1, slot]
        places = to_device(groups * counts.max() + slots, features.device)
        return energies.flatten().index_select(0, places).view(labels.shape)


def _submatrices(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """For each k, the submatrix of `rows[k]` and `columns[k]`."""
    index_type = torch.int32 if matrix.numel() < 2**31 else torch.int64  # half the memory traffic
    starts = (rows * matrix.shape[1]).to(index_type)
    places = starts[:, :, None] + columns.to(index_type)[:, None, :]
    return matrix.flatten().index_select(0, places.flatten()).view(places.shape)
