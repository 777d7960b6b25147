"""What protects earlier tasks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .._base.parts import NonNegative
from .._base.state import Parameters, Stateful
from .._base.tensors import Batch

if TYPE_CHECKING:
    from .._learning.learner import GradientLearner


class Regulariser(Stateful):
    """Holds on to earlier tasks. This base class does nothing; override what you need.

    Keep tensors in `state`, directly or through `slots`, and runs resume exactly.
    """

    def loss_weight(self, learner: "GradientLearner") -> float:
        """The factor on the batch's own loss."""
        return 1.0

    def penalty(self, learner: "GradientLearner", x: Tensor, features: Tensor) -> Tensor | None:
        """A term to add to this batch's loss. `features` is the trunk's output for `x`."""
        return None

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        """The gradients to apply: the place for a penalty whose gradient has a closed form."""
        return gradients

    def after_step(self, parameters: Parameters, gradients: list[Tensor]) -> None:
        """Called after each update, with the gradients as they were before `pull`."""

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        """Called when a task ends, with its batches; on an agnostic stream, before each update."""


class Quadratic(Regulariser):
    """The penalty `strength * sum(importance * (parameter - anchor) ** 2)`."""

    def __init__(self, strength: NonNegative) -> None:
        super().__init__()
        self.strength = strength

    def importances(self, parameters: Parameters) -> list[Tensor]:
        return self.slots("importance", parameters)

    def anchors(self, parameters: Parameters) -> list[Tensor]:
        return self.slots("anchor", parameters, fill=None)

    def anchor_here(self, parameters: Parameters) -> None:
        for anchor, parameter in zip(self.anchors(parameters), parameters.values(), strict=True):
            anchor.copy_(parameter)

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        pulled = []
        for parameter, gradient, importance, anchor in zip(
            parameters.values(),
            gradients,
            self.importances(parameters),
            self.anchors(parameters),
            strict=True,
        ):
            drift = parameter - anchor
            torch.addcmul(gradient, importance, drift, value=2 * self.strength, out=drift)
            pulled.append(drift)
        return pulled
