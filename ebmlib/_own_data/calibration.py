"""A fitted model's novelty scores, and what each call teaches about its confidence."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.host import isolated
from .._base.randomness import random_stream
from .._base.tensors import Labels, to_device
from .arrays import chunks
from .fitting import Fitted
from .trust import Centres, Trust

_CALIBRATION_SAMPLES = 1000  # of each call


def _pieces(x: NDArray, classes: int) -> Iterator[slice]:
    return chunks(x, 8 * max(classes, 2048))  # features may be many where inputs are few


def _points(fitted: Fitted, x: NDArray) -> NDArray:
    """Where novelty is measured: the backbone's features, the learner's, or the inputs."""
    if fitted.reading.backbone:
        return x
    scaled, sums = fitted.scaling.apply(x), fitted.learner.sums
    return sums.features(to_device(scaled, sums.device)).cpu().numpy() if sums else scaled


def _novelty(fitted: Fitted, x: NDArray, left_out: Labels | None = None) -> NDArray:
    sums = fitted.learner.sums
    centres = fitted.centres or (sums and Centres(sums.counts, sums.means.cpu().numpy()))
    assert centres
    # Features tell more by their direction than by their length. Bare inputs have no origin.
    are_features = fitted.reading.backbone or (sums and fitted.spec.network != "raw")
    return centres.novelty(_points(fitted, x), "cosine" if are_features else "euclidean", left_out)


def novelty(fitted: Fitted, X: Any) -> NDArray:
    if not (fitted.centres or fitted.learner.sums):
        return fitted.each_chunk(X, lambda energies: energies.min(1))
    with isolated(fitted.learner.device):
        x = fitted.conform(X)
        return np.concatenate(
            [_novelty(fitted, x[rows]) for rows in _pieces(x, len(fitted.labels))]
        )


def calibrated(fitted: Fitted, x: NDArray, y: Labels) -> Fitted:
    """After training on these samples."""
    sums, trust, centres = fitted.predictor.sums, fitted.trust or Trust(), fitted.centres
    if fitted.reading.backbone or not sums:
        centres = (centres or Centres()).after(_points(fitted, x), y)
    fitted, counts = replace(fitted, centres=centres), vars(centres or sums)["counts"]
    usable = np.flatnonzero(counts[y] > 1)
    chosen = random_stream(fitted.spec.seed, "calibration").permutation(usable)[
        :_CALIBRATION_SAMPLES
    ]
    for rows in (chosen[piece] for piece in _pieces(x[chosen], len(fitted.arrived))):
        inputs = to_device(fitted.scaling.apply(x[rows]), fitted.learner.device)
        margins = sums.margins_left_out(inputs, y[rows]).cpu().numpy() if sums else None
        novelties = _novelty(fitted, x[rows], y[rows])
        trust = trust.after(
            novelties, y[rows], margins, len(usable) / len(chosen), float(counts.sum())
        )
    return replace(fitted, trust=trust)
