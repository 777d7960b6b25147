"""Novelty: the distance from a sample to the nearest class mean."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ebmlib._util.machine import check_memory
from ebmlib._util.tensors import Labels


@dataclass(frozen=True, eq=False)
class ClassMeans:
    """Each class's count and mean, by the learner's numbers."""

    counts: NDArray = field(default_factory=lambda: np.empty(0))
    means: NDArray = field(default_factory=lambda: np.empty(0))  # [class, feature]

    def updated(self, x: NDArray, y: Labels) -> Self:
        """With these samples too."""
        x, size = x.reshape(len(x), -1), max(len(self.counts), y.max() + 1)
        check_memory(
            24 * size * x.shape[1], f"the means of {size:,} classes", "Leave out `calibrate`."
        )
        counts, sums = np.bincount(y, minlength=size).astype(float), np.zeros((size, x.shape[1]))
        np.add.at(sums, y, x)
        if known := len(self.counts):
            sums[:known] += self.counts[:, None] * self.means
            counts[:known] += self.counts
        return type(self)(counts, sums / counts.clip(min=1)[:, None])

    def without(self, labels: Labels) -> Self:
        """With these classes erased."""
        is_kept = ~np.isin(np.arange(len(self.counts)), labels)
        return type(self)(self.counts * is_kept, self.means * is_kept[:, None])

    def novelty(self, x: NDArray, metric: str, left_out: Labels | None = None) -> NDArray:
        """The distance to the nearest mean. Given their labels, samples are left out of theirs."""
        x, seen = x.reshape(len(x), -1), np.flatnonzero(self.counts)
        distances = cdist(x, self.means[seen], metric)  # [sample, class]
        for row, label in enumerate(() if left_out is None else left_out):
            rest = (self.counts[label] * self.means[label] - x[row]) / (self.counts[label] - 1)
            distances[row, seen.searchsorted(label)] = cdist([x[row]], [rest], metric).item()
        return np.nan_to_num(distances, nan=1).min(1)
