"""Files in the user's data folder: fetching them, and knowing when one has been replaced."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tqdm import tqdm

from .._base.errors import EbmlibError, log
from .._base.files import write_atomically
from .._base.paths import store_folder


def download(url: str, target: Path, md5: str | None, remedy: str) -> Path:
    log.warning("Downloading %s", target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            arriving, hasher = Path(folder, target.name), hashlib.md5(usedforsecurity=False)
            with urlopen(url, timeout=10) as source, arriving.open("wb") as file:
                bar = tqdm(total=source.length, unit="B", unit_scale=True, disable=None)
                while part := source.read(2**20):
                    hasher.update(part)
                    bar.update(file.write(part))
                bar.close()
            if source.length or md5 not in (None, hasher.hexdigest()):
                raise OSError("it is cut off, or its checksum differs")
            return arriving.replace(target)
    except (OSError, HTTPException) as error:
        raise EbmlibError(
            f"{target.name} is missing and its download failed ({error}). {remedy}"
        ) from error


def signature(path: Path) -> str:
    """Changes whenever the file, or a file in the folder, is written or replaced."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    facts = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    return hashlib.sha256(f"{path.resolve()}{facts}".encode()).hexdigest()[:24]


_KNOWN: dict[str, str] = {}


def remembered(path: Path, fingerprint: Callable[[], str], on_disk: bool = False) -> str:
    """A file's fingerprint, computed once for each version of the file."""
    if (version := signature(path)) not in _KNOWN:
        note = store_folder() / f"{version}.source"
        known = note.read_text(errors="replace") if on_disk and note.is_file() else ""
        _KNOWN[version] = known or fingerprint()
        if on_disk and not known:
            with suppress(OSError, EbmlibError):  # it only saves a few seconds next time
                note.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(note, _KNOWN[version].encode())
    return _KNOWN[version]
