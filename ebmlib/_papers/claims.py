"""A verdict for each number that the papers print, and for each claim they make in words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from .._base.errors import count
from .._runs.store import Store
from .cells import Cell, cells
from .experiments import Entry, entries
from .results import Gap, Result, stored

VERDICTS = ("reproduced", "consistent", "differs", "indicative", "diverged", "not run")
_MOST_SEEDS = tuple(range(20))


def verdict(result: Result, published: float) -> str:
    if result.mean is None:
        return "diverged" if result.records else "not run"
    if not result.is_full:
        return "indicative"
    distance = abs(result.mean - published)
    if len(result.accuracies) >= 3:
        return "reproduced" if distance <= max(2, 2 * (result.sem or 0)) else "differs"
    return "consistent" if distance <= 4 else "differs"


@dataclass(frozen=True)
class CellClaim:
    cell: Cell
    result: Result

    @property
    def verdict(self) -> str:
        return verdict(self.result, self.cell.accuracy)

    def as_dict(self) -> dict[str, Any]:
        cell, result = self.cell, self.result
        return {
            "paper": cell.paper,
            "table": cell.table,
            "row": cell.row,
            "column": cell.column,
            "published": cell.accuracy,
            "revised": cell.revised,
            "measured": result.mean,
            "sem": result.sem,
            "seeds": len(result.accuracies),
            "diverged": len(result.records) - len(result.finished),
            "iters": result.iters,
            "full_protocol": bool(result.records) and result.is_full,
            "verdict": self.verdict,
        }


def _at(entry: Entry, iters: int | None, store: Store) -> Result:
    """Every stored seed of an entry at this schedule; None means the papers' own."""
    return stored(
        replace(entry, settings=entry.settings | {"iters": iters}, seeds=_MOST_SEEDS), store
    )


def _entries() -> dict[Cell, Entry]:
    experiments = dict.fromkeys(cell.experiment for cell in cells())
    return {e.cell: e for name in experiments for e in entries(name, "cpu") if e.cell}


def _best(entry: Entry, store: Store) -> Result:
    full = _at(entry, None, store)
    iters = entry.spec().iters
    return full if full.records or full.iters == iters else _at(entry, iters, store)


def cell_claims(store: Store) -> list[CellClaim]:
    return [CellClaim(cell, _best(entry, store)) for cell, entry in _entries().items()]


@dataclass(frozen=True)
class WordClaim:
    """A statement, as comparisons that should each favour their first side."""

    text: str
    gaps: list[Gap | None]

    @property
    def measured(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap]

    @property
    def verdict(self) -> str:
        if not self.measured:
            return "not run"
        if any(gap.is_full and gap.mean <= 0 for gap in self.measured):
            return "differs"
        if not all(gap and gap.is_full for gap in self.gaps):
            return "indicative"
        is_clear = all(gap.interval and gap.interval[0] > 0 for gap in self.measured)
        return "reproduced" if is_clear else "consistent"

    @property
    def evidence(self) -> str:
        holds, left = sum(gap.mean > 0 for gap in self.measured), self.gaps.count(None)
        total = len(self.measured)
        parts = [f"holds in {holds} of {count(total, 'comparison')}"] if total else []
        return "; ".join([*parts, *([f"{left} not run"] if left else [])])


def _orderings() -> Iterator[tuple[str, list[tuple[Cell, Cell]]]]:
    def pairs(experiment: str, rows: dict[str, list[str]]) -> list[tuple[Cell, Cell]]:
        table = [cell for cell in cells() if cell.experiment == experiment]
        return [
            (better, worse)
            for better in table
            for worse in table
            if better.column == worse.column and worse.row in rows.get(better.row, ())
        ]

    baselines = {"EBM": ["CLS", "EWC", "Online", "SI", "LwF", "MAS", "BGD"]}
    early = ["Beginning (V1)", "Middle(V2)", "Middle(V3)"]
    others = ["All Neg Seen (V4)", "All Neg Batch (V4)"]
    margins = ("square-square", "hinge", "log", "square-exponential")
    yield "The EBM beats every baseline", pairs("table1", baselines)
    yield "The EBM leads without task boundaries too", pairs("table4", baselines)
    yield "The EBM leads for any number of tasks", pairs("table6", baselines)
    yield "One negative is best", pairs("table2", {"1 Neg Batch (V4)": others})
    yield "Late gating is best", pairs("table2", {"End Softmax (V4)": early})
    yield "The objective matters", pairs("table3", {"CLS, EBM objective": ["CLS, own objective"]})
    yield "The gate matters", pairs("table3", {"EBM, EBM objective": ["CLS, EBM objective"]})
    wake_sleep = {f"WS-EBM, {loss}": [f"EBM, {loss}"] for loss in margins}
    yield "Wake-sleep always helps", pairs("margin-losses", wake_sleep)


def word_claims(store: Store) -> list[WordClaim]:
    planned = _entries()

    def gap(better: Cell, worse: Cell) -> Gap | None:
        sides = (planned[better], planned[worse])
        # The two may be planned on different schedules; take the longest that both have run.
        for iters in (None, *sorted({entry.spec().iters for entry in sides}, reverse=True)):
            first, second = (_at(entry, iters, store) for entry in sides)
            if found := Gap.between(first, second):
                return found
        return None

    return [WordClaim(text, [gap(*pair) for pair in pairs]) for text, pairs in _orderings()]
