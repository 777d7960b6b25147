"""The papers' EBMs, in which a label's embedding scales the input's features.

Tables and equations are numbered as in the EBM paper.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Labels, distinct, to_device
from ebmlib.models._base import EnergyModel
from ebmlib.models._class_layers import ClassEmbedding, ClassTable, normal_row
from ebmlib.models._layers import Linear

Gate = Callable[[Tensor], Tensor]  # embeddings to gains, both [..., width]


def unit_gate(embedding: Tensor) -> Tensor:
    """The gate of Tables 7a and 8a: `1 + e / |e|` for an embedding `e`. No gain is negative."""
    return 1 + embedding / torch.linalg.vector_norm(embedding, dim=-1, keepdim=True)


def softmax_gate(embedding: Tensor) -> Tensor:
    """Eq. 6, times the width as in Table 9, so that the mean gain is 1."""
    return embedding.softmax(dim=-1) * embedding.shape[-1]


def _uniform_row(width: int, generator: torch.Generator) -> Tensor:
    return torch.rand(width, generator=generator, dtype=torch.float32)


class LateGate(EnergyModel):
    """The label scales the trunk's features, and one linear unit reads the result.

    The energy is `w . (f * g) + b`, for the input's features `f`, the label's gains `g`, and the
    readout `w` and `b` that all labels share. That equals `f . (g * w) + b`. So each class is one
    weight vector, and no (input, label) pair is ever built.

    Args:
        trunk: From inputs to features.
        width: The number of features.
        seed: Of the first weights.
        gate: From a label's embedding to its gains.
        fixed: Draw the embeddings uniformly from 0 to 1, and never train them.
    """

    _few_classes = 16

    def __init__(
        self, trunk: nn.Module, width: int, seed: int, gate: Gate = unit_gate, fixed: bool = False
    ) -> None:
        super().__init__(trunk)
        self.gate = gate
        draw = partial(_uniform_row if fixed else normal_row, width)
        self.embedding = ClassTable(draw, seed, learned=not fixed)
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies `[batch, candidates]` for labels `[candidates]`."""
        gains = self.gate(self.embedding(labels))  # [candidates, width]
        return functional.linear(features, gains * self.readout.weight, self.readout.bias)


class TwiceGated(EnergyModel):
    """The authors' network for MNIST without boundaries: a gate on each side of a second layer."""

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = ClassEmbedding(width, seed)
        self.hidden = Linear(width, width, torch_stream(seed, "hidden"))
        self.readout = Linear(width, 1, torch_stream(seed, "readout"))

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies for labels `[batch, candidates]`, in that shape."""
        present, columns = distinct(labels)
        gains = unit_gate(self.embedding(present))  # [present, width]
        gains = functional.embedding(to_device(columns, features.device), gains)
        pairs = (features[:, None] * gains).flatten(0, 1)  # [batch * candidates, width]
        hidden = self.hidden(pairs).relu()
        return self.readout(hidden * gains.flatten(0, 1)).view(labels.shape)


class EarlyGate(EnergyModel):
    """Tables 9a to 9c: the label scales image channels, and `rest` runs once per pair.

    Args:
        trunk: The layers before the gate.
        channels: Of the trunk's output.
        rest: The layers after the gate, which end in one energy.
        seed: Of the embeddings.
    """

    def __init__(self, trunk: nn.Module, channels: int, rest: nn.Module, seed: int) -> None:
        super().__init__(trunk)
        self.embedding = ClassEmbedding(channels, seed)
        self.rest = rest

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies for labels `[batch, candidates]`, in that shape."""
        gains = softmax_gate(self.embedding(labels))  # [batch, candidates, channels]
        images = features.permute(0, 2, 3, 1)  # [batch, height, width, channels]
        pairs = (images[:, None] * gains[:, :, None, None]).flatten(0, 1)
        return self.rest(pairs.permute(0, 3, 1, 2)).view(labels.shape)
