"""A user's labels: checked, numbered, and given back as they came."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning

from ebmlib._inputs.arrays import as_array, is_missing
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.tensors import Labels

MOST_CLASSES = 100_000


def _from_one_hot(y: NDArray, columns: Any, name: str) -> NDArray:
    ones = y == 1
    wrong = (ones.sum(1) != 1) | ~(ones | (y == 0)).all(1)
    if wrong.any():
        raise InputError(
            f"{name} has {y.shape[1]} columns, but row {wrong.argmax()} is not one-hot. "
            "Give one label per sample."
        )
    return ones.argmax(1) if columns is None else np.asarray(columns)[ones.argmax(1)]


def _from_objects(y: NDArray, name: str) -> NDArray:
    for row, label in enumerate(y):
        if np.ndim(label) or is_missing(label):
            raise InputError(f"{name} has no single label in row {row}: {label!r}.")
        if isinstance(label, str) != isinstance(y[0], str):
            raise InputError(
                f"{name} mixes text and numbers: row {row} is {label!r}. Use one kind."
            )
    labels = np.array(y.tolist())
    if labels.dtype.kind != "O" and (changed := labels.astype(object) != y).any():
        row = changed.argmax()
        raise InputError(f"{name} has a label that an array cannot hold: row {row} is {y[row]!r}.")
    return labels


def as_labels(
    values: Any, samples: int, name: str = "y", features_name: str = "X", one_hot: bool = False
) -> NDArray:
    """One number or string per sample, from a vector, a column or one-hot rows.

    With `one_hot`, a frame of a single column of ones is one-hot too.
    """
    if values is None:
        raise InputError("training requires y to be passed, but the target y is None.")
    y = as_array(values, name)
    is_plain_list = isinstance(values, list | tuple) and not any(map(torch.is_tensor, values[:1]))
    if is_plain_list and y.ndim == 1 and y.dtype.kind in "Uf":
        y = np.array(values, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    if y.ndim == 2:
        columns = getattr(values, "columns", None)
        is_column = y.shape[1] == 1 and not (one_hot and columns is not None and (y == 1).all())
        y = y[:, 0] if is_column else _from_one_hot(y, columns, name)
    if y.ndim != 1:
        raise InputError(f"{name} has shape {y.shape}. Give one label per sample.")
    if len(y) != samples:
        raise InputError(f"{features_name} has {samples} samples, but {name} has {len(y)} labels.")
    return _as_numbers_or_text(y, name)


def _as_numbers_or_text(y: NDArray, name: str) -> NDArray:
    """Whole numbers or strings. Anything else is no class."""
    if y.dtype.kind in "OT":
        y = _from_objects(y, name)
    if y.dtype.kind == "S":
        y = np.char.decode(y, "utf-8", "surrogateescape")
    if y.dtype.kind not in "biufU":
        raise InputError(f"Unknown label type: {name} holds {y.dtype}. Use numbers or strings.")
    if y.dtype.kind == "f":
        if not (finite := np.isfinite(y)).all():
            raise InputError(f"{name} has NaN or infinity in row {finite.argmin()}. Drop the row.")
        if (fractional := y != y.round()).any():
            row = fractional.argmax()
            raise InputError(
                f"Unknown label type: {name} is continuous (row {row} is {y[row]}). Give classes."
            )
    return y


def warn_if_alike(names: Iterable[str], what: str, earlier: Collection[str] = ()) -> None:
    """Names that differ only in case, width or a full stop are seldom meant to differ."""
    groups = defaultdict(list)
    for name in dict.fromkeys([*earlier, *names]):
        groups[unicodedata.normalize("NFKC", name).casefold().rstrip(". ")].append(name)
    for key, group in groups.items():
        # "a" and "A" may be letters.
        if len(key) > 1 and len(group) > 1 and group[-1] not in earlier:
            warn(
                f"These count as different {what}: {listed(group)}. If they are one, spell them "
                "alike."
            )


def check_classes(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise InputError(f"{classes:,} classes are past the limit of {MOST_CLASSES:,}.")


def check_same_kind(labels: NDArray, earlier: NDArray, name: str) -> None:
    """Refuse text after numbers, and numbers after text."""
    if (labels.dtype.kind == "U") != (earlier.dtype.kind == "U"):
        raise InputError(
            f"{name} has labels like {labels[0].item()!r}, but the training labels are like "
            f"{earlier[0].item()!r}. Use text throughout, or numbers throughout."
        )


def joined(earlier: NDArray, labels: NDArray, name: str = "y") -> NDArray:
    """Both, in the earlier ones' type where it can hold them. NumPy would make floats."""
    if not len(earlier) or not len(labels):
        return labels if len(labels) else earlier
    check_same_kind(labels, earlier, name)
    if (earlier.dtype == bool) != (labels.dtype == bool):
        warn(
            f"{name} mixes truth values and numbers across calls. True counts as 1, and False as 0."
        )
    both = np.concatenate([earlier, labels])
    if both.dtype.kind != "f" or earlier.dtype.kind == labels.dtype.kind == "f":
        return both
    exact = [int(label) for label in (*earlier, *labels)]
    for dtype in (earlier.dtype, np.int64, np.uint64):
        with suppress(OverflowError):
            if (both := np.array(exact, dtype)).tolist() == exact:
                return both
    raise InputError(f"{name} and the earlier labels fit no one type of number. Use text.")


def one_hot_width(values: Any, earlier: int) -> int:
    """The columns of the one-hot labels so far, or 0. It warns where a call casts doubt."""
    y, is_frame = as_array(values, "y"), hasattr(values, "columns")
    if y.ndim != 2:
        return earlier
    if y.shape[1] > 1:
        if earlier not in (0, y.shape[1]) and not is_frame:
            warn(
                f"y is one-hot with {y.shape[1]} columns, and had {earlier} before. A column's "
                "number is its class in every call. If that is wrong, pass the labels themselves."
            )
        return y.shape[1]
    if y.dtype.kind in "biuf" and (y == 1).all() and is_frame != bool(earlier):
        warn(
            "y is a single column of ones, which is read as the label 1. If it is one-hot, pass "
            "the labels themselves."
        )
    elif not (is_frame and earlier):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return earlier


def are_bytes(values: Any) -> bool:
    return isinstance(as_array(values, "y").flat[0], bytes)


def numbered(labels: NDArray, earlier: NDArray) -> tuple[Labels, NDArray]:
    """Number labels by first appearance, so that what they are called cannot matter.

    Returns the numbers, and all labels so far in the order of their numbers.
    """
    distinct, first, inverse = np.unique(
        joined(earlier, labels), return_index=True, return_inverse=True
    )
    check_classes(len(distinct))
    order = np.argsort(first)
    return np.argsort(order)[inverse[len(earlier) :]], distinct[order]
