"""The labels that a step compares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._base.tensors import Labels
from ..negatives import FAKE, one_other


@dataclass(frozen=True)
class Contrast:
    """A strategy for negatives, and Section 4.1's way out of a batch with a single class."""

    draw: Callable[[Labels, Labels, np.random.Generator], Labels]
    fallback: str | None
    hardest_only: bool = False  # of the negatives, keep the one of lowest energy

    def candidates(self, y: Labels, last_met: Labels, rng: np.random.Generator) -> Labels:
        """`[batch, 1 + negatives]`, the true label first. `last_met` is each label's last step."""
        seen = np.flatnonzero(last_met >= 0)
        if not self.fallback or (y != y[0]).any():
            others = self.draw(y, seen, rng)
        elif self.fallback == "fake":
            others = np.full((len(y), 1), FAKE)
        elif not len(rest := seen[seen != y[0]]):
            return y[:, None]
        elif self.fallback == "recent":
            others = np.full((len(y), 1), rest[last_met[rest].argmax()])
        else:
            others = one_other(y, seen, rng)
        return np.concatenate([y[:, None], others], axis=1)
