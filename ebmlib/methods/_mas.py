"""Memory aware synapses (Aljundi et al., 2018)."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from torch import Tensor

from .._base.tensors import Batch, Labels
from ._regulariser import Quadratic

if TYPE_CHECKING:
    from .._learning.learner import GradientLearner


class MAS(Quadratic):
    """A weight matters as much as it moves the squared length of the outputs."""

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        def squared_length(x: Tensor, y: Labels) -> Tensor:
            return learner.score(learner.model.trunk(x), learner.seen).square().sum(1)

        sensitivities = learner.mean_gradient_magnitude(squared_length, batches, power=1)
        importances = self.importances(learner.parameters)
        for importance, sensitivity in zip(importances, sensitivities, strict=True):
            importance += sensitivity
        self.anchor_here(learner.parameters)
