"""Knowing when a file has been replaced."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ebmlib._util.errors import EbmlibError
from ebmlib._util.files import write_atomically
from ebmlib._util.paths import store_folder


def signature(path: Path) -> str:
    """Changes whenever the file, or a file in the folder, is written or replaced."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    facts = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    return hashlib.sha256(f"{path.resolve()}{facts}".encode()).hexdigest()[:24]


_KNOWN: dict[str, str] = {}


def cached_fingerprint(path: Path, fingerprint: Callable[[], str], on_disk: bool = False) -> str:
    """A file's fingerprint, computed once for each version of the file.

    With `on_disk` it is kept in the store, for other processes too.
    """
    if (version := signature(path)) not in _KNOWN:
        note = store_folder() / f"{version}.source"
        known = note.read_text(errors="replace") if on_disk and note.is_file() else ""
        _KNOWN[version] = known or fingerprint()
        if on_disk and not known:
            with suppress(OSError, EbmlibError):  # it only saves a few seconds next time
                note.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(note, _KNOWN[version].encode())
    return _KNOWN[version]
