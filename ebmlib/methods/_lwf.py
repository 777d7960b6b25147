"""Learning without forgetting (Li and Hoiem, 2017)."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from .._core import Batch, evaluating
from ._base import Regulariser

if TYPE_CHECKING:
    from .._learner import Learner


class LwF(Regulariser):
    """On new inputs, match the last task's model over the old classes.

    In task t the new loss weighs 1 / t, and distillation the rest.
    """

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def loss_weight(self, learner: Learner) -> float:
        return 1 / (learner.tasks_ended + 1)

    def penalty(self, learner: Learner, x: Tensor, features: Tensor) -> Tensor | None:
        if not self.state:
            return None
        old = learner.old_classes
        with torch.no_grad(), evaluating(learner.model):
            teacher = torch.func.functional_call(learner.model, self.state, (x, learner.rows(old)))
        targets = torch.softmax(-teacher / self.temperature, dim=1)
        student = -learner.score(features, old) / self.temperature
        distillation = self.temperature**2 * functional.cross_entropy(student, targets)
        return (1 - self.loss_weight(learner)) * distillation

    def consolidate(self, learner: Learner, batches: Iterable[Batch]) -> None:
        tensors = chain(learner.model.named_parameters(), learner.model.named_buffers())
        self.state = {name: tensor.detach().clone() for name, tensor in tensors}
