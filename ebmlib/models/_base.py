"""What every model is: an energy of an input and a label."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ebmlib._util.errors import InputError
from ebmlib._util.tensors import Labels, distinct, on_host, to_device
from ebmlib.models._class_layers import (
    ClassLinear,
    ClassTable,
    check_labels,
    every_label,
    of_labels,
    resize_class_layers,
)


class EnergyModel(nn.Module):
    """Scores (input, label) pairs. Lower energy means a better match.

    The `trunk` turns inputs into features, once for all labels. A subclass brings in the label, by
    defining `score_all` or `score_pairs`. Each follows from the other.
    """

    _few_classes: float = 0  # up to this many, scoring them all is faster than picking some

    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk
        self.classes = 0

    def energy(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """Energies `[batch, candidates]`, for labels `[batch, candidates]` or `[candidates]`."""
        return self.score(self.trunk(x), labels)

    def forward(self, x: Tensor, labels: ArrayLike) -> Tensor:
        """The same as `energy`."""
        return self.energy(x, labels)

    def score(self, features: Tensor, labels: ArrayLike) -> Tensor:
        """The part of `energy` that comes after the trunk."""
        labels = on_host(labels)
        if labels.ndim == 1:
            return self.score_all(features, labels)
        if labels.ndim == 2 and len(labels) == len(features):
            return self.score_pairs(features, labels)
        raise InputError(
            f"labels of shape {labels.shape} do not fit {len(features)} samples. "
            "Give [candidates] or [batch, candidates]."
        )

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies `[batch, candidates]` of the same labels for every sample: a NumPy vector."""
        if type(self).score_pairs is EnergyModel.score_pairs:
            raise InputError(f"{type(self).__name__} must define score_all or score_pairs.")
        columns = [np.full((len(features), 1), label) for label in labels]
        return torch.cat([self.score_pairs(features, column) for column in columns], dim=1)

    def score_pairs(self, features: Tensor, labels: Labels) -> Tensor:
        """The same where each sample has labels of its own, `[batch, candidates]`."""
        if 0 < self.classes <= self._few_classes:
            check_labels(labels, self.classes)
            scored, columns = every_label(self.classes), labels
        else:
            if labels.min() < 0:
                check_labels(labels, self.classes)
            scored, columns = distinct(labels)
        energies = self.score_all(features, scored)  # [batch, scored]
        # Only the energies that are picked here get a gradient.
        return energies.gather(1, to_device(columns, features.device))

    def grow(self, classes: int) -> None:
        """Make room for labels 0 to `classes` - 1. Old labels keep their energies.

        A `torch.optim` optimiser that was made earlier trains the new rows from its next step.
        """
        classes = int(classes)
        if classes > self.classes:
            resize_class_layers(self, classes)
            self.classes = classes

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """A fresh model takes the classes of the state that it loads."""
        for name, module in self.named_modules():
            if isinstance(module, ClassTable | ClassLinear):
                rows = "rows" if isinstance(module, ClassTable) else "bias"
                self.grow(len(state.get(f"{prefix}{name}.{rows}", ())))
        super()._load_from_state_dict(state, prefix, *rest)


class Classifier(EnergyModel):
    """An ordinary classifier's network. Its energy is the negated logit."""

    _few_classes = math.inf

    def __init__(self, trunk: nn.Module, width: int, seed: int) -> None:
        super().__init__(trunk)
        self.head = ClassLinear(width, seed)

    def score_all(self, features: Tensor, labels: Labels) -> Tensor:
        """Energies `[batch, candidates]` for labels `[candidates]`."""
        logits = self.head(features)  # [batch, classes]
        return -of_labels(logits, 1, labels)
