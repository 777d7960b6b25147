"""A user's features, checked and brought into one form."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from ebmlib._util.errors import InputError

MOST_VALUES = 2**32  # 16 GiB as float32
MOST_FEATURES = 2**20


def check_size(shape: Sequence[int], name: str) -> None:
    """Refuse an array past the manual's limits, before it is copied."""
    for count, limit, what in (
        (math.prod(shape), MOST_VALUES, "values"),
        (math.prod(shape[1:]), MOST_FEATURES, "features per sample"),
    ):
        if count > limit:
            raise InputError(
                f"{name} has {count:,} {what}, past the limit of {limit:,}. "
                "Use fewer or smaller samples."
            )


def chunks(x: NDArray, outputs: int = 1, values: int = 2**20) -> Iterator[slice]:
    """Slices of rows, so that working copies hold about this many `values`."""
    rows = max(values // max(math.prod(x.shape[1:]), outputs // 8), 1)
    return (slice(start, start + rows) for start in range(0, len(x), rows))


def as_array(values: Any, name: str) -> NDArray:
    """A list, tensor or data frame as an array of any type."""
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
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from error
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in size. Make them all alike.") from error


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _as_numbers(x: NDArray, name: str) -> NDArray:
    """An array of objects or text, row by row, so that an error can name its row."""
    numbers = np.empty(x.shape)
    for row, values in enumerate(x):
        try:
            numbers[row] = values
        except (TypeError, ValueError) as error:
            if any(is_missing(value) for value in values.flat if np.ndim(value) == 0):
                numbers[row] = np.nan
                continue
            message = f"row {row} of {name} is not all numbers ({error}). Encode it first."
            raise (TypeError if isinstance(error, TypeError) else InputError)(message) from error
    return numbers


def as_features(values: Any, name: str = "X") -> NDArray:
    """Finite numbers, a row per sample."""
    x = as_array(values, name)
    if x.ndim and not len(x):
        raise InputError(f"{name} has no samples.")
    check_size(x.shape, name)
    # The wording is what scikit-learn's checks look for. Its own messages print the whole array.
    if x.ndim < 2:
        raise InputError(
            f"{name} has shape {x.shape}, but needs a row per sample. "
            "Reshape your data: (-1, 1) for one feature, (1, -1) for one sample."
        )
    if not x.size:
        raise InputError(
            f"{name} has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
        )
    if x.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {name} into real and imaginary parts.")
    if x.dtype.kind in "mM":
        x = np.where(np.isnat(x), np.nan, x.astype(np.int64))
    if x.dtype.kind not in "biuf":
        x = _as_numbers(x, name)
    for rows in chunks(x) if x.dtype.kind == "f" else ():
        if not (finite := np.isfinite(x[rows])).all():
            row = rows.start + np.argwhere(~finite)[0][0]
            raise InputError(
                f"{name} has NaN or infinity in row {row}. Fill it in or drop the row."
            )
    return x
