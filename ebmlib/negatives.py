"""Which labels compete with the true one.

Each strategy returns `[batch, negatives]` labels, none equal to its row's true label.
"""

import numpy as np

from ._base.parts import NEGATIVES, Part, by_name
from ._base.tensors import Labels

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


def _all_seen(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    return all_others(y, seen)


def _all_in_batch(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    return all_others(y, np.bincount(y).nonzero()[0])


def _one_in_batch(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    return one_other(y, np.bincount(y).nonzero()[0], rng)


def _one_by_frequency(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    return one_other(y, np.sort(y), rng)


NEGATIVES.update(
    by_name(
        Part("all-seen", _all_seen),
        Part("all-batch", _all_in_batch),
        Part("one-batch", _one_in_batch),
        Part("one-frequency", _one_by_frequency),
        # The learner keeps the lowest energy among these.
        Part("most-offending", _all_in_batch),
    )
)
STRATEGIES = tuple(NEGATIVES)
SINGLE = ("one-batch", "one-frequency", "most-offending")
