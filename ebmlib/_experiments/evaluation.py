"""What every run measures after each task."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebmlib import metrics
from ebmlib._config.build import Learner
from ebmlib._experiments.datasets.tasks import Samples, TaskData
from ebmlib._util.machine import check_memory
from ebmlib._util.tensors import Labels


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's energies for the samples of one task, over the labels it has seen."""

    energies: Tensor
    seen: Labels
    truth: Labels

    @classmethod
    def of(cls, learner: Learner, samples: Samples, positions: Labels) -> "Answers":
        check_memory(
            16 * len(positions) * len(learner.seen), "scoring a task", "Set evaluation_limit."
        )
        energies = [learner.energies(x).cpu() for x, _ in samples.batches(positions)]
        return cls(torch.cat(energies), learner.seen, samples.labels[positions])

    def predicted(self, among: Labels | None = None) -> Labels:
        """Eq. 7: the label of lowest energy."""
        columns = slice(None) if among is None else np.isin(self.seen, among)
        if not len(self.seen[columns]):
            return np.full_like(self.truth, -1)
        return self.seen[columns][self.energies.numpy()[:, columns].argmin(1)]

    def accuracy(self, among: Labels | None = None) -> float:
        return round(100 * float((self.predicted(among) == self.truth).mean()), 4)


def answers(learner: Learner, data: TaskData, task: int, limit: int | None) -> Answers:
    """For a task's test samples, or for at most `limit` of them."""
    return Answers.of(learner, data.test, data.test.spread(task, limit))


def can_answer(learner: Learner, data: TaskData, task: int) -> bool:
    """A task with no class seen yet scores exactly 0, so it need not be run."""
    return bool(np.isin(data.task_classes[task], learner.seen).any())


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One row of each of a `Record`'s lists."""

    class_il: NDArray
    task_il: NDArray
    predicted_counts: NDArray
    entropy: float


def evaluate(learner: Learner, data: TaskData, done: int, limit: int | None) -> Evaluation:
    """Accuracies cover every task; counts and entropy cover tasks 0 to `done`."""
    class_il, task_il = np.zeros((2, len(data.task_classes)))
    counts = np.zeros(len(data.class_names), dtype=np.int64)
    entropies = []
    for task, classes in enumerate(data.task_classes):
        if task > done and not can_answer(learner, data, task):
            continue
        found = answers(learner, data, task, limit)
        class_il[task], task_il[task] = found.accuracy(), found.accuracy(among=classes)
        if task <= done:
            counts += np.bincount(found.predicted(), minlength=len(counts))
            entropies.append(metrics.entropy(found.energies))
    return Evaluation(class_il, task_il, counts, float(torch.cat(entropies).mean()))
