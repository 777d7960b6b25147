"""A trained model as one PyTorch module."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._base.tensors import Shape
from .._learning.protocol import Learner
from .scaling import STEPS, Scaling


class Scaled(nn.Module):
    """`Scaling.apply`, for samples as the first call gave them."""

    low: Tensor
    span: Tensor
    centre: Tensor

    def __init__(self, scaling: Scaling, shape: Shape, channels_last: bool) -> None:
        super().__init__()
        self.shape, self.channels_last = shape, channels_last
        self.bends, self.keeps_sides = scaling.per_feature, scaling.keeps_sides
        for name, array in vars(scaling).items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, x: Tensor) -> Tensor:
        if self.channels_last:
            x = x.reshape(x.shape[0], *self.shape[1:], self.shape[0]).permute(0, 3, 1, 2)
        moved = x.reshape(x.shape[0], *self.shape).double() - self.low
        if not self.bends:
            return (moved / self.span).float()
        shares = (moved / self.span * STEPS).round() / STEPS
        shares = torch.where(self.span > 0, shares, moved.sign() * self.keeps_sides / 2)
        return (2 * (shares - self.centre)).asinh().float()


class Scorer(nn.Module):
    """Inputs to a score per class, whose softmax is the probability.

    Attributes:
        classes: The label of each column.
        network: The trained `EnergyModel`, or `gaussian`'s features.
        preprocess: Turns what `predict` takes into this module's input.
    """

    places: Tensor

    def __init__(
        self,
        learner: Learner,
        arrived: NDArray,
        classes: NDArray | None = None,
        front: nn.Module | None = None,
        temperature: float = 1,
        preprocess: Callable[[Any], Tensor] = torch.as_tensor,
    ) -> None:
        super().__init__()
        self.front, self.energies = front or nn.Identity(), learner.to_module()
        self.classes = np.sort(arrived) if classes is None else classes
        self.temperature, self.preprocess = temperature, preprocess
        places = np.full(len(self.classes), len(arrived))  # a class with no sample yet
        places[self.classes.searchsorted(arrived)] = np.arange(len(arrived))
        self.register_buffer("places", torch.from_numpy(places))
        self.cpu().eval().requires_grad_(False)

    @property
    def network(self) -> nn.Module:
        return self.energies.get_submodule("network")

    def forward(self, x: Tensor) -> Tensor:
        scores = -self.energies(self.front(x)) / self.temperature
        return nn.functional.pad(scores, (0, 1), value=-torch.inf).index_select(1, self.places)
