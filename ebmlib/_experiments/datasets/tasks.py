"""A data set cut into tasks, held as tensors on the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebmlib._experiments.datasets.dataset import VALIDATION_SHARE, Dataset, hold_out
from ebmlib._util.tensors import Batch, Labels, to_device

# Stored inputs and their tasks to network inputs. A random stream asks for augmentation.
Prepare = Callable[[Tensor, Labels, np.random.Generator | None], Tensor]


@dataclass(frozen=True, eq=False)
class Samples:
    """One split, with its tasks laid end to end. A position picks a sample of a task."""

    stored: Tensor
    rows: Labels
    labels: Labels
    tasks: Labels
    prepare: Prepare

    @cached_property
    def bounds(self) -> Labels:
        """Task t holds positions `bounds[t]` to `bounds[t + 1]`."""
        return np.append(0, np.cumsum(np.bincount(self.tasks)))

    def batch(self, positions: Labels, augment: np.random.Generator | None = None) -> Batch:
        raw = self.stored.index_select(0, to_device(self.rows[positions], self.stored.device))
        return self.prepare(raw, self.tasks[positions], augment), self.labels[positions]

    def spread(self, task: int, limit: int | None = None) -> Labels:
        """A task's positions; at most `limit` of them, evenly spaced."""
        start, stop = self.bounds[task : task + 2]
        count = min(limit or stop - start, stop - start)
        return start + np.arange(count) * (stop - start) // count

    def batches(self, positions: Labels, size: int = 500) -> Iterator[Batch]:
        for start in range(0, len(positions), size):
            yield self.batch(positions[start : start + size])


@dataclass(frozen=True, eq=False)
class TaskData:
    train: Samples
    test: Samples
    task_classes: list[Labels]
    class_names: tuple[str, ...]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return tuple(self.train.batch(np.arange(1))[0].shape[1:])


def cut(
    data: Dataset,
    order: Labels,
    groups: list[Labels],
    prepare: Prepare,
    device: torch.device,
    *,
    relabels: bool,
    validation: bool,
) -> TaskData:
    """Classes are renumbered by their place in `order`, and `groups` gives each task's places.

    With `relabels`, tasks that hold the same classes get labels of their own.
    """
    offsets = np.arange(len(groups)) * (len(order) if relabels else 0)
    names = tuple(data.classes[label] for label in order) * (len(groups) if relabels else 1)

    def samples(stored: Tensor, y: Labels, usable: NDArray[np.bool_] | bool = True) -> Samples:
        y = np.argsort(order)[y]
        by_task = [np.flatnonzero(np.isin(y, group) & usable) for group in groups]
        tasks = np.arange(len(groups)).repeat([len(rows) for rows in by_task])
        rows = np.concatenate(by_task)
        return Samples(stored, rows, y[rows] + offsets[tasks], tasks, prepare)

    x_train = torch.from_numpy(data.x_train).to(device)
    if validation:
        held = hold_out(data.y_train, VALIDATION_SHARE)
        train, test = samples(x_train, data.y_train, ~held), samples(x_train, data.y_train, held)
    else:
        train = samples(x_train, data.y_train)
        test = samples(torch.from_numpy(data.x_test).to(device), data.y_test)
    task_classes = [group + offset for group, offset in zip(groups, offsets, strict=True)]
    return TaskData(train, test, task_classes, names)
