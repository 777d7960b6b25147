"""Fetching a file that the data folder lacks."""

import sys
from pathlib import Path

from ebmlib._util.errors import EbmlibError


def download(url: str, target: Path, checksum: str | None, remedy: str) -> Path:
    """`checksum` is as in `md5:…`. The file appears only once it is whole and has passed."""
    import pooch

    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=10)
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, downloader=fetch))
    except (OSError, ValueError) as error:
        raise EbmlibError(
            f"{target.name} is missing and its download failed ({error}). {remedy}"
        ) from error
