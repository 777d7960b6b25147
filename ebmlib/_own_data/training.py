"""Building a learner for the estimator, and training it on one call's samples."""

import math
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import InputError
from .._base.tensors import Batch, Labels, Shape, to_device
from .._learning.protocol import Learner, is_finite
from .._runs.approaches import build_learner
from .._runs.spec import RunSpec, approach_of
from .fitting import Fitted
from .trunks import model_around, randomness_for


def new_learner(spec: RunSpec, shape: Shape, trunk: object, device: torch.device) -> Learner:
    if trunk is None:
        return approach_of(spec).learner(spec, shape, device)
    return build_learner(spec, model_around(trunk, shape, spec), device)


def train(fitted: Fitted, x: NDArray, y: Labels, iters: int) -> None:
    learner, spec, approach = fitted.learner, fitted.spec, approach_of(fitted.spec)
    copies = 1
    if len(y) == 1 and spec.optimiser:  # BatchNorm refuses a batch of one
        x, y, copies = x.repeat(2, axis=0), y.repeat(2), 2
    task = learner.tasks_ended
    stream = approach.for_call(spec.model_copy(update={"iters": iters}), len(y), task)

    def batch(rows: Labels) -> Batch:
        return to_device(x[rows], learner.device), y[rows]

    learner.meet(y)  # a rare class counts as seen even if no batch holds it
    with randomness_for(spec.seed, task) if fitted.has_own_trunk else nullcontext():
        for step in range(stream.iters):
            rows = stream.positions(step)
            loss = learner.step(*batch(rows), (task << 32) + rows // copies)
        if not is_finite(learner, loss):
            raise InputError(approach.overflow)
        if (look := stream.last_look(0)) is not None:
            batches = np.array_split(look, math.ceil(len(look) / spec.batch_size))
            learner.end_task(map(batch, batches))
