"""Synaptic intelligence (Zenke et al., 2017)."""

from collections.abc import Iterable

from torch import Tensor

from ebmlib._training.state import Parameters
from ebmlib._util.parts import keyword_defaults
from ebmlib._util.tensors import Batch
from ebmlib._util.validation import NonNegative, Positive, checked
from ebmlib.methods._method import Method
from ebmlib.methods._regulariser import QuadraticPenalty, TrainerView


class SI(QuadraticPenalty):
    """Synaptic intelligence: a quadratic penalty whose importances come from the path of training.

    A weight matters as much as its movement lowered the loss, divided by the squared distance that
    it moved plus `damping`.
    """

    def __init__(self, strength: NonNegative = 1.0, damping: Positive = 0.1) -> None:
        super().__init__(strength)
        self.damping = checked("damping", damping, Positive)
        self._before: list[Tensor] = []

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        """Add the penalty's gradient, and note the weights before they move."""
        self._before = [parameter.clone() for parameter in parameters.values()]
        return super().pull(parameters, gradients)

    def after_step(self, parameters: Parameters, gradients: list[Tensor]) -> None:
        """Credit each weight with its share of this step's fall in the loss."""
        paths = self.slots("path", parameters)
        for path, gradient, before, parameter in zip(
            paths, gradients, self._before, parameters.values(), strict=True
        ):
            path.addcmul_(gradient, before.sub_(parameter))

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Turn the task's credit into importance."""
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


METHOD = Method("si", SI, keyword_defaults(SI))
