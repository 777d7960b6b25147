"""Heavier measurements that a run takes on request. None of them changes the run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from ebmlib._config.build import Learner
from ebmlib._experiments import interference, oracle
from ebmlib._experiments.datasets.tasks import Samples, TaskData
from ebmlib._experiments.evaluation import Answers, answers, can_answer
from ebmlib._experiments.spec import RunSpec, uses_gradients
from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib._util.errors import InputError, check_choice
from ebmlib.trainer import Trainer

_SAMPLES = 500  # test samples per task
_FISHER_BINS = 100
_SURFACE_SIDE = 24
_OFFSET_SAMPLES = 2000  # training samples per task
SHRINKAGES = (1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3)


def _curve_point(learner: Learner, data: TaskData, task: int) -> NDArray:
    """The step number, then the accuracy on each task."""
    accuracies = [
        answers(learner, data, other, _SAMPLES).accuracy()
        if can_answer(learner, data, other)
        else 0.0
        for other in range(len(data.task_classes))
    ]
    return np.array([learner.steps, *accuracies], dtype=np.float32)


def _confusion(learner: Learner, data: TaskData, task: int) -> NDArray:
    """Counts `[true, predicted]`."""
    counts = np.zeros((len(data.class_names),) * 2, dtype=np.int32)
    for other in range(task + 1):
        found = answers(learner, data, other, None)
        np.add.at(counts, (found.truth, found.predicted()), 1)
    return counts


def _landscape(learner: Learner, data: TaskData, task: int) -> NDArray:
    """`[2, true, label]`, in 255ths: mean energy, scaled to 0..1 per sample; mean p(y | x)."""
    found = [answers(learner, data, other, _SAMPLES) for other in range(task + 1)]
    energies = torch.cat([part.energies for part in found])
    low, high = energies.aminmax(dim=1, keepdim=True)
    maps = torch.stack([(energies - low) / (high - low), torch.softmax(-energies, dim=1)])
    members = np.concatenate([part.truth for part in found]) == learner.seen[:, None]
    means = members / members.sum(1, keepdims=True).clip(min=1) @ maps.nan_to_num().numpy()
    return np.rint(255 * means).astype(np.uint8)


def _fisher(learner: Trainer, data: TaskData, task: int) -> NDArray:
    """A row per task so far: the share of parameters that holds 90% of the Fisher's sum, the
    sum, then the largest value in each hundredth of the parameters, over the largest of all."""
    rows = []
    for other in range(task + 1):
        batches = data.test.batches(data.test.spread(other, _SAMPLES), size=128)
        values = torch.cat([part.flatten() for part in learner.fisher(batches)]).double().cpu()
        held = values.sort(descending=True).values.cumsum(0)
        share = (int((held < 0.9 * held[-1]).sum()) + 1) / len(values)
        peaks = torch.nn.functional.adaptive_max_pool1d(values[None], _FISHER_BINS)[0]
        rows.append([share, float(held[-1]), *(peaks / peaks.max()).nan_to_num().tolist()])
    return np.array(rows, dtype=np.float32)


def _by_task(
    learner: Learner, data: TaskData, samples: Samples, limit: int | None
) -> tuple[NDArray, NDArray, NDArray]:
    """The arguments of `oracle.fit_offsets`."""
    lowest, is_right, tasks = [], [], []
    members = [np.isin(learner.seen, classes) for classes in data.task_classes]
    for task, classes in enumerate(data.task_classes):
        found = Answers.of(learner, samples, samples.spread(task, limit))
        energies = found.energies.double().numpy()
        worst = energies.max() + 1  # stands for a task none of whose classes was met
        lowest.append(np.stack([energies.min(1, where=m, initial=worst) for m in members], 1))
        is_right.append(found.predicted(classes) == found.truth)
        tasks.append(np.full(len(energies), task))
    return np.concatenate(lowest), np.concatenate(is_right), np.concatenate(tasks)


def _offsets(learner: Learner, data: TaskData, task: int) -> NDArray:
    """The test accuracy with an offset per task, fitted on old training data; then the offsets."""
    offsets = oracle.fit_offsets(*_by_task(learner, data, data.train, _OFFSET_SAMPLES))
    lowest, is_right, tasks = _by_task(learner, data, data.test, None)
    hits = is_right & ((lowest + offsets).argmin(1) == tasks)
    return np.append(100 * (np.bincount(tasks, hits) / np.bincount(tasks)).mean(), offsets)


def _shrinkages(learner: StreamingLDA, data: TaskData, task: int) -> NDArray:
    """A row for each of `SHRINKAGES`: its value, and the accuracy that the same sums give."""
    test, solutions = data.test, [learner.solve(value) for value in SHRINKAGES]
    hits = []
    for x, y in test.batches(np.arange(len(test.labels))):
        features = learner.features(x)
        lowest = torch.stack([energy(features).argmin(1) for energy in solutions])
        hits.append(learner.seen[lowest.cpu().numpy()] == y)
    shares = [np.bincount(test.tasks, row) / np.bincount(test.tasks) for row in np.hstack(hits)]
    return np.column_stack([SHRINKAGES, 100 * np.mean(shares, axis=1)])


def _surface(learner: Learner, data: TaskData, task: int) -> NDArray:
    """`[y, x]`: the true label's energy over the octants' first quadrant."""
    y, x = np.mgrid[0.5:_SURFACE_SIDE, 0.5:_SURFACE_SIDE] / _SURFACE_SIDE
    like, _ = data.test.batch(np.arange(1))
    points = torch.tensor(np.stack([x, y], -1).reshape(-1, 2)).to(like)
    energies = learner.energies(points).float().cpu().numpy()
    return np.where(y < x, energies[:, 0].reshape(x.shape), energies[:, 1].reshape(x.shape))


@dataclass(frozen=True)
class Probe:
    """A measurement of a learner on its data in some task, and when it is taken."""

    measure: Callable[[Any, TaskData, int], NDArray] | None  # None: the mean loss since last time
    per_task: int = 1
    only_at_the_end: bool = False
    needs: Literal["gradients", "lda", "octants"] | None = None

    def is_due(self, steps: int, iters: int, tasks: int) -> bool:
        if self.only_at_the_end:
            return steps == iters * tasks
        return steps * self.per_task // iters > (steps - 1) * self.per_task // iters


PROBES = {
    "loss": Probe(None, per_task=50, needs="gradients"),
    "curves": Probe(_curve_point, per_task=20),
    "confusion": Probe(_confusion, only_at_the_end=True),
    "landscape": Probe(_landscape),
    "fisher": Probe(_fisher, needs="gradients"),
    "interference": Probe(interference.at_boundary, needs="gradients"),
    "offsets": Probe(_offsets, only_at_the_end=True),
    "shrinkages": Probe(_shrinkages, only_at_the_end=True, needs="lda"),
    "surface": Probe(_surface, needs="octants"),
}


def check_probe(name: str, spec: RunSpec) -> None:
    """Refuse a probe that is unknown, or that this run cannot take."""
    check_choice("probe", name, PROBES)
    if PROBES[name].needs == ("lda" if uses_gradients(spec) else "gradients"):
        raise InputError(f"probe {name} does not apply to method {spec.method}. Leave it out.")
    if PROBES[name].needs == "octants" and (spec.benchmark != "octants" or spec.class_order):
        raise InputError(f"probe {name} needs the octants, in their usual order. Leave it out.")
    if name == "offsets" and spec.shared_labels:
        raise InputError("probe offsets needs tasks with labels of their own. Leave it out.")
