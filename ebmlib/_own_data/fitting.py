"""What the estimator keeps, and the steps of one call: check, number, build, train."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import InputError
from .._base.host import isolated
from .._base.machine import check_memory
from .._base.tensors import Batch, Labels, Shape, to_device
from .._learning.protocol import Learner, is_finite
from .._runs.approaches import build_learner
from .._runs.spec import RunSpec, approach_of
from .arrays import as_features, chunks
from .labels import joined
from .layout import column_names, matched, reshaped
from .scaling import Scaling
from .trunks import model_around, randomness_for


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that training leaves. A call builds a new one, so a failed call changes nothing."""

    spec: RunSpec
    learner: Learner
    scaling: Scaling
    shape: Shape
    arrived: NDArray  # the user's labels; the learner numbers them by their place here
    columns: list[Any] | None
    has_own_trunk: bool
    layout: str | None = None
    channels_last: bool | None = None  # in the first call's array; version 1 does not say
    declared: Sequence[Any] = ()  # classes that were announced, with samples or not
    one_hot: int = 0  # the columns of y, if it was one-hot
    as_bytes: bool = False

    @cached_property
    def labels(self) -> NDArray:
        """Every class, sorted."""
        return np.unique(joined(self.arrived, np.array(self.declared)))

    @cached_property
    def _predictor(self) -> Learner:
        """Shares the weights, but is never in training mode, so that threads can predict at
        once."""
        return self.learner.for_prediction()

    def conform(self, X: Any) -> NDArray:
        """The samples in the shape of the first call's."""
        x = matched(as_features(X), column_names(X), self.columns)
        return reshaped(x, self.shape, self.channels_last, self.layout)

    def each_chunk(self, X: Any, result: Callable[[NDArray], NDArray]) -> NDArray:
        """`result` of the energies, a column per label, without holding them all at once."""
        learner, parts = self._predictor, []
        with isolated(learner.device):
            x, places = self.conform(X), self.labels.searchsorted(self.arrived)
            for rows in chunks(x, len(self.labels)):
                found = learner.energies(to_device(self.scaling.apply(x[rows]), learner.device))
                energies = np.full((len(found), len(self.labels)), np.inf, np.float32)
                energies[:, places] = found.cpu().numpy()
                if not (finite := np.isfinite(energies[:, places]).all(1)).all():
                    row = rows.start + finite.argmin()
                    raise InputError(f"row {row} of X is too far outside the range of training.")
                parts.append(result(energies))
                if not rows.start:
                    size = 2 * len(x) * parts[0][0].nbytes
                    check_memory(size, f"a score for each class of {len(x):,} rows", "Pass fewer.")
        return np.concatenate(parts)


def new_learner(spec: RunSpec, shape: Shape, trunk: object, device: torch.device) -> Learner:
    if trunk is None:
        return approach_of(spec).learner(spec, shape, device)
    return build_learner(spec, model_around(trunk, shape, spec), device)


def train(fitted: Fitted, x: NDArray, y: Labels, iters: int) -> None:
    learner, spec, approach = fitted.learner, fitted.spec, approach_of(fitted.spec)
    if len(y) == 1 and spec.optimiser:  # BatchNorm refuses a batch of one
        x, y = x.repeat(2, axis=0), y.repeat(2)
    task = learner.tasks_ended
    stream = approach.for_call(spec.model_copy(update={"iters": iters}), len(y), task)

    def batch(rows: Labels) -> Batch:
        return to_device(x[rows], learner.device), y[rows]

    learner.meet(y)  # a rare class counts as seen even if no batch holds it
    with randomness_for(spec.seed, task) if fitted.has_own_trunk else nullcontext():
        for step in range(stream.iters):
            loss = learner.step(*batch(stream.positions(step)))
        if not is_finite(learner, loss):
            raise InputError(approach.overflow)
        if (look := stream.last_look(0)) is not None:
            batches = np.array_split(look, math.ceil(len(look) / spec.batch_size))
            learner.end_task(map(batch, batches))
