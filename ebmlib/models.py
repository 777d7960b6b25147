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

from ._base.class_layers import ClassLinear, ClassTable, normal_row
from ._base.former_names import former_names
from ._base.kernels import Linear
from ._base.randomness import torch_stream
from ._base.tensors import Labels, distinct, to_device

__all__ = ["Classifier", "EnergyModel", "LateGate", "softmax_gate", "unit_gate"]
__getattr__ = former_names("models")

Gate = Callable[[Tensor], Tensor]


def unit_gate(embedding: Tensor) -> Tensor:
    """Tables 7a and 8a: x * Norm2(y) + x is x times this gain, which is never negative."""
    return 1 + embedding * embedding.square().sum(dim=-1, keepdim=True).rsqrt()


def softmax_gate(embedding: Tensor) -> Tensor:
    """Eq. 6, times the width as in Table 9, so that the mean gain is 1."""
    return embedding.softmax(dim=-1) * embedding.shape[-1]


def _uniform(width: int, generator: torch.Generator) -> Tensor:
    return torch.rand(width, generator=generator, dtype=torch.float32)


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
                if isinstance(module, ClassTable | ClassLinear):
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
        present, columns = distinct(labels)
        return self._score_all(features, present).gather(1, to_device(columns, features.device))


class Classifier(EnergyModel):
    """An ordinary classifier. Its energy is the negated logit."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.head = ClassLinear(width, seed)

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
        draw = partial(_uniform if fixed else normal_row, width)
        self.embedding = ClassTable(draw, seed, learned=not fixed)
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def _score_all(self, features: Tensor, labels: Labels) -> Tensor:
        weights = self.gate(self.embedding(labels)) * self.readout.weight
        return torch.addmm(self.readout.bias, features, weights.T)
