"""Summaries of a run.

In an accuracy matrix, row i is measured after task i and column j on task j, in percent.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

__all__ = [
    "average_accuracy",
    "backward_transfer",
    "cosine",
    "entropy",
    "forgetting",
    "incremental_accuracy",
]


def average_accuracy(matrix: ArrayLike, sizes: ArrayLike | None = None) -> float:
    """The mean over tasks, after the last one. `sizes` weighs the tasks."""
    weights = None if sizes is None else np.asarray(sizes)
    return float(np.average(np.asarray(matrix)[-1], weights=weights))


def incremental_accuracy(matrix: ArrayLike, sizes: ArrayLike | None = None) -> float:
    """The accuracy on the tasks so far, averaged over the ends of all tasks, the first included.

    `sizes` weighs the tasks, by their numbers of classes.
    """
    rows = np.asarray(matrix)
    weights = np.tril(np.ones_like(rows) * (1 if sizes is None else np.asarray(sizes)))
    return float(np.average(rows, axis=1, weights=weights).mean())


def backward_transfer(matrix: ArrayLike) -> float:
    """How much earlier tasks gained between their own end and the last task's. Usually < 0."""
    rows = np.asarray(matrix)
    return float((rows[-1] - rows.diagonal())[:-1].mean()) if len(rows) > 1 else 0.0


def forgetting(matrix: ArrayLike) -> float:
    """How far earlier tasks ended below their best, from their own end onwards."""
    rows = np.asarray(matrix)
    return float((np.tril(rows[:-1]).max(0) - rows[-1])[:-1].mean()) if len(rows) > 1 else 0.0


def entropy(energies: Tensor) -> Tensor:
    """The Shannon entropy of p(y | x) in nats, per sample (the supplement's Eq. 21)."""
    return torch.special.entr(torch.softmax(-energies, dim=1)).sum(1)


def cosine(first: Tensor, second: Tensor) -> float:
    """The cosine between two task vectors; 0 if either is zero."""
    first, second = first.double(), second.double()
    lengths = float(first.norm() * second.norm())
    return float(first @ second) / lengths if lengths else 0.0
