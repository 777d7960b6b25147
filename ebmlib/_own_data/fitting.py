"""What the estimator keeps, and the steps of one call: check, number, build, train."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .._base.errors import InputError
from .._base.host import training_settings
from .._base.randomness import derived_seed
from .._base.tensors import Batch, Labels, evaluating, to_device
from .._learning.protocol import Learner, is_finite
from .._runs.approaches import build_learner
from .._runs.spec import RunSpec, approach_of
from ..methods import METHODS
from ..models import Classifier, LateGate
from .arrays import as_features, check_classes, check_same_kind
from .scaling import Scaling


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that training leaves. A call builds a new one, so a failed call changes nothing."""

    spec: RunSpec
    learner: Learner
    scaling: Scaling
    shape: tuple[int, ...]
    arrived: NDArray  # the user's labels; the learner numbers them by their place here
    columns: list[str] | None
    has_own_trunk: bool


def new_learner(
    spec: RunSpec, shape: tuple[int, ...], own_trunk: object, device: torch.device
) -> Learner:
    if own_trunk is None:
        return approach_of(spec).learner(spec, shape, device)
    if spec.optimiser is None:
        raise InputError(
            f"{spec.method} trains no trunk. Pass your network's outputs as X, with features='raw'."
        )
    if not isinstance(own_trunk, nn.Module):
        raise InputError(f"trunk must be a torch.nn.Module, not {type(own_trunk).__name__}.")
    trunk = nn.Sequential(copy.deepcopy(own_trunk), nn.Flatten()).to("cpu", torch.float32)
    try:
        with _seeded(spec.seed, 0, device), evaluating(trunk), torch.no_grad():
            width = trunk(torch.zeros(2, *shape)).shape[1]
    except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"trunk cannot take samples of shape {shape}: {error}") from error
    head = LateGate if METHODS[spec.method].family == "ebm" else Classifier
    return build_learner(spec, head(trunk, width, spec.seed), device)


def column_names(X: Any) -> list[str] | None:
    columns = list(getattr(X, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def for_trunk(x: NDArray, trunk: object) -> NDArray:
    layers = trunk.modules() if isinstance(trunk, nn.Module) else ()
    needs_channel = x.ndim == 3 and any(isinstance(layer, nn.Conv2d) for layer in layers)
    return x[:, None] if needs_channel else x


def conform(X: Any, fitted: Fitted) -> NDArray:
    """The samples in the shape of the first call's."""
    x, columns, expected = as_features(X), column_names(X), math.prod(fitted.shape)
    if columns and fitted.columns and columns != fitted.columns:
        if sorted(columns) != sorted(fitted.columns) or len(set(columns)) < len(columns):
            odd = sorted(set(columns) ^ set(fitted.columns))[:5]
            raise InputError(f"the columns of X are not the training features: check {odd}.")
        place = {name: number for number, name in enumerate(columns)}
        x = x[:, [place[name] for name in fitted.columns]]
    if x[0].size != expected:
        raise InputError(
            f"X has {x[0].size} features, but ContinualClassifier is expecting {expected} "
            "features as input."
        )
    sides = [[side for side in shape if side > 1] for shape in (x.shape[1:], fitted.shape)]
    if sides[0] != sides[1] and min(map(len, sides)) > 1:
        raise InputError(f"X has samples of shape {x.shape[1:]}, but training had {fitted.shape}.")
    return x.reshape(len(x), *fitted.shape)


def numbered(labels: NDArray, earlier: NDArray) -> tuple[Labels, NDArray]:
    """Number labels by first appearance, so that what they are called cannot matter."""
    if len(earlier):
        check_same_kind(labels, earlier, "y")
    distinct, first, inverse = np.unique(
        np.concatenate([earlier, labels]), return_index=True, return_inverse=True
    )
    check_classes(len(distinct))
    order = np.argsort(first)
    return np.argsort(order)[inverse[len(earlier) :]], distinct[order]


@contextmanager
def _seeded(seed: int, task: int, device: torch.device) -> Iterator[None]:
    """A user's trunk may draw from the global stream, as dropout does. Borrow it, seeded."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        state = derived_seed(seed, "own trunk", task)
        torch.default_generator.manual_seed(state)
        if device.type == "cuda":
            torch.cuda.manual_seed(state)
        yield


def train(fitted: Fitted, x: NDArray, y: Labels, iters: int) -> None:
    learner, spec, approach = fitted.learner, fitted.spec, approach_of(fitted.spec)
    if len(y) == 1 and learner.shared:  # BatchNorm refuses a batch of one
        x, y = x.repeat(2, axis=0), y.repeat(2)
    task = learner.tasks_ended
    stream = approach.for_call(spec.model_copy(update={"iters": iters}), len(y), task)

    def batch(rows: Labels) -> Batch:
        return to_device(x[rows], learner.device), y[rows]

    learner.meet(y)  # a rare class counts as seen even if no batch holds it
    with training_settings(torch.get_num_threads()), _seeded(spec.seed, task, learner.device):
        for step in range(stream.iters):
            loss = learner.step(*batch(stream.positions(step)))
        if not is_finite(learner, loss):
            raise InputError(approach.overflow)
        if (look := stream.last_look(0)) is not None:
            batches = np.array_split(look, math.ceil(len(look) / spec.batch_size))
            learner.end_task(map(batch, batches))
