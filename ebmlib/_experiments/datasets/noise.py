"""Data with nothing to learn but itself, for measuring capacity (Appendix A.3)."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ebmlib._experiments.datasets.dataset import Dataset, digest
from ebmlib._util.randomness import random_stream

_WORDS = 32 * 32 * 3 // 8  # of 64 bits in an image
# SplitMix64's constants, as signed integers.
_STRIDE, _FIRST, _SECOND = (
    value - 2**64 for value in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _mix(counters: Tensor) -> Tensor:
    """SplitMix64's output for each counter. Products wrap; the masks make the shifts unsigned."""
    state = (counters + 1) * _STRIDE
    for shift, factor in ((30, _FIRST), (27, _SECOND), (31, 1)):
        state ^= (state >> shift) & (2 ** (64 - shift) - 1)
        state *= factor
    return state


def images(numbers: Tensor, dtype: torch.dtype) -> Tensor:
    """Flat images, uniform on -1 to 1. Each follows from its number, so none is ever stored."""
    counters = numbers[:, None] * _WORDS + torch.arange(_WORDS, device=numbers.device)
    return _mix(counters).view(torch.uint8).to(dtype).div_(127.5).sub_(1)


def _labels(count: int) -> np.ndarray:
    """Equally many of ten labels, as near as can be."""
    return random_stream(0, "random labels").permutation(count) % 10


def random_images(samples: Annotated[int, Field(ge=10, le=10**8)]) -> tuple[Dataset, str]:
    """The inputs are image numbers. The test set is the training set."""
    numbers, y = np.arange(samples), _labels(samples)
    sample = images(torch.arange(100), torch.float32).numpy()
    return Dataset(numbers, y, numbers, y, tuple("0123456789")), digest(sample, _labels(100))


def relabelled(data: Dataset) -> Dataset:
    y = _labels(len(data.y_train))
    return replace(data, y_train=y, x_test=data.x_train, y_test=y)
