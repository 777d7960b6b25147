"""Section 5.1.6: what one step on a new task does to the loss on the one before."""

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ebmlib._experiments.datasets.tasks import TaskData
from ebmlib._util.randomness import random_stream
from ebmlib._util.tensors import Batch, Labels, evaluating, to_device
from ebmlib.trainer import Trainer

FIELDS = ("phi", "change", "phi_in_task", "change_in_task", "largest_weight", "parameters")
_SAMPLES = 200


def _cross_entropy(learner: Trainer, batch: Batch, among: Labels) -> Tensor:
    x, y = batch
    with evaluating(learner.model):
        energies = learner.score(learner.model.trunk(x), among).double()
    return functional.cross_entropy(-energies, to_device(np.searchsorted(among, y), x.device))


def interference(learner: Trainer, old: Batch, new: Batch) -> list[float]:
    """`FIELDS`, for the step that this learner would take on `new`. The learner is not changed.

    phi is the old loss's gradient times the step: a first-order forecast of `change`. The loss
    runs over every label so far, or in the second pair over those of `old` alone.
    """
    learner = copy.deepcopy(learner)
    learner.add_labels(np.concatenate([old[1], new[1]]))
    # Momentum left over from the old task would be most of the step, and is no interference.
    for momentum in learner.optimiser.slots("mean", learner.parameters):
        momentum.zero_()
    weights = list(learner.parameters.values())
    label_sets = (learner.seen, np.unique(old[1]))
    losses = [_cross_entropy(learner, old, among) for among in label_sets]
    gradients = [torch.autograd.grad(loss, weights, materialize_grads=True) for loss in losses]
    with torch.no_grad():
        before = _flat(weights)
        learner.step(*new)
        step = _flat(weights) - before
        found = []
        for among, loss, gradient in zip(label_sets, losses, gradients, strict=True):
            found += [_flat(gradient) @ step, _cross_entropy(learner, old, among) - loss]
    return [*map(float, found), float(before.abs().max()), len(before)]


def _flat(tensors: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors]).double()


def at_boundary(learner: Trainer, data: TaskData, task: int) -> NDArray:
    """Between this task and the next. After the last there is nothing to measure."""
    bounds = data.train.bounds
    if task + 2 == len(bounds):
        return np.empty(0)
    rng = random_stream(learner.seed, "interference", task)
    old, new = (
        data.train.batch(bounds[t] + rng.permutation(bounds[t + 1] - bounds[t])[:_SAMPLES])
        for t in (task, task + 1)
    )
    return np.array(interference(learner, old, new))
