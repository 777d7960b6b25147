"""Elastic weight consolidation (Kirkpatrick et al., 2017), and online (Schwarz et al., 2018)."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from .._base.parts import NonNegative
from .._base.tensors import Batch
from ._regulariser import Quadratic

if TYPE_CHECKING:
    from .._learning.learner import GradientLearner


class EWC(Quadratic):
    """One penalty `strength / 2 * sum(F * drift ** 2)` per task, kept as a single quadratic.

    Quadratics add up to a quadratic: their importances add, and the anchor is their weighted
    mean. A step therefore costs the same after any number of tasks.
    """

    def __init__(self, strength: NonNegative) -> None:
        super().__init__(strength / 2)

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        parameters = learner.parameters
        for parameter, fisher, importance, anchor in zip(
            parameters.values(),
            learner.fisher(batches),
            self.importances(parameters),
            self.anchors(parameters),
            strict=True,
        ):
            importance += fisher
            anchor.lerp_(parameter, (fisher / importance).nan_to_num(nan=1.0))


class OnlineEWC(EWC):
    """One penalty, anchored at the last task, with older Fishers fading by `decay`."""

    def __init__(self, strength: NonNegative, decay: Annotated[float, Field(ge=0, le=1)]) -> None:
        super().__init__(strength)
        self.decay = decay

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        importances = self.importances(learner.parameters)
        for importance, fisher in zip(importances, learner.fisher(batches), strict=True):
            importance.mul_(self.decay).add_(fisher)
        self.anchor_here(learner.parameters)
