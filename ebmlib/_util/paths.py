"""Where the book, the embedded data and the user's files are."""

import os
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parents[1]

# A wheel carries the book inside the package; a checkout has it next to the package.
IS_BUNDLED = (_PACKAGE / "_bundle").is_dir()
ROOT = _PACKAGE / "_bundle" if IS_BUNDLED else _PACKAGE.parent
EMBEDDED = ROOT / "data"
PUBLISHED_RUNS = EMBEDDED / "runs"


def _user_folder(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or user_cache_path("ebmlib") / name).expanduser()


def data_folder() -> Path:
    return _user_folder("EBMLIB_DATA", "data")


def store_folder() -> Path:
    return _user_folder("EBMLIB_STORE", "runs")


def git(*arguments: str) -> str:
    """What Git prints in the checkout. Raises `OSError` if there is no Git."""
    command = ["git", "-C", str(ROOT), *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
