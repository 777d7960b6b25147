"""Notices for data that the fixed scale would flatten."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._base.errors import count, notice
from .scaling import Scaling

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
    x: NDArray,
    scaling: Scaling,
    is_first: bool,
    name: str = "X",
    numeric: Sequence[str] | None = None,
) -> None:
    """`scaling` has already met `x`. In an encoded table, only the `numeric` columns count."""
    if numeric is not None:
        if not numeric:
            return
        x, scaling = x[:, : len(numeric)], replace(scaling, span=scaling.span[:, : len(numeric)])
    rows = x[:: max(len(x) // _SAMPLES, x.size // 2**22) + 1]
    columns = slice(None, None, x[0].size // 2**14 + 1)
    sample = rows.reshape(len(rows), -1)[:, columns].astype(np.float64)
    span = np.broadcast_to(scaling.span[0], x.shape[1:]).ravel()[columns]
    usual = _usual_deviation(sample)
    varies = usual > 0
    if is_first and scaling.per_feature and len(x) < _FEWEST:
        notice(
            f"The first call fixes the scale of every feature, and {name} has only "
            f"{count(len(x), 'sample')}. Start with a few dozen; later calls may be of any size."
        )
    elif len(x) > 1 and not numeric and not varies.any() and (x.min(0) == x.max(0)).all():
        notice(f"All {len(x):,} samples of {name} are identical, so nothing tells them apart.")
    elif (varies & (span == 0)).sum() > varies.sum() / 2:
        notice(
            f"Most features of {name} were constant in the first call, so only the side that they "
            "move to counts. Start again, with a first call that shows their range."
        )
    elif len(x) >= _FEWEST:
        if is_first and not scaling.per_feature and x.ndim == 2:
            span = np.ptp(x[:, columns].astype(np.float64), axis=0)
        flat = varies & (span > _FAR * usual)
        # Among pixels, or other features that share a unit, a few quiet ones do no harm.
        share = 0 if x[0].size <= 100 else 0.2
        if (
            flat.sum()
            > (share if scaling.per_feature or (is_first and x.ndim == 2) else 0.9) * varies.sum()
        ):
            feature = np.arange(x[0].size)[columns][
                np.argmax(flat * span / np.where(varies, usual, 1))
            ]
            values = x[(slice(None), *np.unravel_index(feature, x.shape[1:]))].astype(np.float64)
            row = np.abs(values - np.median(values)).argmax()
            cause = (
                f"row {row} has {values[row]:g}"
                if is_first
                else "the first call had a far wider range"
            )
            notice(
                f"Scaling leaves {count(int(flat.sum()), 'feature')} of {name} all "
                "but constant: in feature "
                f"{repr(numeric[feature]) if numeric else feature}, {cause}. Remove sentinels and "
                "outliers, or take logarithms."
            )
