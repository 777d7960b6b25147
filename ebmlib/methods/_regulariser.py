"""What protects earlier tasks."""

from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor

from ebmlib._training.state import Parameters, Stateful
from ebmlib._util.tensors import Batch, Labels
from ebmlib._util.validation import NonNegative, checked
from ebmlib.models import EnergyModel


class TrainerView(Protocol):
    """What a regulariser's hooks may use of the `Trainer`, which documents each member."""

    model: EnergyModel
    parameters: dict[str, Tensor]
    steps: int
    tasks_ended: int
    old_classes: Labels

    @property
    def seen(self) -> Labels: ...

    def model_labels(self, labels: Labels) -> Labels: ...

    def score(self, features: Tensor, labels: Labels) -> Tensor: ...

    def fisher(self, batches: Iterable[Batch]) -> list[Tensor]: ...


class Regulariser(Stateful):
    """Holds on to earlier tasks. This base class does nothing; override what you need.

    Keep tensors in `state`, directly or through `slots`, and runs resume exactly.
    """

    def loss_weight(self, learner: TrainerView) -> float:
        """The factor on the batch's own loss."""
        return 1.0

    def penalty(self, learner: TrainerView, x: Tensor, features: Tensor) -> Tensor | None:
        """A term to add to this batch's loss. `features` is the trunk's output for `x`."""
        return None

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        """The gradients to apply: the place for a penalty whose gradient has a closed form."""
        return gradients

    def after_step(self, parameters: Parameters, gradients: list[Tensor]) -> None:
        """Called after each update, with the gradients as they were before `pull`."""

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Called when a task ends, with its batches; on an agnostic stream, before each update."""


class QuadraticPenalty(Regulariser):
    """The penalty `strength * sum(importance * (parameter - anchor) ** 2)`."""

    def __init__(self, strength: NonNegative) -> None:
        super().__init__()
        self.strength = checked("strength", strength, NonNegative)

    def importances(self, parameters: Parameters) -> list[Tensor]:
        """How much each weight matters to earlier tasks."""
        return self.slots("importance", parameters)

    def anchors(self, parameters: Parameters) -> list[Tensor]:
        """The values towards which the weights are pulled."""
        return self.slots("anchor", parameters, fill=None)

    def anchor_here(self, parameters: Parameters) -> None:
        """Move the anchors to the current weights."""
        for anchor, parameter in zip(self.anchors(parameters), parameters.values(), strict=True):
            anchor.copy_(parameter)

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        """Add the penalty's gradient, `2 * strength * importance * (parameter - anchor)`."""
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
