"""Energy functions E(x, y): a trunk that reads the input, and a way to bring in the label.

Every model starts with no classes and grows. A class's initial weights depend on the seed and
its number alone, never on when it arrives.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from ._core import Labels, to_device, torch_stream
from ._kernels import Linear, uniform_by_fan_in

__all__ = ["Classifier", "EnergyModel", "LateGate", "softmax_gate", "unit_gate"]

Gate = Callable[[Tensor], Tensor]
Draw = Callable[[torch.Generator], Tensor]


def unit_gate(embedding: Tensor) -> Tensor:
    """Tables 7a and 8a: x * Norm2(y) + x is x times this gain, which is never negative."""
    return 1 + embedding * embedding.square().sum(dim=-1, keepdim=True).rsqrt()


def softmax_gate(embedding: Tensor) -> Tensor:
    """Eq. 6, times the width as in Table 9, so that the mean gain is 1."""
    return embedding.softmax(dim=-1) * embedding.shape[-1]


def _distinct(labels: Labels) -> tuple[Labels, Labels]:
    """`np.unique` with the inverse, without its sort."""
    present = np.bincount(labels.ravel()) > 0
    return present.nonzero()[0], (present.cumsum() - 1)[labels]


def _extended(rows: Tensor, classes: int, seed: int, name: str, draw: Draw) -> Tensor:
    new = [draw(torch_stream(seed, name, label)) for label in range(len(rows), classes)]
    grown = torch.cat([rows.detach(), torch.stack(new).to(rows)])
    return nn.Parameter(grown, rows.requires_grad) if isinstance(rows, nn.Parameter) else grown


class _ClassTable(nn.Module):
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

    def forward(self, labels: Labels) -> Tensor:
        rows = self.rows.index_select(0, to_device(labels.ravel(), self.rows.device))
        return rows if labels.ndim == 1 else rows.unflatten(0, labels.shape)


class _ClassLinear(Linear):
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
        return uniform_by_fan_in(torch.empty(shape), self.in_features, generator)


def _normal(width: int, generator: torch.Generator) -> Tensor:
    return torch.randn(width, generator=generator)


def _uniform(width: int, generator: torch.Generator) -> Tensor:
    return torch.rand(width, generator=generator)


class EnergyModel(nn.Module):
    """Scores (input, label) pairs. Lower energy means a better match."""

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk
        self.classes = 0

    def grow(self, classes: int) -> None:
        """Make room for labels 0 to `classes` - 1. Old labels keep their energies."""
        if classes > self.classes:
            for module in self.children():
                if isinstance(module, _ClassTable | _ClassLinear):
                    module.grow(classes)
            self.classes = classes

    def energy(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """Energies `[batch, candidates]`, for labels `[batch, candidates]` or `[candidates]`."""
        return self.score(self.trunk(x), labels)

    def forward(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """The same as `energy`."""
        return self.energy(x, labels)

    def score(self, features: Tensor, labels: ArrayLike) -> Tensor:
        """The part of `energy` that comes after the trunk."""
        labels = np.asarray(labels, dtype=np.int64)
        score = self._score_all if labels.ndim == 1 else self._score_pairs
        return score(features, labels)

    # A model defines either of these two; each follows from the other.
    def _score_all(self, features: Tensor, labels: Labels) -> Tensor:
        columns = [np.full((len(features), 1), label) for label in labels]
        return torch.cat([self._score_pairs(features, column) for column in columns], dim=1)

    def _score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        present, columns = _distinct(labels)
        return self._score_all(features, present).gather(1, to_device(columns, features.device))


class Classifier(EnergyModel):
    """An ordinary classifier. Its energy is the negated logit."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.head = _ClassLinear(width, seed)

    def _score_all(self, features: Tensor, labels: Labels) -> Tensor:
        return -self.head(features).index_select(1, to_device(labels, features.device))


class LateGate(EnergyModel):
    """The label scales the trunk's features, and one linear unit reads the result.

    Since w . (f * g) = f . (g * w), each class is one weight vector, and no (input, label)
    pair is ever built.
    """

    def __init__(
        self, trunk: nn.Module, width: int, seed: int, gate: Gate = unit_gate, fixed: bool = False
    ) -> None:
        super().__init__(trunk)
        self.gate = gate
        draw = partial(_uniform if fixed else _normal, width)
        self.embedding = _ClassTable(draw, seed, learned=not fixed)
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def _score_all(self, features: Tensor, labels: Labels) -> Tensor:
        weights = self.gate(self.embedding(labels)) * self.readout.weight
        return torch.addmm(self.readout.bias, features, weights.T)


class _TwiceGated(EnergyModel):
    """The authors' network for agnostic MNIST: one gate before and after a second layer."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = _ClassTable(partial(_normal, width), seed)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def _score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        present, columns = _distinct(labels)
        gains = unit_gate(self.embedding(present))
        gains = functional.embedding(to_device(columns, features.device), gains)
        hidden = self.hidden((features[:, None] * gains).flatten(0, 1)).relu()
        return self.readout(hidden * gains.flatten(0, 1)).view(labels.shape)


class _EarlyGate(EnergyModel):
    """Tables 9a to 9c: the label scales image channels, and `rest` runs once per pair."""

    def __init__(self, trunk: nn.Module, channels: int, rest: nn.Module, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = _ClassTable(partial(_normal, channels), seed)
        self.rest = rest

    def _score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        gains = softmax_gate(self.embedding(labels))
        pairs = features.permute(0, 2, 3, 1)[:, None] * gains[:, :, None, None]  # channels last
        return self.rest(pairs.flatten(0, 1).permute(0, 3, 1, 2)).view(labels.shape)


def _open_units(width: int, generator: torch.Generator) -> Tensor:
    """For each of two layers, the 15% of units that a label leaves open."""
    orders = torch.stack([torch.randperm(width, generator=generator) for _ in range(2)])
    return orders[:, : max(1, round(0.15 * width))].sort().values


class _Masked(EnergyModel):
    """Table 10a: each label keeps a fixed subset of two layers. Only those are multiplied."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.open_units = _ClassTable(partial(_open_units, width), seed, learned=False)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def _score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        present, groups = _distinct(labels.ravel())
        # Lay the pairs out as [label, slot], padded, so that one batched product serves all.
        counts = np.bincount(groups)
        slots = np.empty_like(groups)
        slots[np.argsort(groups, kind="stable")] = np.concatenate([np.arange(n) for n in counts])
        samples = np.zeros((len(present), counts.max()), dtype=np.int64)
        samples[groups, slots] = np.arange(labels.size) // labels.shape[1]

        first, second = self.open_units(present).unbind(1)
        inputs = _pick(features, to_device(samples, features.device), first)
        weights = _pick(self.hidden.weight, second, first)
        # Weights on the left, so that their gradient needs no transposing.
        hidden = torch.baddbmm(self.hidden.bias[second][:, :, None], weights, inputs.mT).relu()
        energies = self.readout.weight[0][second][:, None] @ hidden + self.readout.bias
        places = to_device(groups * counts.max() + slots, features.device)
        return energies.flatten().index_select(0, places).view(labels.shape)


def _pick(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """For each k, the submatrix of `rows[k]` and `columns[k]`."""
    index_type = torch.int32 if matrix.numel() < 2**31 else torch.int64  # half the memory traffic
    starts = (rows * matrix.shape[1]).to(index_type)
    places = starts[:, :, None] + columns.to(index_type)[:, None, :]
    return matrix.flatten().index_select(0, places.flatten()).view(places.shape)
