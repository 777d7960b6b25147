"""Learning without forgetting (Li and Hoiem, 2017)."""

import copy
from collections.abc import Iterable
from itertools import chain
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ebmlib._util.parts import keyword_defaults
from ebmlib._util.tensors import Batch
from ebmlib._util.validation import Positive, checked
from ebmlib.methods._method import Method
from ebmlib.methods._regulariser import Regulariser, TrainerView
from ebmlib.models import EnergyModel

_Over = Literal["old"] | None


class LwF(Regulariser):
    """Learning without forgetting: on new inputs, match the model that the last task left.

    That teacher gives the new classes no probability. In task t the new loss weighs 1 / t, and
    distillation the rest. With `distil_over="old"` the student's softmax leaves the new classes
    out, as Li and Hoiem's does.
    """

    def __init__(self, temperature: Positive = 2.0, distil_over: _Over = None) -> None:
        super().__init__()
        self.temperature = checked("temperature", temperature, Positive)
        self.distil_over = checked("distil_over", distil_over, _Over)
        self._teacher: EnergyModel | None = None
        self._teachers_state: dict[str, Tensor] | None = None

    def loss_weight(self, learner: TrainerView) -> float:
        """1 / t in task t."""
        return 1 / (learner.tasks_ended + 1)

    def penalty(self, learner: TrainerView, x: Tensor, features: Tensor) -> Tensor | None:
        """The cross-entropy from the teacher's softened probabilities to the student's."""
        if not self.state:
            return None
        old = learner.old_classes
        teacher = self._teacher_like(learner.model).energy(
            x, learner.model_labels(old)
        )  # [batch, old]
        targets = torch.softmax(-teacher / self.temperature, dim=1)
        # Without the new classes in this softmax, the old ones can all sink together unnoticed.
        new = old[:0] if self.distil_over else np.setdiff1d(learner.seen, old)
        student = -learner.score(features, np.concatenate([old, new])) / self.temperature
        targets = functional.pad(targets, (0, len(new)))  # [batch, old + new]
        distillation = self.temperature**2 * functional.cross_entropy(student, targets)
        return (1 - self.loss_weight(learner)) * distillation

    def consolidate(self, learner: TrainerView, batches: Iterable[Batch]) -> None:
        """Keep the current weights as the next teacher's."""
        self.state = {name: tensor.detach().clone() for name, tensor in _tensors(learner.model)}

    def _teacher_like(self, model: EnergyModel) -> EnergyModel:
        """A frozen copy around the tensors in `state`, which is all that a checkpoint keeps."""
        if self._teacher is None or self._teachers_state is not self.state:
            self._teacher = copy.deepcopy(model).eval().requires_grad_(False)
            for name, tensor in _tensors(self._teacher):
                tensor.data = self.state[name]
            self._teachers_state = self.state
        return self._teacher


def _tensors(model: EnergyModel) -> Iterable[tuple[str, Tensor]]:
    return chain(model.named_parameters(), model.named_buffers())


METHOD = Method("lwf", LwF, keyword_defaults(LwF), needs_boundaries=True, revision=2)
