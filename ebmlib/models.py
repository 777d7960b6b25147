"""Energy functions E(x, y): a trunk that reads the input, and a way to bring in the label.

Every model starts with no classes and grows. A class's initial weights depend on the seed and
its number alone, never on when it arrives.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ._base.class_layers import ClassLinear, ClassTable, check_labels, normal_row
from ._base.errors import InputError
from ._base.former_names import former_names
from ._base.kernels import Linear
from ._base.parts import NETWORKS, Part
from ._base.randomness import torch_stream
from ._base.tensors import Labels, Shape, distinct, on_host, to_device

__all__ = [
    "ClassEmbedding",
    "Classifier",
    "EnergyModel",
    "LateGate",
    "dense_trunk",
    "register_network",
    "softmax_gate",
    "unit_gate",
]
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


def dense_trunk(shape: Shape, width: int, seed: int, depth: int = 1) -> nn.Sequential:
    """Flattens a sample of this shape, and passes it through `depth` layers of `width` ReLUs."""
    generator = torch_stream(seed, "trunk")
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs in [math.prod(shape), *[width] * (depth - 1)]:
        layers += [Linear(inputs, width, generator), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class ClassEmbedding(ClassTable):
    """Like `nn.Embedding`, with a standard normal row per class. It grows with its model."""

    def __init__(self, width: int, seed: int) -> None:
        super().__init__(partial(normal_row, width), seed)


class EnergyModel(nn.Module):
    """Scores (input, label) pairs. Lower energy means a better match.

    A subclass defines `score_all` or `score_pairs`. Each follows from the other.
    """

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk
        self.classes = 0

    def grow(self, classes: int) -> None:
        """Make room for labels 0 to `classes` - 1. Old labels keep their energies.

        A `torch.optim` optimiser that was made earlier trains the new rows from its next step.
        """
        if (classes := int(classes)) > self.classes:
            for module in self.modules():
                if isinstance(module, ClassTable | ClassLinear):
                    module.grow(classes)
            self.classes = classes

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """A fresh model takes the classes of the state that it loads."""
        for name, module in self.named_modules():
            if isinstance(module, ClassTable | ClassLinear):
                rows = "rows" if isinstance(module, ClassTable) else "bias"
                self.grow(len(state.get(f"{prefix}{name}.{rows}", ())))
        super()._load_from_state_dict(state, prefix, *rest)

    def energy(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """Energies `[batch, candidates]`, for labels `[batch, candidates]` or `[candidates]`."""
        return self.score(self.trunk(x), labels)

    def forward(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """The same as `energy`."""
        return self.energy(x, labels)

    def score(self, features: Tensor, labels: ArrayLike) -> Tensor:
        """The part of `energy` that comes after the trunk."""
        labels = on_host(labels)
        if labels.ndim != 1 and (labels.ndim != 2 or len(labels) != len(features)):
            raise InputError(
                f"labels of shape {labels.shape} do not fit {len(features)} samples. "
                "Give [candidates] or [batch, candidates]."
            )
        score = self._score_all if labels.ndim == 1 else self._score_pairs
        return score(features, labels)

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies `[batch, candidates]` for labels `[candidates]`, given as a NumPy array."""
        if (
            type(self).score_pairs is EnergyModel.score_pairs
            and type(self)._score_pairs is EnergyModel._score_pairs
        ):
            raise InputError(f"{type(self).__name__} must define score_all or score_pairs.")
        columns = [np.full((len(features), 1), label) for label in labels]
        return torch.cat([self._score_pairs(features, column) for column in columns], dim=1)

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        """The same for labels `[batch, candidates]`."""
        if labels.min() < 0:
            check_labels(labels, self.classes)
        present, columns = distinct(labels)
        return self._score_all(features, present).gather(1, to_device(columns, features.device))

    # Subclasses that were written for version 0.1.0 override these two.
    def _score_all(self, features: Tensor, labels: Labels) -> Tensor:
        return self.score_all(features, labels)

    def _score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        return self.score_pairs(features, labels)


class Classifier(EnergyModel):
    """An ordinary classifier. Its energy is the negated logit."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.head = ClassLinear(width, seed)

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        check_labels(labels, self.classes)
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

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        weights = self.gate(self.embedding(labels)) * self.readout.weight
        return torch.addmm(self.readout.bias, features, weights.T)


def register_network(
    name: str,
    build: Callable[..., EnergyModel],
    settings: Mapping[str, Any] = {},
    revision: int = 1,
) -> None:
    """Make a network available as `RunSpec(network=name)`, on every benchmark.

    Args:
        build: `build(shape, width, seed, **settings)` returns an `EnergyModel` for samples of that
            shape. PyTorch's own layers draw their weights and dropout from the run's seed.
        settings: Its keywords, with their defaults. They become `RunSpec` fields.
        revision: Raise it to mark the network's stored runs as stale.
    """
    import_module("._learning.networks", __package__)  # ours come first, and keep their names
    NETWORKS.add(Part(name, build, settings, revision))
