"""Set-up for the live cells."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base.paths import EMBEDDED
from .._data.datasets import mnist
from .._runs.approaches import build_model
from .._runs.spec import RunSpec


def digits(
    split: str, wanted: Sequence[int] = range(10), limit: int | None = None
) -> tuple[Tensor, Tensor]:
    """MNIST's images of these digits, from 0 to 1, and their labels. `limit` spreads evenly."""
    x, y = (getattr(mnist(), f"{name}_{split}") for name in "xy")
    rows = np.flatnonzero(np.isin(y, wanted))
    rows = rows[np.arange(limit) * len(rows) // limit] if limit else rows
    return torch.tensor(x[rows], dtype=torch.float32) / 255, torch.tensor(y[rows])


def parameter_count(spec: RunSpec, inputs: int, classes: int) -> int:
    model = build_model(spec, (inputs,))
    model.grow(classes)
    return sum(parameter.numel() for parameter in model.parameters())


def stored_json(name: str) -> Any:
    return json.loads((EMBEDDED / name).read_text())
