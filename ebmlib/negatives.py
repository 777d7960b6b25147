"""Which labels compete with the true one.

Each strategy returns `[batch, negatives]` labels, none equal to its row's true label.
"""

from collections.abc import Callable

import numpy as np

from ._core import Labels

__all__ = ["all_others", "one_other"]

FAKE = -1  # the label of a class that does not exist


def all_others(y: Labels, pool: Labels) -> Labels:
    """For each true label, every other label of the sorted `pool`."""
    columns = np.arange(len(pool) - 1)
    return pool[columns + (columns >= np.searchsorted(pool, y)[:, None])]


def one_other(y: Labels, pool: Labels, rng: np.random.Generator) -> Labels:
    """For each true label, one other label, drawn uniformly from the sorted `pool`.

    A label that the pool holds twice is drawn twice as often.
    """
    first = pool.searchsorted(y)
    copies = pool.searchsorted(y, side="right") - first
    place = (rng.random(len(y)) * (len(pool) - copies)).astype(np.int64)
    return pool[place + copies * (place >= first)][:, None]


_FROM_BATCH: dict[str, Callable[[Labels, Labels, np.random.Generator], Labels]] = {
    "all-batch": lambda y, present, rng: all_others(y, present),
    "one-batch": one_other,
    "one-frequency": lambda y, present, rng: one_other(y, np.sort(y), rng),
    # The learner keeps the lowest energy among these.
    "most-offending": lambda y, present, rng: all_others(y, present),
}
STRATEGIES = ("all-seen", *_FROM_BATCH)
SINGLE = ("one-batch", "one-frequency", "most-offending")


def _draw(
    strategy: str, fallback: str | None, y: Labels, last_met: Labels, rng: np.random.Generator
) -> Labels:
    """`last_met[label]` is the last step that held the label, or -1. It must cover `y`."""
    if strategy == "all-seen":
        return all_others(y, np.flatnonzero(last_met >= 0))
    present = np.bincount(y).nonzero()[0]
    if len(present) > 1:
        return _FROM_BATCH[strategy](y, present, rng)

    # Section 4.1's three ways out of a batch with a single class.
    if fallback == "fake":
        return np.full((len(y), 1), FAKE)
    seen = np.flatnonzero(last_met >= 0)
    others = seen[seen != present[0]]
    if len(others) == 0:
        return np.empty((len(y), 0), dtype=np.int64)
    if fallback == "recent":
        return np.full((len(y), 1), others[last_met[others].argmax()])
    return one_other(y, seen, rng)
