"""A verdict for each number that the papers print, and for each claim they make in words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from ebmlib._config.defaults import Settings
from ebmlib._experiments.store import Store
from ebmlib._reproduction.causes import cause_of
from ebmlib._reproduction.cells import Cell, cells
from ebmlib._reproduction.experiments.derived import cell_entries
from ebmlib._reproduction.experiments.entry import ENOUGH_SEEDS, Entry
from ebmlib._reproduction.results import Gap, Result, stored
from ebmlib._util.errors import count

VERDICTS = ("reproduced", "consistent", "differs", "indicative", "diverged", "not run")
_MOST_SEEDS = tuple(range(20))


def _bound(result: Result) -> float:
    """How far from the printed number a mean may lie and still count as near it."""
    return max(2, 2 * (result.sem or 0)) if result.has_enough_seeds else 4


def _is_near(result: Result, published: float, limit: float = math.inf) -> bool:
    return result.mean is not None and abs(result.mean - published) <= min(_bound(result), limit)


def direction(result: Result, published: float) -> str:
    """Where ours lies, for a run that earns no more than `indicative`."""
    if _is_near(result, published):
        return "near"
    return "above" if (result.mean or 0) > published else "below"


def verdict(result: Result, published: float) -> str:
    """One of `VERDICTS`."""
    if result.mean is None:
        return "diverged" if result.records else "not run"
    if not result.is_full:
        return "indicative"
    if not _is_near(result, published):
        return "differs"
    return "reproduced" if result.has_enough_seeds else "consistent"


@dataclass(frozen=True)
class CellClaim:
    """A printed accuracy, beside our runs and their controls."""

    cell: Cell
    result: Result
    controls: Sequence[Result] = ()  # in its cause's order

    @property
    def difference(self) -> float | None:
        return None if self.result.mean is None else self.result.mean - self.cell.accuracy

    @property
    def cause(self) -> str | None:
        if self.verdict != "differs":
            return None
        cause = cause_of(self.cell)
        sentences = [cause.text]
        for settings, control in zip(cause.controls, self.controls, strict=False):
            if control.mean is not None:
                change = ", ".join(f"{name}={value}" for name, value in settings.items())
                seeds = count(len(control.accuracies), "seed")
                sentences.append(f"With {change} we get {control.mean:.2f} ({seeds}).")
        return " ".join(sentences)

    @property
    def cause_status(self) -> str | None:
        if self.verdict != "differs":
            return None
        if not cause_of(self.cell).is_derivable:
            return "not derivable"
        return "shown" if any(map(self._meets_the_paper, self.controls)) else "open"

    def _meets_the_paper(self, control: Result) -> bool:
        if len(control.accuracies) < min(len(self.result.accuracies), ENOUGH_SEEDS):
            return False
        if replace(self, result=control).is_at_the_floor:  # any broken method would match
            return False
        # Under a wider bound than its cell's, a control that changes nothing could pass.
        return _is_near(control, self.cell.accuracy, limit=_bound(self.result))

    @property
    def is_at_the_floor(self) -> bool:
        """Both numbers are what keeping the last task alone would give."""
        floor = 100 / self.result.entry.spec().tasks + 1.5
        return max(self.cell.accuracy, self.result.mean or 100) <= floor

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
            "our_convolutions": result.entry.has_our_convolutions,
            "full_protocol": bool(result.records) and result.is_full,
            "verdict": self.verdict,
            "difference": self.difference,
            "cause": self.cause,
            "cause_status": self.cause_status,
        }


def _at(entry: Entry, changes: Settings, store: Store) -> Result:
    """Every stored seed of an entry's cell, with these departures from the papers."""
    assert entry.cell
    settings = entry.cell.settings | changes
    return stored(replace(entry, settings=settings, seeds=_MOST_SEEDS, probes=()), store)


def _protocols(*sides: Entry) -> Iterator[Settings]:
    """The departures with which these cells may have run, the nearest to the papers first."""
    planned = sorted({entry.spec().iters for entry in sides}, reverse=True)
    for schedule in ({}, *({"iters": iters} for iters in planned)):
        yield schedule
        if any(entry.has_convolutions for entry in sides):
            yield schedule | {"convolutions": None}


def _best(entry: Entry, store: Store) -> Result:
    """The stored runs that come nearest to the papers' protocol."""
    results = (_at(entry, changes, store) for changes in _protocols(entry))
    return next((result for result in results if result.records), Result(entry, []))


def claim_for(result: Result, store: Store) -> CellClaim:
    cell = result.entry.cell
    assert cell
    controls = [_at(result.entry, change, store) for change in cause_of(cell).controls]
    return CellClaim(cell, result, controls)


def cell_claims(store: Store) -> list[CellClaim]:
    return [claim_for(_best(entry, store), store) for entry in cell_entries(paper=False).values()]


@dataclass(frozen=True)
class WordClaim:
    """A statement, as comparisons that should each favour their first side."""

    text: str
    gaps: list[Gap | None]
    resolution: float = 0  # a smaller gap is a tie

    @property
    def measured(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap]

    @property
    def short(self) -> list[Gap]:
        return [gap for gap in self.measured if not gap.is_full]

    @property
    def verdict(self) -> str:
        if not self.measured:
            return "not run"
        if not self._decided:
            return "level"
        if any(gap.is_full and gap.mean <= 0 for gap in self._decided):
            return "differs"
        if not all(gap and gap.is_full for gap in self.gaps):
            return "indicative"
        is_clear = all(gap.interval and gap.interval[0] > 0 for gap in self.measured)
        is_clear &= self._decided == self.measured
        return "reproduced" if is_clear else "consistent"

    @property
    def _decided(self) -> list[Gap]:
        return [gap for gap in self.measured if abs(gap.mean) >= self.resolution]

    @property
    def direction(self) -> str:
        holds = [gap.mean > 0 for gap in self._decided]
        return "for" if all(holds) else "mixed" if any(holds) else "against"

    @property
    def evidence(self) -> str:
        holds, left = sum(gap.mean > 0 for gap in self._decided), self.gaps.count(None)
        total = len(self.measured)
        parts = [f"holds in {holds} of {count(total, 'comparison')}"] if total else []
        if ties := total - len(self._decided):
            parts.append(f"{ties} within {self.resolution:g}")
        return "; ".join([*parts, *([f"{left} not run"] if left else [])])


def _orderings() -> Iterator[tuple[str, list[tuple[Cell, Cell]]]]:
    """Each claim in words, with its pairs of a better cell and a worse one."""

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
    late = [cell.row for cell in cells() if cell.row.startswith("End")]
    yield "The paper's gate beats the earlier ones", pairs("table2", {"End Softmax (V4)": early})
    yield "Late gating is best", pairs("table2", dict.fromkeys(late, early))
    yield "The objective matters", pairs("table3", {"CLS, EBM objective": ["CLS, own objective"]})
    yield "The gate matters", pairs("table3", {"EBM, EBM objective": ["CLS, EBM objective"]})
    wake_sleep = {f"WS-EBM, {loss}": [f"EBM, {loss}"] for loss in margins}
    yield "Wake-sleep always helps", pairs("margin-losses", wake_sleep)


def word_claims(store: Store, beginnings: tuple[str, ...] = ("",)) -> list[WordClaim]:
    planned = cell_entries(paper=False)

    @cache  # a cell is in many comparisons
    def at(cell: Cell, **changes: Any) -> Result:
        return _at(planned[cell], changes, store)

    def gap(better: Cell, worse: Cell) -> Gap | None:
        for changes in _protocols(planned[better], planned[worse]):
            first = at(better, **changes)
            if first.records and (found := Gap.between(first, at(worse, **changes))):
                return found
        return None

    return [
        WordClaim(text, [gap(*pair) for pair in pairs])
        for text, pairs in _orderings()
        if text.startswith(beginnings)
    ]
