"""A saved model that files are taught to, and asked about."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._base.errors import EbmlibError, InputError, notice
from .._base.files import check_writable, held
from .._base.text import printable
from .._data import backbones
from .._data.sources import signature
from ..methods import METHODS
from . import calibration, image_folders, npz_files, table_files
from .columns import as_numbers
from .estimator import ContinualClassifier, fitted_of, with_fitted
from .fitting import Fitted
from .image_files import is_image
from .labels import say_if_alike
from .lessons import as_in, read_lesson, sources_after


@contextmanager
def _changing(path: Path) -> Iterator[Any]:
    """Yields the way to save. Another call waits, and then starts from what this one saved."""
    real = Path(os.path.realpath(path))
    if real.is_dir():
        raise InputError(f"{path} is a folder. The model's file comes first, then the data.")
    if not real.parent.is_dir():
        raise InputError(f"the folder {real.parent} does not exist.")
    check_writable(real.parent, "the folder", "Keep the model elsewhere.")
    with held(
        real.with_name(f"{real.name}.lock"), f"Another process is changing {path}. Waiting for it."
    ):
        before = real.exists() and signature(real)

        def save(model: ContinualClassifier) -> None:
            if before != (real.exists() and signature(real)):
                raise EbmlibError(f"another process changed {path} meanwhile. Run this again.")
            model.save(real)

        yield save


def learn(
    path: Path,
    data: Path,
    device: str,
    label: str | None = None,
    backbone: str | None = None,
    **parameters: Any,
) -> dict[str, Any]:
    with _changing(path) as save:
        model = ContinualClassifier.load(path, None, device, backbone) if path.exists() else None
        earlier = fitted_of(model) if model else None
        columns = earlier.reading.columns if earlier else None
        lesson = read_lesson(data, label := label or (columns.label if columns else None))
        if label and lesson.kind != "table" and not columns:
            raise InputError(
                f"{data} is no table, so it has no column {label!r}. Leave out --label."
            )
        if earlier:
            _check_suits(earlier, lesson.kind, data)
        model = model or _new_model(
            lesson.kind, backbone, device, parameters.get("method", "gaussian")
        )
        _set(model, parameters)
        sources = sources_after(lesson, earlier, data)
        known = set(map(str, earlier.labels.tolist())) if earlier else set()
        say_if_alike(lesson.y, "classes", known)
        X = lesson.X
        if earlier and lesson.kind == "table" and not columns:
            X = as_numbers(X, earlier.columns)
        try:
            model.partial_fit(X, as_in(earlier, lesson.y) if earlier else lesson.y)
        except InputError as error:
            raise InputError(
                str(error).replace("Call `fit` to restart", "Leave it out, or make a new model")
            ) from None
        fitted = fitted_of(model)
        if fitted.reading.columns:
            encoding = replace(fitted.reading.columns, label=label)
            fitted = replace(fitted, reading=replace(fitted.reading, columns=encoding))
        save(with_fitted(model, replace(fitted, sources=sources)))
    counts = Counter(lesson.y)
    return {
        "learned": {name: counts[name] for name in sorted(counts, key=image_folders.natural)},
        "new": sorted(counts.keys() - known, key=image_folders.natural),
        "classes": len(fitted.labels),
        "method": fitted.spec.method,
        "backbone": fitted.spec.backbone,
        "memory": fitted.spec.memory,
        "columns": fitted.reading.columns and fitted.reading.columns.by_kind,
    }


def _new_model(kind: str, backbone: str | None, device: str, method: str) -> ContinualClassifier:
    return ContinualClassifier(
        method,
        0,
        backbone=backbone or (backbones.DEFAULT if kind == "photos" else None),
        shrinkage="auto" if method in METHODS and METHODS[method].approach == "sums" else None,
        encode=kind == "table",
        calibrate=True,
        device=device,
    )


def _set(model: ContinualClassifier, fields: dict[str, Any]) -> None:
    """Fields of `RunSpec` and parameters of the estimator alike."""
    for name, value in fields.items():
        is_sums = model.method in METHODS and METHODS[model.method].approach == "sums"
        name = {"seed": "random_state", "network": "features" if is_sums else name}.get(name, name)
        if name in model.get_params(deep=False).keys() - {"trunk", "settings", "device", "encode"}:
            setattr(model, name, value)
        else:
            model.settings = {**(model.settings or {}), name: value}


def _check_suits(fitted: Fitted, kind: str, data: Path) -> None:
    if fitted.reading.columns and kind != "table":
        raise InputError(f"the model reads tables, and {data} is none.")
    if kind == "table" and (fitted.reading.backbone or len(fitted.shape) > 1):
        raise InputError(f"the model reads images, and {data} is a table.")


def forget(path: Path, names: Sequence[str]) -> int:
    """Returns the number of classes that are left."""
    with _changing(path) as save:
        model = ContinualClassifier.load(path, device="cpu")
        known = {
            unicodedata.normalize("NFC", str(label)): label for label in model.classes_.tolist()
        }
        save(model.forget([known.get(unicodedata.normalize("NFC", name), name) for name in names]))
    return len(model.classes_)


def _inputs(fitted: Fitted, data: Sequence[Path]) -> tuple[list[Any], Any]:
    """What each sample is called, and all of them as the model takes them."""
    for path in data:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    first, is_table = data[0], table_files.is_table(data[0])
    _check_suits(fitted, "table" if is_table and len(data) == 1 else "other", first)
    if len(data) == 1 and (is_table or first.suffix.lower() == ".npz"):
        X = table_files.read(first) if is_table else npz_files.unlabelled(first)
        X = as_numbers(X, fitted.columns) if is_table and not fitted.reading.columns else X
        return list(range(len(X))), fitted.read(X)
    if fitted.reading.columns:
        raise InputError("name one table at a time.")
    files = [
        file
        for path in data
        for file in (image_folders.files_in(path) if path.is_dir() else [path])
    ]
    skipped = {
        file: f"{file} is not an image that Pillow can read."
        for file in files
        if not is_image(file)
    }
    images = [file for file in files if file not in skipped]
    x = (
        fitted.read(images, lambda file, error: skipped.update({file: str(error)}))
        if images
        else ()
    )
    for file in filter(skipped.__contains__, files):
        notice(f"Skipped: {printable(skipped[file])}")
    if not len(x):
        raise InputError(f"{first} has no image that can be read.")
    return [str(file) for file in images if file not in skipped], x


def predict(
    path: Path, data: Sequence[Path], backbone: str | None, device: str, threshold: float | None
) -> list[dict[str, Any]]:
    model = ContinualClassifier.load(path, None, device, backbone)
    fitted = fitted_of(model)
    names, x = _inputs(fitted, data)
    if threshold is None and (threshold := model.novelty_threshold_) is None:
        notice("The model has no threshold for novelty, so `unknown` is empty. Give --threshold.")
    best = fitted.each_chunk(
        x, lambda e: np.column_stack([e.argmin(1), fitted.probabilities(e).max(1)])
    )
    labels = fitted.labels[best[:, 0].astype(int)].tolist()
    return [
        {
            "input": name,
            "label": label,
            "probability": round(probability, 6),
            "novelty": float(f"{novelty:.6g}"),
            "unknown": None if threshold is None else novelty > threshold,
        }
        for name, label, probability, novelty in zip(
            names, labels, best[:, 1].tolist(), calibration.novelty(fitted, x).tolist(), strict=True
        )
    ]
