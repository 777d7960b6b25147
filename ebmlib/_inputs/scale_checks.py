"""Warnings of data that the fixed scale would flatten."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ebmlib._inputs.scaling import Scaler
from ebmlib._util.errors import count, warn

_SAMPLES = 1000
_FEWEST = 5
_FAR = 300  # times a feature's usual deviation; no byte can be that far


def _usual_deviation(x: NDArray) -> NDArray:
    """Each feature's median distance from its median, among the values that differ from it."""
    distances = np.sort(np.abs(x - np.median(x, axis=0)), axis=0)
    zeros = (distances == 0).sum(0)
    return np.take_along_axis(
        distances, np.minimum((zeros + len(x) - 1) // 2, len(x) - 1)[None], 0
    )[0]


def check_scale(
    x: NDArray, scaler: Scaler, is_first: bool, name: str, numeric: Sequence[str] | None
) -> None:
    """`scaler` has already met `x`. In an encoded table, only the `numeric` columns count."""
    span = np.broadcast_to(scaler.span.numpy()[0], x.shape[1:]).ravel()
    if numeric is not None:
        if not numeric:
            return
        x, span = x[:, : len(numeric)], span[: len(numeric)]
    # A spread of rows and features is enough to tell.
    rows = x[:: max(len(x) // _SAMPLES, x.size // 2**22) + 1]
    features = slice(None, None, x[0].size // 2**14 + 1)
    usual = _usual_deviation(rows.reshape(len(rows), -1)[:, features].astype(np.float64))
    span, varies = span[features], usual > 0
    if is_first and scaler.is_per_feature and len(x) < _FEWEST:
        warn(
            f"The first call fixes the scale of every feature, and {name} has only "
            f"{count(len(x), 'sample')}. Start with a few dozen; later calls may be of any size."
        )
    elif len(x) > 1 and not numeric and not varies.any() and (x.min(0) == x.max(0)).all():
        warn(f"All {len(x):,} samples of {name} are identical, so nothing tells them apart.")
    elif (varies & (span == 0)).sum() > varies.sum() / 2:
        warn(
            f"Most features of {name} were constant in the first call, so only the side that they "
            "move to counts. Start again, with a first call that shows their range."
        )
    elif len(x) >= _FEWEST:
        # Among pixels, or other features that share a unit, a few quiet ones do no harm.
        tolerated = 0 if x[0].size <= 100 else 0.2
        if not scaler.is_per_feature and is_first and x.ndim == 2:
            span = np.ptp(x[:, features].astype(np.float64), axis=0)
        elif not scaler.is_per_feature:
            tolerated = 0.9
        is_flattened = varies & (span > _FAR * usual)
        if is_flattened.sum() > tolerated * varies.sum():
            worst = np.argmax(is_flattened * span / np.where(varies, usual, 1))
            feature = np.arange(x[0].size)[features][worst]
            cause = _outlier(x, feature) if is_first else "the first call had a far wider range"
            warn(
                f"Scaling leaves {count(int(is_flattened.sum()), 'feature')} of {name} all but "
                f"constant: in feature {repr(numeric[feature]) if numeric else feature}, {cause}. "
                "Remove sentinels and outliers, or take logarithms."
            )


def _outlier(x: NDArray, feature: int) -> str:
    """Names the value of this feature that lies furthest from its median."""
    values = x.reshape(len(x), -1)[:, feature].astype(np.float64)
    row = np.abs(values - np.median(values)).argmax()
    return f"row {row} has {values[row]:g}"
