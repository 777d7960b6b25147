"""Memory aware synapses (Aljundi et al., 2018)."""

from collections.abc import Iterable

from torch import Tensor

from ebmlib._training.importance import mean_gradient_magnitudes
from ebmlib._util.parts import keyword_defaults
from ebmlib._util.tensors import Batch, Labels
from ebmlib._util.validation import NonNegative
from ebmlib.methods._method import Method
from ebmlib.methods._regulariser import QuadraticPenalty, TrainerView


class MAS(QuadraticPenalty):
    """Memory aware synapses: a weight matters as much as it moves the outputs' squared length."""

    def __init__(self, strength: NonNegative = 0.01) -> None:
        super().__init__(strength)

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Add this task's sensitivities to the importances."""

        def squared_length(x: Tensor, y: Labels) -> Tensor:
            return learner.score(learner.model.trunk(x), learner.seen).square().sum(1)

        sensitivities = mean_gradient_magnitudes(
            learner.model, squared_length, batches, learner.seen, power=1
        )
        importances = self.importances(learner.parameters)
        for importance, sensitivity in zip(importances, sensitivities, strict=True):
            importance += sensitivity
        self.anchor_here(learner.parameters)


METHOD = Method("mas", MAS, keyword_defaults(MAS), needs_boundaries=True)
