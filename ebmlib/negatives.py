"""Which labels compete with the true one.

Each strategy returns `[batch, negatives]` labels, none equal to its row's true label. Labels may be
arrays or tensors, and come back as the kind that `y` is.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebmlib._util.errors import InputError
from ebmlib._util.parts import Part, Registry
from ebmlib._util.tensors import Labels, on_host

__all__ = ["all_others", "one_other", "register_negatives"]

# The true labels, the labels seen so far and a generator, to `[batch, negatives]` labels.
Strategy = Callable[[Labels, Labels, np.random.Generator], Labels]


def _like(y: Any, labels: Labels) -> Any:
    """The labels as a tensor on the device of `y`, if that is a tensor."""
    return torch.from_numpy(labels).to(y.device) if torch.is_tensor(y) else labels


def all_others(y: Any, pool: Any) -> Any:
    """For each true label, every other label of the `pool`, which must hold it."""
    true, pool = on_host(y), np.unique(on_host(pool))
    if len(absent := np.setdiff1d(true, pool)):
        raise InputError(f"label {absent[0]} is not in the pool, so the rows would differ in size.")
    return _like(y, _all_others(true, pool))


def one_other(y: Any, pool: Any, rng: np.random.Generator | torch.Generator | None = None) -> Any:
    """For each true label, one other label, drawn uniformly from the `pool`.

    A label that the pool holds twice is drawn twice as often. By default PyTorch's global
    generator draws.
    """
    true, pool = on_host(y), np.sort(on_host(pool))
    if not len(pool) or (pool[0] == pool[-1] and pool[0] in true):
        raise InputError("the pool holds no label but the true one, so there is no negative.")
    if not isinstance(rng, np.random.Generator):
        seed = torch.randint(2**62, (), generator=rng, device=rng.device if rng else "cpu")
        rng = np.random.default_rng(int(seed))
    return _like(y, _one_other(true, pool, rng))


def _all_others(y: Labels, pool: Labels) -> Labels:
    """For a sorted pool of distinct labels. Each row steps over its true label's place."""
    places = np.arange(len(pool) - 1)  # [negatives]
    true_place = np.searchsorted(pool, y)[:, None]  # [batch, 1]
    return pool[places + (places >= true_place)]


def _one_other(y: Labels, pool: Labels, rng: np.random.Generator) -> Labels:
    """For a sorted pool. Draws a place among the other labels, then steps over the true one's."""
    first = pool.searchsorted(y)
    copies = pool.searchsorted(y, side="right") - first
    place = (rng.random(len(y)) * (len(pool) - copies)).astype(np.int64)
    return pool[place + copies * (place >= first)][:, None]


def _labels_in(y: Labels) -> Labels:
    """`np.unique`, without its sort."""
    return np.bincount(y).nonzero()[0]


def _all_seen(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    """Every other label so far. With the likelihood, this is a classifier's cross-entropy."""
    return _all_others(y, seen)


def _all_in_batch(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    """Every other label of this batch."""
    return _all_others(y, _labels_in(y))


def _one_in_batch(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    """The papers' choice: one other label of this batch, which keeps old labels out."""
    return _one_other(y, _labels_in(y), rng)


def _one_by_frequency(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    """One other label of this batch, in proportion to its number of samples."""
    return _one_other(y, np.sort(y), rng)


class _MostOffending:
    """The other label of this batch that has the lowest energy. All are scored to find it."""

    def __call__(self, y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
        return _all_in_batch(y, seen, rng)

    def select(self, energies: Tensor) -> Tensor:
        """From `[batch, 1 + negatives]` energies, the `[batch, 2]` that the loss compares."""
        if energies.shape[1] <= 2:
            return energies
        return torch.stack([energies[:, 0], energies[:, 1:].min(dim=1).values], dim=1)


_ONE_NEGATIVE = (
    Part("one-batch", _one_in_batch),
    Part("one-frequency", _one_by_frequency),
    Part("most-offending", _MostOffending()),
)
ONE_NEGATIVE_NAMES = tuple(part.name for part in _ONE_NEGATIVE)
NEGATIVES = Registry(
    "negatives", Part("all-seen", _all_seen), Part("all-batch", _all_in_batch), *_ONE_NEGATIVE
)


def register_negatives(
    name: str, function: Callable[..., Any], settings: Mapping[str, Any] = {}, revision: int = 1
) -> None:
    """Make a strategy available as `RunSpec(negatives=name)`.

    Args:
        name: What runs call it.
        function: `function(y, seen, rng, **settings)` returns `[batch, k]` labels from `seen`.
            Both are NumPy arrays, and `rng` is a NumPy generator for this step. A batch of a
            single class goes to the run's `fallback` instead.
        settings: Its keywords, with their defaults. They become `RunSpec` fields.
        revision: Raise it to mark the strategy's stored runs as stale.
    """
    NEGATIVES.register(Part(name, function, settings, revision))
