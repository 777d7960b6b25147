"""A user's tensors or `Dataset`, as the batches that a step takes."""

import math
from collections.abc import Sized
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, TensorDataset, default_collate

from ebmlib._training.streams import LoadBatch
from ebmlib._util.errors import InputError
from ebmlib._util.randomness import StepSeeder
from ebmlib._util.tensors import Batch, Labels, on_host, to_device


def _as_tensor(x: Any) -> Tensor:
    if torch.is_tensor(x):
        return x
    try:
        # PyTorch takes neither a reversed array nor a read-only one.
        return torch.from_numpy(np.require(x, requirements=["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"x must be a tensor or an array of numbers ({error})") from error


def as_inputs(x: Any, like: Tensor) -> Tensor:
    """On the device of `like`, and in its type. Indices, as for an embedding, stay whole."""
    x = _as_tensor(x)
    are_indices = x.dtype in (torch.int32, torch.int64)
    return x.to(like.device, x.dtype if are_indices else like.dtype)


def _as_labels(y: Any, x: Tensor) -> Labels:
    labels = on_host(y)
    if not x.ndim or labels.shape != x.shape[:1]:
        raise InputError(
            f"x has shape {list(x.shape)} and y has shape {list(labels.shape)}. "
            "Give one label for each row of x."
        )
    if not len(labels):
        raise InputError("there are no samples to learn from.")
    if labels.min() < 0:
        raise InputError(f"labels must be whole numbers from 0, not {labels.min()}.")
    return labels


def _check_finite(x: Tensor) -> None:
    """One such value would spoil every weight."""
    if x.is_floating_point() and x.numel() and not all(map(math.isfinite, x.aminmax())):
        row = x.isfinite().logical_not().nonzero()[0, 0]
        raise InputError(f"x has NaN or infinity in row {row}. Fill it in or drop the row.")


def as_batch(x: Any, y: Any, like: Tensor) -> Batch:
    """Inputs for a model whose weights are `like` this tensor, and checked labels."""
    inputs = _as_tensor(x).detach()
    labels = _as_labels(y, inputs)
    if inputs.is_cpu:  # on a GPU the check would make every step wait
        _check_finite(inputs)
    return as_inputs(inputs, like), labels


def batch_loader(data: Any, like: Tensor, seed: int) -> tuple[LoadBatch, int]:
    """A function that fetches batches of `(x, y)` or of a `Dataset`, and the number of samples."""
    if type(data) is TensorDataset and len(data.tensors) == 2:
        data = data.tensors  # far faster than taking its samples one by one
    if isinstance(data, tuple | list) and len(data) == 2:
        return _tensor_loader(data[0], data[1], like)
    if isinstance(data, Dataset) and isinstance(data, Sized):
        if isinstance(data, IterableDataset):
            raise InputError("an IterableDataset cannot be shuffled. Call `step` on its batches.")
        if not len(data):
            raise InputError("there are no samples to learn from.")
        return _dataset_loader(data, like, seed), len(data)
    raise InputError(
        f"data must be (x, y) or a torch Dataset with a length, not a {type(data).__name__}. "
        "For a DataLoader or any other source of batches, call `step` on each, then `end_task`."
    )


def _tensor_loader(x: Any, y: Any, like: Tensor) -> tuple[LoadBatch, int]:
    inputs = _as_tensor(x).detach()
    labels = _as_labels(y, inputs)
    _check_finite(inputs)

    def load(positions: Labels, step: int | None) -> Batch:
        rows = inputs.index_select(0, to_device(positions, inputs.device))
        return as_inputs(rows, like), labels[positions]

    return load, len(labels)


def _dataset_loader(dataset: Dataset, like: Tensor, seed: int) -> LoadBatch:
    """Random transforms follow the seed, as long as they draw from PyTorch."""
    seeder, calls = StepSeeder("transforms"), count()

    def fetch(positions: Labels) -> Batch:
        samples = [dataset[position] for position in positions.tolist()]
        if not isinstance(samples[0], tuple | list) or len(samples[0]) != 2:
            raise InputError("each sample of the Dataset must be a pair (input, label).")
        try:
            x, y = default_collate(samples)
        except (RuntimeError, TypeError) as error:
            raise InputError(f"the Dataset's samples do not stack into a batch: {error}") from error
        return as_batch(x, y, like)

    return lambda positions, step: seeder.call(seed, next(calls), fetch, positions)
