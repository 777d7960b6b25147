"""A trained model as one PyTorch module."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ebmlib._config.build import Learner
from ebmlib.trainer import Trainer


class _TrainerEnergies(nn.Module):
    """What `Trainer.energies` gives, from a copy of its model."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.network, self.rows = copy.deepcopy(trainer.model), trainer.model_labels(trainer.seen)
        self.bound = nn.Softplus() if trainer.loss_schedule.is_bounded else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.bound(self.network.energy(x, self.rows))


def _energies_of(learner: Learner) -> nn.Module:
    if isinstance(learner, Trainer):
        return _TrainerEnergies(learner)
    return copy.deepcopy(
        nn.Sequential(OrderedDict(network=learner.features, energy=learner.solved()))
    )


class Scorer(nn.Module):
    """Inputs to a score per class, whose softmax is the probability.

    Attributes:
        classes: The label of each column.
        network: The trained `EnergyModel`, or `gaussian`'s features.
        preprocess: Turns what `predict` takes into this module's input.
    """

    places: Tensor  # for each class, its column among the learner's energies

    def __init__(
        self,
        learner: Learner,
        seen_labels: NDArray,
        classes: NDArray | None = None,
        front: nn.Module | None = None,
        temperature: float = 1,
        preprocess: Callable[[Any], Tensor] = torch.as_tensor,
    ) -> None:
        super().__init__()
        self.front, self.energies = front or nn.Identity(), _energies_of(learner)
        self.classes = np.sort(seen_labels) if classes is None else classes
        self.temperature, self.preprocess = temperature, preprocess
        # A class with no sample yet takes the extra column that `forward` adds.
        places = np.full(len(self.classes), len(seen_labels))
        places[self.classes.searchsorted(seen_labels)] = np.arange(len(seen_labels))
        self.register_buffer("places", torch.from_numpy(places))
        self.cpu().eval().requires_grad_(False)

    @property
    def network(self) -> nn.Module:
        return self.energies.get_submodule("network")

    def forward(self, x: Tensor) -> Tensor:
        x = self.front(x)
        scores = -self.energies(x).to(x.dtype) / self.temperature
        return nn.functional.pad(scores, (0, 1), value=-torch.inf).index_select(1, self.places)
