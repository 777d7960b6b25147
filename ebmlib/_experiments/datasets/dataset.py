"""Labelled arrays: MNIST, the octants toy, and what all data sets share."""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ebmlib._util.paths import EMBEDDED
from ebmlib._util.randomness import random_stream
from ebmlib._util.tensors import Labels

VALIDATION_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labels are 0, 1, ...; `classes` names them."""

    x_train: NDArray
    y_train: Labels
    x_test: NDArray
    y_test: Labels
    classes: tuple[str, ...]

    def fingerprint(self) -> str:
        return digest(self.x_train, self.y_train, self.x_test, self.y_test)


def digest(*arrays: NDArray) -> str:
    """A short hash of the arrays' types, shapes and values."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(f"{array.dtype.name}{array.shape}".encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def hold_out(y: Labels, share: float) -> NDArray[np.bool_]:
    """A fixed, stratified choice of samples: at least one per class, but never its only one."""
    held = np.zeros(len(y), dtype=bool)
    order = random_stream(0, "hold out").permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    for members in np.split(order, np.cumsum(np.bincount(y))[:-1]):
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    return held


@cache
def mnist() -> Dataset:
    with np.load(EMBEDDED / "mnist.npz") as file:
        return Dataset(
            file["x_train"],
            file["y_train"].astype(np.int64),
            file["x_test"],
            file["y_test"].astype(np.int64),
            tuple("0123456789"),
        )


def load_mnist() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The copy of MNIST that comes with ebmlib, as `x_train, y_train, x_test, y_test`.

    Images are `[samples, 28, 28]`, from 0 to 1.
    """
    data = mnist()
    x_train, x_test = (
        torch.tensor(x, dtype=torch.float32) / 255 for x in (data.x_train, data.x_test)
    )
    return x_train, torch.tensor(data.y_train), x_test, torch.tensor(data.y_test)


def _octant_points(split: str) -> tuple[NDArray, Labels]:
    """500 points in each eighth of the square, numbered anticlockwise from the x axis."""
    y = np.arange(8, dtype=np.int64).repeat(500)
    small, large = np.sort(random_stream(0, f"octants {split}").random((2, len(y))), axis=0)
    points = np.where(np.isin(y, (0, 3, 4, 7)), [large, small], [small, large]).T
    signs = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])[y // 2]
    return (points * signs).astype(np.float32), y


@cache
def octants() -> Dataset:
    return Dataset(*_octant_points("train"), *_octant_points("test"), tuple("01234567"))
