"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from ._core import EbmlibError


def check_writable(folder: Path, role: str, remedy: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"ebmlib")
    except OSError as error:
        raise EbmlibError(
            f"cannot write to {role} {folder}: {error.strerror or error}. {remedy}"
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise EbmlibError(
            f"cannot write {path}: {error.strerror or error}. Nothing stored earlier is harmed. "
            "Make room or choose another place, then repeat the command."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()
