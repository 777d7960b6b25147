"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from .errors import EbmlibError


def check_writable(folder: Path, role: str, remedy: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"ebmlib")
    except OSError as error:
        raise EbmlibError(
            f"cannot write to {role} {folder}: {error.strerror or error}. {remedy}"
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    # A folder, because safetensors makes temporary files of its own, which a crash leaves behind.
    try:
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
            partial = Path(folder, path.name)
            partial.touch()
            usual_mode = partial.stat().st_mode
            yield partial
            partial.chmod(usual_mode)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise EbmlibError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}. Nothing stored "
            "earlier is harmed. Make room or choose another place, then try again."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(content)


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str]) -> None:
    """Stream a safetensors file, without a second copy in memory."""
    storages: set[int] = set()
    plain = {}
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage().data_ptr()  # the format refuses tied weights
        plain[name] = (tensor.clone() if storage in storages else tensor).contiguous()
        storages.add(storage)
    with _replacing(path) as partial:
        safetensors.torch.save_file(plain, partial, notes)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with safetensors.safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata()  # noqa: SIM118
