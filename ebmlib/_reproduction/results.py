"""Runs of one setting, summarised over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ebmlib._experiments.intervals import paired_interval
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import RunSpec, full_iters
from ebmlib._experiments.store import Store
from ebmlib._reproduction.experiments.entry import ENOUGH_SEEDS, Entry

Measure = Callable[[Record], float]


@dataclass(frozen=True, eq=False)
class Result:
    """An entry of an experiment, and its records, one for each seed that has run."""

    entry: Entry
    records: list[Record]

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if not record.diverged]

    @property
    def accuracies(self) -> dict[int, float]:
        """By seed. Diverged runs have none, so whoever shows these must show `warning` too."""
        return {run.spec.seed: run.accuracy for run in self.records if run.accuracy is not None}

    @property
    def has_enough_seeds(self) -> bool:
        return len(self.accuracies) >= ENOUGH_SEEDS

    def by_seed(self, measure: Measure) -> dict[int, float]:
        return {run.spec.seed: measure(run) for run in self.finished}

    @property
    def warning(self) -> str:
        diverged = len(self.records) - len(self.finished)
        return f" ({diverged} of {len(self.records)} diverged)" if diverged else ""

    @property
    def mean(self) -> float | None:
        return float(np.mean(list(self.accuracies.values()))) if self.accuracies else None

    @property
    def task_il_mean(self) -> float | None:
        values = [run.task_il_accuracy for run in self.records if run.task_il_accuracy is not None]
        return float(np.mean(values)) if values else None

    @property
    def sd(self) -> float | None:
        values = list(self.accuracies.values())
        return float(np.std(values, ddof=1)) if len(values) > 1 else None

    @property
    def sem(self) -> float | None:
        return None if self.sd is None else self.sd / len(self.accuracies) ** 0.5

    @property
    def iters(self) -> int:
        return self.entry.spec().iters

    def _full_iters(self, spec: RunSpec) -> int:
        return self.entry.full_iters or full_iters(spec)

    @property
    def is_full(self) -> bool:
        spec = self.entry.spec()
        return spec.iters == self._full_iters(spec) and spec.evaluation_limit is None

    @property
    def is_long(self) -> bool:
        spec = self.entry.spec()
        return spec.iters > self._full_iters(spec)


def stored(entry: Entry, store: Store) -> Result:
    found = (store.find(job.spec, job.probes) for job in entry.jobs())
    return Result(entry, [record for record in found if record])


@dataclass(frozen=True)
class Gap:
    """One setting's lead over another, paired by seed."""

    differences: Sequence[float]
    is_full: bool
    is_long: bool = False

    @classmethod
    def between(
        cls, first: Result, second: Result, measure: Measure | None = None, any_steps: bool = False
    ) -> "Gap | None":
        """In accuracy, unless `measure` says otherwise. Unlike schedules need `any_steps`."""
        ours, theirs = (r.by_seed(measure) if measure else r.accuracies for r in (first, second))
        seeds = sorted(ours.keys() & theirs.keys())
        is_full = first.is_full and second.is_full
        if not seeds or not (any_steps or is_full or first.iters == second.iters):
            return None
        return cls([ours[seed] - theirs[seed] for seed in seeds], is_full, first.is_long)

    @property
    def mean(self) -> float:
        return float(np.mean(self.differences))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval, from three seeds upwards."""
        return paired_interval(self.differences) if len(self.differences) >= ENOUGH_SEEDS else None
