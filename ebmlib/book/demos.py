"""Set-up for the live cells."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebmlib._config.build import build_model
from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._experiments.spec import RunSpec, benchmark_of
from ebmlib._util.paths import EMBEDDED


def digits(
    split: str, wanted: Sequence[int] = range(10), limit: int | None = None
) -> tuple[Tensor, Tensor]:
    """MNIST's images of these digits, from 0 to 1, and their labels. `limit` spreads evenly."""
    x, y = (getattr(mnist(), f"{name}_{split}") for name in "xy")
    rows = np.flatnonzero(np.isin(y, wanted))
    rows = rows[np.arange(limit) * len(rows) // limit] if limit else rows
    return torch.tensor(x[rows], dtype=torch.float32) / 255, torch.tensor(y[rows])


def parameter_count(spec: RunSpec, inputs: int, classes: int) -> int:
    """Of the spec's network, for this many inputs and classes."""
    model = build_model(dict(spec), benchmark_of(spec).defaults, (inputs,))
    model.grow(classes)
    return sum(parameter.numel() for parameter in model.parameters())


def stored_json(name: str) -> Any:
    """A JSON file of the folder `data`."""
    return json.loads((EMBEDDED / name).read_text())
