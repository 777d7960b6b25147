"""A file or folder as samples to learn from, and whether a model has had them before."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._base.errors import InputError, listed, notice
from . import image_folders, npz_files, table_files
from .fitting import Fitted

_MARKS = 8  # a class's lowest hashes in one call, which stand for all of its samples there


@dataclass(frozen=True)
class Lesson:
    X: Any
    y: list[Any]
    hashes: list[int]
    kind: str


def _hashes(contents: Iterable[bytes]) -> list[int]:
    return [int(hashlib.sha256(content).hexdigest()[:12], 16) for content in contents]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def read_lesson(path: Path, label: str | None) -> Lesson:
    if not path.exists():
        raise InputError(f"{path} does not exist. {npz_files.SUPPORTED}")
    if table_files.is_table(path):
        frame, y = table_files.split_label(table_files.read(path), label, str(path))
        rows = frame[sorted(frame.columns, key=str)].itertuples(index=False)
        return Lesson(frame, y, _hashes("\0".join(map(str, row)).encode() for row in rows), "table")
    splits: Any = image_folders.labelled_files(path) if path.is_dir() else npz_files.read(path)
    if others := sorted(splits.keys() - {"train"}):
        notice(f"Learning the training split of {path}, and not {listed(others)}.")
    if path.is_dir():
        paths, names = zip(*splits["train"], strict=True)
        return Lesson(list(paths), list(names), _hashes(map(_content, paths)), "photos")
    x, labels = splits["train"]
    distinct, places = np.unique(labels, return_inverse=True)
    y = np.array(npz_files.class_names(path, distinct))[places].tolist()
    return Lesson(x, y, _hashes(row.tobytes() for row in x), "arrays")


def as_in(fitted: Fitted, names: Sequence[str]) -> list[Any]:
    """A file's labels are text. A model that was made in Python may have numbers."""
    if fitted.arrived.dtype.kind == "U":
        return list(names)
    known = {str(label): label for label in fitted.labels.tolist()}
    with suppress(ValueError):
        return [known[name] if name in known else int(name) for name in names]
    return [known.get(name, name) for name in names]


def sources_after(lesson: Lesson, earlier: Fitted | None, path: Path) -> dict[str, list[list[int]]]:
    sources, by_class = dict(earlier.sources) if earlier else {}, defaultdict(set)
    given = set(lesson.hashes)
    if again := [name for name, calls in sources.items() if any(map(given.issuperset, calls))]:
        notice(
            f"The model has learned these samples of {listed(again)} in {path} before. They now "
            "count twice."
        )
    for name, mark in zip(lesson.y, lesson.hashes, strict=True):
        by_class[name].add(mark)
    for name, marks in by_class.items():
        sources[name] = [*sources.get(name, ()), sorted(marks)[:_MARKS]]
    return sources
