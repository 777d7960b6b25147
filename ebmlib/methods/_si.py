"""Synaptic intelligence (Zenke et al., 2017)."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from torch import Tensor

from .._base.parts import NonNegative, Positive
from .._base.state import Parameters
from .._base.tensors import Batch
from ._regulariser import Quadratic

if TYPE_CHECKING:
    from .._learning.learner import GradientLearner


class SI(Quadratic):
    """A weight matters as much as its movement lowered the loss, per squared distance moved."""

    def __init__(self, strength: NonNegative, damping: Positive) -> None:
        super().__init__(strength)
        self.damping = damping
        self._before: list[Tensor] = []

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        self._before = [parameter.clone() for parameter in parameters.values()]
        return super().pull(parameters, gradients)

    def after_step(self, parameters: Parameters, gradients: list[Tensor]) -> None:
        paths = self.slots("path", parameters)
        for path, gradient, before, parameter in zip(
            paths, gradients, self._before, parameters.values(), strict=True
        ):
            path.addcmul_(gradient, before.sub_(parameter))

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        parameters = learner.parameters
        for parameter, path, importance, anchor in zip(
            parameters.values(),
            self.slots("path", parameters),
            self.importances(parameters),
            self.anchors(parameters),
            strict=True,
        ):
            importance.addcdiv_(path, (parameter - anchor).square_().add_(self.damping))
            importance.clamp_(min=0)  # a negative importance would push the weight away
            path.zero_()
        self.anchor_here(parameters)
