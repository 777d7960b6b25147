"""The order in which samples arrive.

The tasks' samples lie end to end, and a stream maps a step's number to the positions of its batch.
It keeps no state, so training can resume at any step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from ebmlib._util.randomness import derived_seed, random_stream
from ebmlib._util.tensors import Batch, Labels

# The samples at these positions. A training step gives its number, which seeds any augmentation.
LoadBatch = Callable[[Labels, int | None], Batch]


@lru_cache(maxsize=4)
def _shuffled(seed: int, task: int, epoch: int, size: int) -> Labels:
    return random_stream(seed, "order", task, epoch).permutation(size)


@dataclass(frozen=True, eq=False)
class Stream:
    """Task t holds the positions from `bounds[t]` to `bounds[t + 1]`, and lasts `iters` steps."""

    bounds: Labels
    iters: int
    batch_size: int
    seed: int

    @property
    def steps(self) -> int:
        return (len(self.bounds) - 1) * self.iters

    def positions(self, step: int) -> Labels:
        """The samples of this step's batch."""
        raise NotImplementedError

    def sample_ids(self, positions: Labels) -> Labels:
        """Numbers by which a replay buffer knows a sample that comes again."""
        return positions

    def consolidation_indices(self, step: int) -> Sequence[Labels] | None:
        """If a task boundary follows this step, the batches that a regulariser then sees."""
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

    def consolidation_indices(self, step: int) -> Sequence[Labels] | None:
        if (step + 1) % self.iters or step + 1 == self.steps:  # nothing follows the last task
            return None
        positions = self._one_pass(step // self.iters)
        return np.split(positions, range(self.batch_size, len(positions), self.batch_size))

    def _one_pass(self, task: int) -> Labels:
        """A task's positions in random order, cut to a quarter of what its steps take."""
        start, stop = self.bounds[task : task + 2]
        order = random_stream(self.seed, "last look", task).permutation(stop - start)
        return start + order[: max(self.iters // 4, 1) * self.batch_size]


@dataclass(frozen=True, eq=False, kw_only=True)
class SingleTaskStream(AwareStream):
    """The stream of one call of `train_task`, which always ends in a boundary."""

    task: int  # how many came before
    whole_epochs: bool  # show every sample in each pass, in batches of nearly equal size

    @classmethod
    def of(
        cls, size: int, batch_size: int, seed: int, task: int, steps: int | None, epochs: int
    ) -> "SingleTaskStream":
        """For `size` samples. Without a number of `steps`, it makes `epochs` whole passes."""
        return cls(
            bounds=np.array([0, size]),
            iters=steps or epochs * math.ceil(size / batch_size),
            batch_size=batch_size,
            seed=derived_seed(seed, "call", task),
            task=task,
            whole_epochs=not steps,
        )

    def positions(self, step: int) -> Labels:
        size = int(self.bounds[1])
        if size == 1:  # BatchNorm refuses a batch of one
            return np.zeros(2, dtype=np.int64)
        if not self.whole_epochs:
            return super().positions(step)
        batches = math.ceil(size / self.batch_size)
        epoch, batch = divmod(step, batches)
        return _shuffled(self.seed, 0, epoch, size)[batch::batches]

    def sample_ids(self, positions: Labels) -> Labels:
        return (self.task << 32) + positions

    def consolidation_indices(self, step: int) -> Sequence[Labels] | None:
        if step + 1 < self.steps:
            return None
        positions = np.arange(self.bounds[1]) if self.whole_epochs else self._one_pass(0)
        return np.array_split(positions, math.ceil(len(positions) / self.batch_size))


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
    """Every sample once, for streaming LDA. Spare steps are empty."""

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
