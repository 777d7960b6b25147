"""A reservoir of old samples, replayed beside each batch."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ebmlib._util.randomness import derived_seed, random_stream
from ebmlib._util.tensors import Batch, Labels, to_device


def _priorities(seed: int, sample_ids: Labels) -> Labels:
    """A random number that belongs to each sample, by SplitMix64's mixing."""
    priorities = sample_ids.astype(np.uint64) * 0x9E3779B97F4A7C15 + derived_seed(seed, "reservoir")
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        priorities = (priorities ^ (priorities >> shift)) * factor
    return (priorities ^ (priorities >> 31)).view(np.int64)


class ReplayBuffer:
    """Reservoir sampling: it keeps the samples of lowest random priority, a uniform choice.

    A sample draws the same priority in every pass, so it is never held twice.
    """

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self.x = torch.empty(0)  # it has spare rows, so that filling it takes few copies
        self.y, self.priorities = np.empty(0, np.int64), np.empty(0, np.int64)

    def mix(self, x: Tensor, y: Labels, sample_ids: Labels, step: int) -> Batch:
        """The batch, and as many stored samples again. Then the batch may be stored."""
        rng = random_stream(self.seed, "replay", step)
        rows = rng.choice(len(self.y), min(len(y), len(self.y)), replace=False)
        mixed = x, y
        if len(rows):
            old = self.x.index_select(0, to_device(rows, x.device))
            mixed = torch.cat([x, old]), np.concatenate([y, self.y[rows]])
        self._offer(x, y, _priorities(self.seed, sample_ids))
        return mixed

    def _offer(self, x: Tensor, y: Labels, priorities: Labels) -> None:
        """Store those samples whose priorities are among the lowest, in place of the highest."""
        held = len(self.y)
        priorities, rows = np.unique(priorities, return_index=True)
        is_new = (
            priorities < self.priorities.max()
            if held == self.size
            else np.ones(len(priorities), bool)
        )
        is_new[is_new] = ~np.isin(priorities[is_new], self.priorities)
        if not is_new.any():
            return
        order = np.argsort(np.concatenate([self.priorities, priorities[is_new]]))
        kept, dropped = order[: self.size], order[self.size :]
        winners = np.flatnonzero(is_new)[kept[kept >= held] - held]
        places = np.concatenate([dropped[dropped < held], np.arange(held, len(kept))])
        if len(kept) > len(self.x):
            larger = x.new_zeros(min(2 * len(kept), self.size), *x.shape[1:])
            if held:
                larger[:held] = self.x[:held]
            self.x = larger
        self.y, self.priorities = (
            np.resize(self.y, len(kept)),
            np.resize(self.priorities, len(kept)),
        )
        self.y[places], self.priorities[places] = y[rows[winners]], priorities[winners]
        arriving = x.index_select(0, to_device(rows[winners], x.device))
        self.x.index_copy_(0, to_device(places, x.device), arriving)

    def forget(self, labels: Labels) -> None:
        """Drop the samples of these labels."""
        rows = np.flatnonzero(~np.isin(self.y, labels))
        self.x = self.x.index_select(0, to_device(rows, self.x.device))
        self.y, self.priorities = self.y[rows], self.priorities[rows]

    def state(self) -> dict[str, Tensor]:
        labels = {"y": torch.from_numpy(self.y), "lots": torch.from_numpy(self.priorities)}
        return {"x": self.x[: len(self.y)]} | labels

    def restore(self, state: Mapping[str, Tensor], device: torch.device) -> None:
        self.x, self.y, self.priorities = (
            state["x"].to(device),
            state["y"].numpy(),
            state["lots"].numpy(),
        )
