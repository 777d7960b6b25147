"""Labels, batches, and the device that they go to."""

import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ebmlib._util.errors import InputError, check_choice, warn

# Labels and indices stay on the CPU, so that choosing among them never waits for a GPU.
Labels = NDArray[np.int64]
Batch = tuple[Tensor, Labels]
Shape = tuple[int, ...]

CPU = torch.device("cpu")

_sent: ContextVar[dict[Hashable, Tensor] | None] = ContextVar("sent", default=None)


def on_host(labels: Any) -> Labels:
    """Class numbers from a tensor, an array or a list."""
    found = np.asarray(labels.detach().cpu() if torch.is_tensor(labels) else labels)
    if found.dtype.kind not in "iub" and (found.dtype.kind != "f" or (found % 1 != 0).any()):
        raise InputError("labels must be whole numbers from 0.")
    return found.astype(np.int64, copy=False)


def distinct(labels: Labels) -> tuple[Labels, Labels]:
    """The distinct labels, and each label's place among them: `np.unique` without its sort."""
    present = np.bincount(labels.ravel()) > 0
    return present.nonzero()[0], (present.cumsum() - 1)[labels]


def _why_too_old() -> str | None:
    """The reason, if this build of PyTorch has no kernels for the GPU."""
    built = [int(number) for number in re.findall(r"sm_(\d+)", str(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability()
    if built and 10 * major + minor < min(built):
        return f"this PyTorch has kernels from sm_{min(built)} on, and the GPU is sm_{major}{minor}"
    return None


def resolve_device(name: str) -> torch.device:
    """The device for `auto`, `cpu` or `cuda`."""
    check_choice("device", name, ("auto", "cpu", "cuda"))
    if name == "cpu":
        return torch.device("cpu")
    obstacle = _why_too_old() if torch.cuda.is_available() else "PyTorch finds no GPU"
    if not obstacle:
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"device 'cuda' was asked for, but {obstacle}. Use cpu or auto.")
    if torch.cuda.is_available():
        warn(f"Using the CPU, since {obstacle}.")
    return torch.device("cpu")


def to_device(array: NDArray, device: torch.device) -> Tensor:
    """Send a small array to the device without waiting for it."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cpu":
        return tensor
    if (sent := _sent.get()) is not None:
        if (key := (array.shape, array.dtype, array.tobytes())) not in sent:
            sent[key] = tensor.to(device)
        return sent[key]
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


@contextmanager
def sending_once() -> Iterator[dict[Hashable, Tensor]]:
    """`to_device` reuses what it has sent. A CUDA graph needs those tensors to stay in place."""
    sent: dict[Hashable, Tensor] = {}
    token = _sent.set(sent)
    try:
        yield sent
    finally:
        _sent.reset(token)


@torch.no_grad()
def are_finite(tensors: Iterable[Tensor]) -> bool:
    """Whether no tensor holds NaN or infinity. This waits for the device."""
    return bool(torch.stack([tensor.sum() for tensor in tensors]).isfinite().all())


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off dropout and BatchNorm updates. A model that is already so is not written to."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
