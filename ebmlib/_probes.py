"""Heavier measurements that a run takes on request. None of them changes the run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ._benchmarks import Benchmark
from ._evaluation import answers, can_answer
from ._learner import Learner

_SAMPLES = 500  # test samples per task
_FISHER_BINS = 100


def _curve_point(learner: Learner, benchmark: Benchmark, task: int) -> NDArray:
    """The step number, then the accuracy on each task."""
    accuracies = [
        answers(learner, benchmark, other, _SAMPLES).accuracy()
        if can_answer(learner, benchmark, other)
        else 0.0
        for other in range(len(benchmark.task_classes))
    ]
    return np.array([learner.steps, *accuracies], dtype=np.float32)


def _confusion(learner: Learner, benchmark: Benchmark, task: int) -> NDArray:
    """Counts `[true, predicted]`."""
    counts = np.zeros((len(benchmark.class_names),) * 2, dtype=np.int32)
    for other in range(task + 1):
        found = answers(learner, benchmark, other, None)
        np.add.at(counts, (found.truth, found.predicted()), 1)
    return counts


def _landscape(learner: Learner, benchmark: Benchmark, task: int) -> NDArray:
    """`[2, true, label]`, in 255ths: mean energy, scaled to 0..1 per sample; mean p(y | x)."""
    found = [answers(learner, benchmark, other, _SAMPLES) for other in range(task + 1)]
    energies = torch.cat([part.energies for part in found])
    low, high = energies.aminmax(dim=1, keepdim=True)
    maps = torch.stack([(energies - low) / (high - low), torch.softmax(-energies, dim=1)])
    members = np.concatenate([part.truth for part in found]) == learner.seen[:, None]
    means = members / members.sum(1, keepdims=True).clip(min=1) @ maps.nan_to_num().numpy()
    return np.rint(255 * means).astype(np.uint8)


def _fisher(learner: Learner, benchmark: Benchmark, task: int) -> NDArray:
    """A row per task so far: the share of parameters that holds 90% of the Fisher's sum, the
    sum, then the largest value in each hundredth of the parameters, over the largest of all."""
    rows = []
    for other in range(task + 1):
        batches = benchmark.test.batches(benchmark.test.spread(other, _SAMPLES), size=128)
        values = torch.cat([part.flatten() for part in learner.fisher(batches)]).double().cpu()
        held = values.sort(descending=True).values.cumsum(0)
        share = (int((held < 0.9 * held[-1]).sum()) + 1) / len(values)
        peaks = torch.nn.functional.adaptive_max_pool1d(values[None], _FISHER_BINS)[0]
        rows.append([share, float(held[-1]), *(peaks / peaks.max()).nan_to_num().tolist()])
    return np.array(rows, dtype=np.float32)


@dataclass(frozen=True)
class Probe:
    measure: Callable[[Learner, Benchmark, int], NDArray]
    per_task: int = 1
    only_at_the_end: bool = False

    def is_due(self, steps: int, iters: int, tasks: int) -> bool:
        if self.only_at_the_end:
            return steps == iters * tasks
        return steps * self.per_task // iters > (steps - 1) * self.per_task // iters


PROBES = {
    "curves": Probe(_curve_point, per_task=20),
    "confusion": Probe(_confusion, only_at_the_end=True),
    "landscape": Probe(_landscape),
    "fisher": Probe(_fisher),
}
