"""A reservoir of old samples, replayed beside each batch."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from .._base.randomness import derived_seed, random_stream
from .._base.tensors import Batch, Labels, to_device


def _lots(seed: int, identities: Labels) -> Labels:
    """A random number that belongs to each sample, by SplitMix64's mixing."""
    lots = identities.astype(np.uint64) * 0x9E3779B97F4A7C15 + derived_seed(seed, "reservoir")
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        lots = (lots ^ (lots >> shift)) * factor
    return (lots ^ (lots >> 31)).view(np.int64)


class Reservoir:
    """Keeps the samples with the lowest lots: a uniform choice among all that it has met.

    A sample draws the same lot in every pass, so it is never held twice.
    """

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self.x = torch.empty(0)  # it has spare rows, so that filling it takes few copies
        self.y, self.lots = np.empty(0, np.int64), np.empty(0, np.int64)

    def mix(self, x: Tensor, y: Labels, identities: Labels, step: int) -> Batch:
        """The batch, and as many stored samples again. Then the batch may be stored."""
        rng = random_stream(self.seed, "replay", step)
        rows = rng.choice(len(self.y), min(len(y), len(self.y)), replace=False)
        mixed = x, y
        if len(rows):
            old = self.x.index_select(0, to_device(rows, x.device))
            mixed = torch.cat([x, old]), np.concatenate([y, self.y[rows]])
        self._offer(x, y, _lots(self.seed, identities))
        return mixed

    def _offer(self, x: Tensor, y: Labels, lots: Labels) -> None:
        held = len(self.y)
        lots, rows = np.unique(lots, return_index=True)
        is_new = lots < self.lots.max() if held == self.size else np.ones(len(lots), bool)
        is_new[is_new] = ~np.isin(lots[is_new], self.lots)
        if not is_new.any():
            return
        order = np.argsort(np.concatenate([self.lots, lots[is_new]]))
        kept, dropped = order[: self.size], order[self.size :]
        winners = np.flatnonzero(is_new)[kept[kept >= held] - held]
        places = np.concatenate([dropped[dropped < held], np.arange(held, len(kept))])
        if len(kept) > len(self.x):
            spare = x.new_zeros(min(2 * len(kept), self.size) - len(self.x), *x.shape[1:])
            self.x = (
                torch.cat([self.x, spare])
                if held
                else x.new_zeros(len(self.x) + len(spare), *x.shape[1:])
            )
        self.y, self.lots = np.resize(self.y, len(kept)), np.resize(self.lots, len(kept))
        self.y[places], self.lots[places] = y[rows[winners]], lots[winners]
        arriving = x.index_select(0, to_device(rows[winners], x.device))
        self.x.index_copy_(0, to_device(places, x.device), arriving)

    def forget(self, labels: Labels) -> None:
        rows = np.flatnonzero(~np.isin(self.y, labels))
        self.x = self.x.index_select(0, to_device(rows, self.x.device))
        self.y, self.lots = self.y[rows], self.lots[rows]

    def state(self) -> dict[str, Tensor]:
        labels = {"y": torch.from_numpy(self.y), "lots": torch.from_numpy(self.lots)}
        return {"x": self.x[: len(self.y)]} | labels

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self.x, self.y, self.lots = state["x"].to(device), state["y"].numpy(), state["lots"].numpy()
