"""A user's features and labels, checked and brought into one form."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from .._base.errors import InputError

MOST_VALUES = 2**32  # 16 GiB as float32
MOST_FEATURES = 2**20
MOST_CLASSES = 100_000
_CHUNK_VALUES = 2**20


def check_size(shape: Sequence[int], name: str) -> None:
    for count, limit, what in (
        (math.prod(shape), MOST_VALUES, "values"),
        (math.prod(shape[1:]), MOST_FEATURES, "features per sample"),
    ):
        if count > limit:
            raise InputError(
                f"{name} has {count:,} {what}, past the limit of {limit:,}. "
                "Use fewer or smaller samples."
            )


def chunks(x: NDArray) -> Iterator[slice]:
    """Slices of rows, so that working copies stay small."""
    rows = max(_CHUNK_VALUES // math.prod(x.shape[1:]), 1)
    return (slice(start, start + rows) for start in range(0, len(x), rows))


def _as_array(values: Any, name: str) -> NDArray:
    if sparse.issparse(values):
        raise InputError(f"{name} is sparse, and only dense input is supported. Use .toarray().")
    if hasattr(values, "shape"):
        check_size(tuple(values.shape), name)
    if torch.is_tensor(values):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        row = np.argwhere(values.mask)[0][0]
        raise InputError(f"{name} has a masked value in row {row}. Fill it in or drop the row.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in size. Make them all alike.") from error


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _as_numbers(x: NDArray, name: str) -> NDArray:
    numbers = np.empty(x.shape)
    for row, values in enumerate(x):
        try:
            numbers[row] = values
        except (TypeError, ValueError) as error:
            if any(_is_missing(value) for value in values.flat if np.ndim(value) == 0):
                numbers[row] = np.nan
                continue
            message = f"row {row} of {name} is not all numbers ({error}). Encode it first."
            raise (TypeError if isinstance(error, TypeError) else InputError)(message) from error
    return numbers


def _channels_first(x: NDArray) -> NDArray:
    """The channels are the axis beside a square of pixels, or else the shorter end."""
    first, middle, last = x.shape[1:]
    is_last = first == middle if (first == middle) != (middle == last) else last < first
    return np.moveaxis(x, 3, 1) if is_last else x


def as_features(values: Any, name: str = "X") -> NDArray:
    """Finite numbers, a row per sample. Images with channels come back channels first."""
    x = _as_array(values, name)
    if x.ndim and not len(x):
        raise InputError(f"{name} has no samples.")
    if x.ndim < 2:
        raise InputError(
            f"{name} has shape {x.shape}, but needs a row per sample. "
            "Reshape your data: (-1, 1) for one feature, (1, -1) for one sample."
        )
    if not x.size:
        raise InputError(
            f"{name} has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
        )
    check_size(x.shape, name)
    if x.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {name} into real and imaginary parts.")
    if x.dtype.kind not in "biuf":
        x = _as_numbers(x, name)
    for rows in chunks(x) if x.dtype.kind == "f" else ():
        if not (finite := np.isfinite(x[rows])).all():
            row = rows.start + np.argwhere(~finite)[0][0]
            raise InputError(
                f"{name} has NaN or infinity in row {row}. Fill it in or drop the row."
            )
    return _channels_first(x) if x.ndim == 4 else x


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
        if np.ndim(label) or _is_missing(label):
            raise InputError(f"{name} has no single label in row {row}: {label!r}.")
        if isinstance(label, str) != isinstance(y[0], str):
            raise InputError(
                f"{name} mixes text and numbers: row {row} is {label!r}. Use one kind."
            )
    return np.array(y.tolist())


def as_labels(values: Any, samples: int, name: str = "y", features_name: str = "X") -> NDArray:
    """One number or string per sample, from a vector, a column or one-hot rows."""
    if values is None:
        raise InputError("training requires y to be passed, but the target y is None.")
    y = _as_array(values, name)
    if y.dtype.kind == "U" and isinstance(values, list | tuple):
        y = np.array(values, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    if y.ndim == 2:
        is_column = y.shape[1] == 1
        y = y[:, 0] if is_column else _from_one_hot(y, getattr(values, "columns", None), name)
    if y.ndim != 1:
        raise InputError(f"{name} has shape {y.shape}. Give one label per sample.")
    if len(y) != samples:
        raise InputError(f"{features_name} has {samples} samples, but {name} has {len(y)} labels.")
    if y.dtype.kind in "OT":
        y = _from_objects(y, name)
    if y.dtype.kind == "S":
        y = np.char.decode(y, "utf-8", "replace")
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


def check_classes(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise InputError(f"{classes:,} classes are past the limit of {MOST_CLASSES:,}.")


def check_same_kind(labels: NDArray, earlier: NDArray, name: str) -> None:
    if (labels.dtype.kind == "U") != (earlier.dtype.kind == "U"):
        raise InputError(
            f"{name} has labels like {labels[0].item()!r}, but the training labels are like "
            f"{earlier[0].item()!r}. Use text throughout, or numbers throughout."
        )
