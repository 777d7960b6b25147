"""Learning without forgetting (Li and Hoiem, 2017)."""

import copy
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._base.parts import Positive
from .._base.tensors import Batch
from ..models import EnergyModel
from ._regulariser import Regulariser

if TYPE_CHECKING:
    from .._learning.learner import GradientLearner


class LwF(Regulariser):
    """On new inputs, match the last task's model, which gives the new classes no probability.

    In task t the new loss weighs 1 / t, and distillation the rest. With `distil_over="old"` the
    student's softmax leaves the new classes out, as Li and Hoiem's does.
    """

    distil_over: Literal["old"] | None = None  # a pickle from an earlier release lacks it

    def __init__(self, temperature: Positive, distil_over: Literal["old"] | None = None) -> None:
        super().__init__()
        self.temperature, self.distil_over = temperature, distil_over
        self._teacher: EnergyModel | None = None

    def loss_weight(self, learner: "GradientLearner") -> float:
        return 1 / (learner.tasks_ended + 1)

    def penalty(self, learner: "GradientLearner", x: Tensor, features: Tensor) -> Tensor | None:
        if not self.state:
            return None
        old = learner.old_classes
        teacher = self._teacher_for(learner.model).energy(x, learner.rows(old))
        targets = torch.softmax(-teacher / self.temperature, dim=1)
        # Without the new classes in this softmax, the old ones can all sink together unnoticed.
        new = old[:0] if self.distil_over else np.setdiff1d(learner.seen, old)
        student = -learner.score(features, np.concatenate([old, new])) / self.temperature
        targets = functional.pad(targets, (0, len(new)))
        distillation = self.temperature**2 * functional.cross_entropy(student, targets)
        return (1 - self.loss_weight(learner)) * distillation

    def consolidate(self, learner: "GradientLearner", batches: Iterable[Batch]) -> None:
        self.state = {name: tensor.detach().clone() for name, tensor in _tensors(learner.model)}
        self._teacher = None

    def _teacher_for(self, model: EnergyModel) -> EnergyModel:
        """A frozen copy around the tensors in `state`, which is all that a checkpoint keeps."""
        if self._teacher is None:
            self._teacher = copy.deepcopy(model).eval().requires_grad_(False)
            for name, tensor in _tensors(self._teacher):
                tensor.data = self.state[name]
        return self._teacher


def _tensors(model: EnergyModel) -> Iterable[tuple[str, Tensor]]:
    return chain(model.named_parameters(), model.named_buffers())
