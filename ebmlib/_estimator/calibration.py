"""How sure and how surprised a model should be, learned without keeping a sample.

Each call's samples are scored as if each had been left out of training. A temperature and a
threshold for novelty follow from those scores alone.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from ebmlib._util.tensors import Labels

TEMPERATURES = np.geomspace(1e-6, 1e6, 241)
FLAGGED_SHARE = 0.05
_MOST_SCORES = 5000


@dataclass(frozen=True, eq=False)
class Calibration:
    """The loss at each of `TEMPERATURES`, and known samples' novelties, labels and weights."""

    losses: NDArray = field(default_factory=lambda: np.zeros(len(TEMPERATURES)))
    novelties: NDArray = field(default_factory=lambda: np.empty(0))
    labels: NDArray = field(default_factory=lambda: np.empty(0))
    weights: NDArray = field(default_factory=lambda: np.empty(0))

    def updated(
        self,
        novelties: NDArray,
        labels: Labels,
        margins: NDArray | None,
        weight: float,
        samples: float,
    ) -> Self:
        """With more left-out scores, each of which stands for `weight` of the `samples` so far.

        `margins` are energies less the true label's. Scores from a smaller model count for less,
        above all for the temperature, which moves more.
        """
        losses = self.losses
        if margins is not None:
            new = np.array([logsumexp(-margins / t, axis=1).sum() for t in TEMPERATURES])
            losses = losses + weight * samples**8 * new
        weights = np.full(len(labels), weight * samples**2)
        return type(self)(
            losses,
            np.append(self.novelties, novelties)[-_MOST_SCORES:],
            np.append(self.labels, labels)[-_MOST_SCORES:],
            np.append(self.weights, weights)[-_MOST_SCORES:],
        )

    def without(self, labels: Labels) -> Self:
        """Without these classes' novelties."""
        kept = ~np.isin(self.labels, labels)
        return type(self)(self.losses, self.novelties[kept], self.labels[kept], self.weights[kept])

    def temperature(self, lowest: float) -> float:
        """The loss is convex, so the best above `lowest` is the best of all, or `lowest` itself."""
        return max(float(TEMPERATURES[self.losses.argmin()]), lowest) if self.losses.any() else 1

    @property
    def threshold(self) -> float | None:
        """The novelty that `FLAGGED_SHARE` of known samples exceed."""
        if not len(self.novelties):
            return None
        share = 1 - FLAGGED_SHARE
        return float(
            np.quantile(self.novelties, share, weights=self.weights, method="inverted_cdf")
        )
