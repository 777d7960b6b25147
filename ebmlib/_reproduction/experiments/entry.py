"""One cell of an experiment."""

from dataclasses import dataclass
from functools import cached_property

from ebmlib._config.defaults import Settings
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.spec import RunSpec, benchmark_of, make_spec
from ebmlib._reproduction.cells import Cell

ENOUGH_SEEDS = 3  # for an interval, and for the verdict "reproduced"


@dataclass(frozen=True, eq=False)
class Entry:
    """One cell of an experiment's table: a setting, and the seeds to run it with."""

    row: str
    column: str
    settings: Settings
    seeds: tuple[int, ...]
    cell: Cell | None = None
    probes: tuple[str, ...] = ()
    probed_seeds: int | None = 1  # how many of the first seeds take the probes; None is all
    is_changed: bool = False  # by a reader's settings, so that it earns no verdict
    full_iters: int | None = None  # the papers' steps a task, if not the benchmark's usual ones
    is_reference: bool = False  # no cell of the paper's, but the EBM run like one that departs

    @property
    def has_convolutions(self) -> bool:
        """Frozen ones, which may be ours or the authors'."""
        return "convolutions" in benchmark_of(self.spec()).settings

    @property
    def has_our_convolutions(self) -> bool:
        """In a table of the papers, they stand in for the authors' until the cell is rerun."""
        return self.settings.get("convolutions") is None and self.has_convolutions

    @property
    def departs_from_cell(self) -> bool:
        """In its schedule, its convolutions or anything else that the paper's run had."""
        return self.cell is not None and self.spec() != make_spec(**self.cell.settings)

    def spec(self, seed: int = 0) -> RunSpec:
        return self._spec.model_copy(update={"seed": seed})

    @cached_property
    def _spec(self) -> RunSpec:
        """Resolved once for all seeds, since judging the claims asks for thousands."""
        return make_spec(**self.settings)

    def jobs(self) -> list[Job]:
        return [
            Job(self.spec(seed), self.probes if seed in self.seeds[: self.probed_seeds] else ())
            for seed in self.seeds
        ]


def without_spare_references(entries: list[Entry]) -> list[Entry]:
    """Leaves out a reference whose run an earlier entry has."""
    if not any(entry.is_reference for entry in entries):
        return entries
    kept, listed = [], set()
    for entry in entries:
        spec = entry.spec()
        if not (entry.is_reference and spec in listed):
            kept.append(entry)
        listed.add(spec)
    return kept


def first_seeds(count: int) -> tuple[int, ...]:
    return tuple(range(count))
