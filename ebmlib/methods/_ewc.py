"""Elastic weight consolidation (Kirkpatrick et al., 2017), and online (Schwarz et al., 2018)."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from ebmlib._util.parts import keyword_defaults
from ebmlib._util.tensors import Batch
from ebmlib._util.validation import NonNegative, checked
from ebmlib.methods._method import Method
from ebmlib.methods._regulariser import QuadraticPenalty, TrainerView

_Share = Annotated[float, Field(ge=0, le=1)]


class EWC(QuadraticPenalty):
    """Elastic weight consolidation: a penalty `strength / 2 * sum(F * drift ** 2)` for each task.

    F is the diagonal Fisher information. Quadratics add up to a quadratic: their importances add,
    and the anchor is their weighted mean. So a step costs the same after any number of tasks.
    """

    def __init__(self, strength: NonNegative = 100.0) -> None:
        super().__init__(checked("strength", strength, NonNegative) / 2)

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Merge this task's penalty into the earlier ones."""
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
    """Online EWC: one penalty, anchored at the last task, with older Fishers fading by `decay`."""

    def __init__(self, strength: NonNegative = 100.0, decay: _Share = 1.0) -> None:
        super().__init__(strength)
        self.decay = checked("decay", decay, _Share)

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Add this task's Fisher to the faded earlier ones."""
        importances = self.importances(learner.parameters)
        for importance, fisher in zip(importances, learner.fisher(batches), strict=True):
            importance.mul_(self.decay).add_(fisher)
        self.anchor_here(learner.parameters)


METHOD = Method("ewc", EWC, keyword_defaults(EWC), needs_boundaries=True)
ONLINE_METHOD = Method("online-ewc", OnlineEWC, keyword_defaults(OnlineEWC))
