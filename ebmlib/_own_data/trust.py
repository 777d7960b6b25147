"""How sure and how surprised a model should be, learned without keeping a sample.

Each call's samples are scored as if each had been left out of the sums. A temperature and a
threshold for novelty follow from those scores alone.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from .._base.machine import check_memory
from .._base.tensors import Labels

TEMPERATURES = np.geomspace(1e-6, 1e6, 241)
FLAGGED_SHARE = 0.05
_MOST_SCORES = 5000


def _empty() -> NDArray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Arrays:
    def tensors(self) -> dict[str, torch.Tensor]:
        prefix = type(self).__name__.lower()
        return {f"{prefix}:{name}": torch.from_numpy(array) for name, array in vars(self).items()}

    @classmethod
    def among(cls, tensors: Mapping[str, torch.Tensor]) -> Self | None:
        keys = [f"{cls.__name__.lower()}:{each.name}" for each in fields(cls)]
        return cls(*(tensors[key].numpy().copy() for key in keys)) if keys[0] in tensors else None


@dataclass(frozen=True, eq=False)
class Centres(Arrays):
    """Each class's count and mean input, by the learner's numbers."""

    counts: NDArray = field(default_factory=_empty)
    means: NDArray = field(default_factory=_empty)

    def after(self, x: NDArray, y: Labels) -> Self:
        x, size = x.reshape(len(x), -1), max(len(self.counts), y.max() + 1)
        check_memory(
            24 * size * x.shape[1], f"the means of {size:,} classes", "Leave out `calibrate`."
        )
        counts, sums = np.bincount(y, minlength=size).astype(float), np.zeros((size, x.shape[1]))
        np.add.at(sums, y, x)
        if known := len(self.counts):
            sums[:known] += self.counts[:, None] * self.means
            counts[:known] += self.counts
        return replace(self, counts=counts, means=sums / counts.clip(min=1)[:, None])

    def without(self, labels: Labels) -> Self:
        is_kept = ~np.isin(np.arange(len(self.counts)), labels)
        return replace(self, counts=self.counts * is_kept, means=self.means * is_kept[:, None])

    def novelty(self, x: NDArray, metric: str, left_out: Labels | None = None) -> NDArray:
        """The distance to the nearest mean. Given their labels, samples are left out of theirs."""
        x, seen = x.reshape(len(x), -1), np.flatnonzero(self.counts)
        distances = cdist(x, self.means[seen], metric)
        for row, label in enumerate(() if left_out is None else left_out):
            rest = (self.counts[label] * self.means[label] - x[row]) / (self.counts[label] - 1)
            distances[row, seen.searchsorted(label)] = cdist([x[row]], [rest], metric).item()
        return np.nan_to_num(distances, nan=1).min(1)


@dataclass(frozen=True, eq=False)
class Trust(Arrays):
    """The loss at each temperature, and known samples' novelties, labels and weights."""

    losses: NDArray = field(default_factory=lambda: np.zeros(len(TEMPERATURES)))
    novelties: NDArray = field(default_factory=_empty)
    labels: NDArray = field(default_factory=_empty)
    weights: NDArray = field(default_factory=_empty)

    def after(
        self,
        novelties: NDArray,
        labels: Labels,
        margins: NDArray | None,
        weight: float,
        samples: float,
    ) -> Self:
        """Each score stands for `weight` of the `samples` so far.

        Scores from a smaller model count for less, above all for the temperature, which moves more.
        """
        losses = [
            0 if margins is None else logsumexp(-margins / t, axis=1).sum() for t in TEMPERATURES
        ]
        return type(self)(
            self.losses + weight * samples**8 * np.array(losses),
            *(
                np.append(old, new)[-_MOST_SCORES:]
                for old, new in zip(
                    (self.novelties, self.labels, self.weights),
                    (novelties, labels, np.full(len(labels), weight * samples**2)),
                    strict=True,
                )
            ),
        )

    def without(self, labels: Labels) -> Self:
        kept = ~np.isin(self.labels, labels)
        return type(self)(self.losses, self.novelties[kept], self.labels[kept], self.weights[kept])

    def temperature(self, lowest: float) -> float:
        """The loss is convex, so the best above `lowest` is the best of all, or `lowest` itself."""
        return max(float(TEMPERATURES[self.losses.argmin()]), lowest) if self.losses.any() else 1

    @property
    def threshold(self) -> float | None:
        if not len(self.novelties):
            return None
        return float(
            np.quantile(
                self.novelties, 1 - FLAGGED_SHARE, weights=self.weights, method="inverted_cdf"
            )
        )
