"""Labels, batches, and the device that they go to."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .errors import InputError, check_choice

# Labels and indices stay on the CPU, so that choosing among them never waits for a GPU.
Labels = NDArray[np.int64]
Batch = tuple[Tensor, Labels]
Shape = tuple[int, ...]


def distinct(labels: Labels) -> tuple[Labels, Labels]:
    """`np.unique` with the inverse, without its sort."""
    present = np.bincount(labels.ravel()) > 0
    return present.nonzero()[0], (present.cumsum() - 1)[labels]


def resolve_device(name: str) -> torch.device:
    check_choice("device", name, ("auto", "cpu", "cuda"))
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device 'cuda' was asked for, but PyTorch finds no GPU. Use cpu or auto.")
    return torch.device("cpu")


def to_device(array: NDArray, device: torch.device) -> Tensor:
    """Send a small array to the device without waiting for it."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cpu":
        return tensor
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off dropout and BatchNorm updates, then give each module its mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes:
            module.training = mode
