"""Writing files so that a crash or a full disk leaves the old one whole."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from glob import escape
from pathlib import Path

import safetensors.torch
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from torch import Tensor

from ebmlib._util.errors import EbmlibError, log


def check_writable(folder: Path, role: str, remedy: str) -> None:
    """Make the folder and try it, so that a long computation does not fail at its end."""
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
    """Yields a temporary file, which replaces `path` once it is written whole."""
    # A folder, because safetensors makes temporary files of its own, which a crash leaves behind.
    try:
        path = Path(os.path.realpath(path))  # write through a symbolic link
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", path.parent) as folder:
            partial = Path(folder, path.name)
            partial.touch()
            usual = (path if path.is_file() else partial).stat()
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if usual.st_nlink > 1:  # only writing in place keeps hard links
                shutil.copyfile(partial, path)
                return
            with suppress(AttributeError, OSError):
                os.chown(partial, usual.st_uid, usual.st_gid)
            partial.chmod(usual.st_mode)
            partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise EbmlibError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}. Nothing stored "
            "earlier is harmed. Make room or choose another place, then try again."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    with _replacing(path) as partial:
        partial.write_bytes(content)


def _checksum(tensors: Mapping[str, Tensor], notes: Mapping[str, str]) -> str:
    hasher = hashlib.sha256(json.dumps(notes, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            hasher.update(tensor.detach().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str]) -> None:
    """Stream a safetensors file with a checksum, without a second copy in memory."""
    storages: set[int] = set()
    plain = {}
    for name, tensor in tensors.items():
        storage = tensor.untyped_storage().data_ptr()  # the format refuses tied weights
        plain[name] = (tensor.clone() if storage in storages else tensor).cpu().contiguous()
        storages.add(storage)
    with _replacing(path) as partial:
        safetensors.torch.save_file(plain, partial, notes | {"checksum": _checksum(plain, notes)})


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A safetensors file's tensors and notes. Raises `ValueError` if it fails its checksum."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            notes = file.metadata() or {}
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(error) from error
    covered = {name: text for name, text in notes.items() if name != "checksum"}
    if "checksum" in notes and notes["checksum"] != _checksum(tensors, covered):
        raise ValueError("its checksum does not match")
    return tensors, notes


@contextmanager
def locked(path: Path, waiting: str) -> Iterator[None]:
    """Hold a lock against other processes. The system frees it if this one dies.

    Holding `NAME.lock` also clears what a dead holder left half written of `NAME.*`.

    Where the disk has no such locks, this goes on without one: a marker file in its place would
    outlive a dead host.
    """
    if not _has_locks(path.parent):
        log.warning("%s has no file locks, so two processes may do the same work.", path.parent)
        yield
        return
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning(waiting)
        lock.acquire(poll_interval=0.2)
    except OSError as error:
        raise EbmlibError(f"cannot write {path}: {error.strerror}.") from error
    try:
        for leftover in path.parent.glob(f"{escape(path.stem)}.*.partial"):
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def _has_locks(folder: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        return True
    return False
