"""The order in which samples arrive. A stream maps a step number to positions."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from .._base.randomness import random_stream
from .._base.tensors import Labels


@lru_cache(maxsize=4)
def _shuffled(seed: int, task: int, epoch: int, size: int) -> Labels:
    return random_stream(seed, "order", task, epoch).permutation(size)


@dataclass(frozen=True, eq=False)
class Stream:
    bounds: Labels
    iters: int
    batch_size: int
    seed: int

    def positions(self, step: int) -> Labels:
        raise NotImplementedError

    def last_look(self, task: int) -> Labels | None:
        """What a regulariser sees when the task ends. None if nothing marks the boundary."""
        return None


@dataclass(frozen=True, eq=False)
class AwareStream(Stream):
    """One task after another, reshuffled each pass. A pass drops its last partial batch."""

    cumulative: bool = False  # keep earlier tasks available, for joint training

    def positions(self, step: int) -> Labels:
        task, step = divmod(step, self.iters)
        start = 0 if self.cumulative else self.bounds[task]
        size = int(self.bounds[task + 1] - start)
        epoch, batch = divmod(step, max(size // self.batch_size, 1))
        order = _shuffled(self.seed, task, epoch, size)
        return start + order[batch * self.batch_size : (batch + 1) * self.batch_size]

    def last_look(self, task: int) -> Labels:
        """One pass, cut short on a short schedule."""
        start, stop = self.bounds[task : task + 2]
        order = random_stream(self.seed, "last look", task).permutation(stop - start)
        return start + order[: max(self.iters // 4, 1) * self.batch_size]


def task_shares(step: int, iters: int, tasks: int) -> NDArray[np.float64]:
    """Each task's probability, ramping linearly for a quarter task either side of a boundary."""
    time = (step + 0.5) / iters
    arrived = np.clip(2 * (time - np.arange(1, tasks)) + 0.5, 0, 1)
    return -np.diff(arrived, prepend=1, append=0)


class AgnosticStream(Stream):
    """Section 5.2: tasks fade into each other, and nothing marks the change."""

    def positions(self, step: int) -> Labels:
        rng = random_stream(self.seed, "mixture", step)
        shares = task_shares(step, self.iters, len(self.bounds) - 1)
        tasks = rng.choice(len(shares), self.batch_size, p=shares)
        return rng.integers(self.bounds[tasks], self.bounds[tasks + 1])


@dataclass(frozen=True, eq=False)
class OnePassStream(Stream):
    """Every sample once, for a learner that only adds up. Spare steps are empty."""

    gradual: bool = False

    @cached_property
    def _order(self) -> Labels:
        rng, sizes = random_stream(self.seed, "arrival"), np.diff(self.bounds)
        times = np.arange(len(sizes)).repeat(sizes) + rng.random(sizes.sum())
        if self.gradual:  # blurring a task's span by a quarter gives the ramps of `task_shares`
            times += rng.uniform(-0.25, 0.25, len(times))
        return np.argsort(times)

    def positions(self, step: int) -> Labels:
        task, step = divmod(step, self.iters)
        start, stop = self.bounds[task : task + 2]
        taken = min(stop - start, self.iters * self.batch_size)  # a short schedule thins the task
        places = np.arange(step * self.batch_size, min((step + 1) * self.batch_size, taken))
        return self._order[start + places * (stop - start) // taken]
