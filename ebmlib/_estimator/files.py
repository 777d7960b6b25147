"""The estimator's way with files: what to learn from one, and what to say about each."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebmlib._estimator.fitted import Fitted
from ebmlib._estimator.fitting import fit_task
from ebmlib._estimator.settings import Parameters
from ebmlib._inputs.image_files import is_image
from ebmlib._inputs.image_folders import all_files, natural_key
from ebmlib._inputs.labels import warn_if_alike
from ebmlib._inputs.loading import Kind, LabelledData, kind_of, load
from ebmlib._inputs.preprocessor import Preprocessor
from ebmlib._inputs.table_encoder import as_numbers
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.text import printable

_HASHES_KEPT = 8  # a class's lowest hashes in one file, which stand for all of its samples there


def _check_suits(preprocessor: Preprocessor, kind: Kind, path: Path) -> None:
    if preprocessor.table_encoder and kind != "table":
        raise InputError(f"the model reads tables, and {path} is none.")
    if kind == "table" and (preprocessor.backbone or len(preprocessor.shape) > 1):
        raise InputError(f"the model reads images, and {path} is a table.")


def fit_file(
    parameters: Parameters, earlier: Fitted | None, path: Path, label: str | None
) -> tuple[Fitted, dict[str, Any]]:
    """The model after learning this file or folder, and a summary of what it learned."""
    encoder = earlier.preprocessor.table_encoder if earlier else None
    label = label or (encoder.label if encoder else None)
    if earlier:
        _check_suits(earlier.preprocessor, kind_of(path), path)
    data = load(path, label)
    if others := sorted(data.splits.keys() - {"train"}):
        warn(f"Learning the training split of {path}, and not {listed(others)}.")
    X, labels = data.splits["train"]
    classes, places = np.unique(labels, return_inverse=True)
    names = np.array(data.class_names(classes), dtype=object)[places].tolist()

    known = set(map(str, earlier.labels.tolist())) if earlier else set()
    warn_if_alike(names, "classes", known)
    sources = _sources_with(earlier, data, names)
    if data.kind == "table" and not (encoder if earlier else parameters["encode"]):
        X = as_numbers(X, earlier.preprocessor.columns if earlier else None)
    fitted = fit_task(parameters, earlier, X, _as_labels_of(earlier, names) if earlier else names)

    preprocessor = fitted.preprocessor
    if encoder := preprocessor.table_encoder:  # so that the next file needs no `label`
        preprocessor = replace(preprocessor, table_encoder=replace(encoder, label=label))
    counts = Counter(names)
    summary = {
        "learned": {name: counts[name] for name in sorted(counts, key=natural_key)},
        "new": sorted(counts.keys() - known, key=natural_key),
        "classes": len(fitted.labels),
        "method": fitted.settings["method"],
        "backbone": preprocessor.backbone,
        "memory": fitted.settings.get("memory"),
        "columns": encoder.by_kind if encoder else None,
    }
    return replace(fitted, preprocessor=preprocessor, sources=sources), summary


def _as_labels_of(fitted: Fitted, names: Sequence[str]) -> list[Any]:
    """A file's labels are text. A model that was made in Python may have numbers."""
    if fitted.seen_labels.dtype.kind == "U":
        return list(names)
    known = {str(label): label for label in fitted.labels.tolist()}
    with suppress(ValueError):
        return [known[name] if name in known else int(name) for name in names]
    return [known.get(name, name) for name in names]


def _contents(data: LabelledData) -> Iterator[bytes]:
    """Each training sample's bytes."""
    X, _ = data.splits["train"]
    if data.kind == "table":
        rows = X[sorted(X.columns, key=str)].itertuples(index=False)
        yield from ("\0".join(map(str, row)).encode() for row in rows)
    elif data.kind == "arrays":
        yield from (row.tobytes() for row in X)
    else:
        try:
            yield from map(Path.read_bytes, X)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from error


def _sources_with(
    earlier: Fitted | None, data: LabelledData, names: Sequence[str]
) -> dict[str, list[list[int]]]:
    """`Fitted.sources` with this file's hashes. It warns of samples that were learned before."""
    hashes = [int(hashlib.sha256(content).hexdigest()[:12], 16) for content in _contents(data)]
    sources, given = dict(earlier.sources) if earlier else {}, set(hashes)
    if again := [name for name, files in sources.items() if any(map(given.issuperset, files))]:
        warn(
            f"The model has learned these samples of {listed(again)} in {data.path} before. They "
            "now count twice."
        )
    by_class = defaultdict(set)
    for name, sample_hash in zip(names, hashes, strict=True):
        by_class[name].add(sample_hash)
    for name, of_class in by_class.items():
        sources[name] = [*sources.get(name, ()), sorted(of_class)[:_HASHES_KEPT]]
    return sources


def predict_files(
    fitted: Fitted, paths: Sequence[Path], threshold: float | None
) -> list[dict[str, Any]]:
    """A row for each sample. The files are decoded once, for the energies and the novelty."""
    names, x = _samples(fitted, paths)

    def most_likely(energies: NDArray) -> NDArray:
        return np.column_stack([energies.argmin(1), fitted.probabilities(energies).max(1)])

    places, probabilities = fitted.map_energies(x, most_likely).T
    labels, novelties = fitted.labels[places.astype(int)], fitted.novelty(x)
    return [
        {
            "input": name,
            "label": label,
            "probability": round(probability, 6),
            "novelty": float(f"{novelty:.6g}"),
            "unknown": None if threshold is None else novelty > threshold,
        }
        for name, label, probability, novelty in zip(
            names, labels.tolist(), probabilities.tolist(), novelties.tolist(), strict=True
        )
    ]


def _samples(fitted: Fitted, paths: Sequence[Path]) -> tuple[Sequence[Any], NDArray]:
    """What each sample is called, and all of them as the model takes them."""
    preprocessor = fitted.preprocessor
    kinds = [kind_of(path) for path in paths]
    if len(paths) > 1:
        if preprocessor.table_encoder:
            raise InputError("the model reads tables. Name one table at a time.")
        return _photos(fitted, all_files(paths), paths[0])
    _check_suits(preprocessor, kinds[0], paths[0])
    X, _ = load(paths[0], labelled=False).splits["train"]
    if kinds[0] == "photos":
        return _photos(fitted, X, paths[0])
    if kinds[0] == "table" and not preprocessor.table_encoder:
        X = as_numbers(X, preprocessor.columns)
    return range(len(X)), preprocessor.read(X, fitted.learner.device)


def _photos(fitted: Fitted, files: list[Path], source: Path) -> tuple[list[str], NDArray]:
    """The same for image files. One that cannot be read is left out, with a warning."""
    skipped = {
        file: f"{file} is not an image that Pillow can read."
        for file in files
        if not is_image(file)
    }

    def skip(file: Path, error: InputError) -> None:
        skipped[file] = str(error)

    images = [file for file in files if file not in skipped]
    decoded = fitted.preprocessor.decode(images, fitted.learner.device, skip) if images else []
    for file in files:
        if file in skipped:
            warn(f"Skipped: {printable(skipped[file])}")
    if not len(decoded):
        raise InputError(f"{source} has no image that can be read.")
    names = [str(file) for file in images if file not in skipped]
    return names, fitted.preprocessor.arrange(decoded)
