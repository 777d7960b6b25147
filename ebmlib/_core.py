"""Errors, named random streams and devices: what every other module shares."""

import difflib
import hashlib
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray
from torch import Tensor, nn

# Labels and indices stay on the CPU, so that choosing among them never waits for a GPU.
Labels = NDArray[np.int64]
Batch = tuple[Tensor, Labels]

log = logging.getLogger("ebmlib")


class EbmlibError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class InputError(EbmlibError, ValueError):
    """An argument, setting or data set that ebmlib refuses."""


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    if isinstance(name, str) and name in choices:
        return
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class _HashedSeed(ISeedSequence):
    """Several times cheaper than NumPy's own seeding, which matters once per step."""

    def __init__(self, *parts: object) -> None:
        self.text = "/".join(map(str, parts)).encode()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray:
        words = np.dtype(dtype)
        return np.frombuffer(hashlib.shake_128(self.text).digest(n_words * words.itemsize), words)


def random_stream(seed: int, name: str, *counters: int) -> np.random.Generator:
    """Random numbers that depend on the arguments alone.

    Nothing carries over between draws, so a probe cannot disturb training, and a checkpoint
    needs only the step number.
    """
    hashed: Any = _HashedSeed(seed, name, *counters)
    return np.random.Generator(np.random.PCG64(hashed))


def derived_seed(seed: int, name: str, *counters: int) -> int:
    return int(random_stream(seed, name, *counters).integers(2**63))


def torch_stream(seed: int, name: str, *counters: int, device: str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, name, *counters))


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
