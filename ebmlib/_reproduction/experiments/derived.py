"""The experiments that follow from other files: the printed cells, the causes and the searches."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from ebmlib._experiments.spec import RunSpec, make_spec
from ebmlib._reproduction.causes import cause_of
from ebmlib._reproduction.cells import Cell, cells
from ebmlib._reproduction.experiments.entry import Entry, first_seeds, without_spare_references
from ebmlib._reproduction.search import searches, shrinkage_searches
from ebmlib._util.paths import EMBEDDED
from ebmlib._util.randomness import random_stream

SAME_SCHEDULE = ", same schedule"  # ends the row of a reference


@cache
def _cpu_profile() -> dict[tuple[str, str, str], dict[str, str]]:
    with (EMBEDDED / "cpu_profile.csv").open(newline="") as file:
        lines = list(csv.DictReader(file))
    return {(line["experiment"], line["row"], line["column"]): line for line in lines}


def _cpu_line(cell: Cell) -> dict[str, str]:
    """The cell's schedule, seeds and convolutions, as far as we could afford them."""
    return _cpu_profile()[cell.experiment, cell.row, cell.column]


def _cell_entry(cell: Cell, paper: bool) -> Entry:
    settings = cell.settings
    if paper:
        changes, seeds = {"iters": make_spec(**settings).iters}, cell.seeds or 20
    else:
        line = _cpu_line(cell)
        changes, seeds = {"iters": int(line["iters"])}, int(line["seeds"])
        if line["convolutions"] == "ours":
            settings["convolutions"] = None
    full_iters = settings.get("iters")
    return Entry(
        cell.row, cell.column, settings | changes, first_seeds(seeds), cell, full_iters=full_iters
    )


def printed_table(experiment: str, paper: bool) -> list[Entry]:
    """A table's cells, and a reference beside each that departs from the paper's protocol."""
    listed = [_cell_entry(cell, paper) for cell in cells() if cell.experiment == experiment]
    references = [_reference(e.cell, e.spec()) for e in listed if e.cell and e.departs_from_cell]
    return without_spare_references([*listed, *references])


def cell_entries(paper: bool) -> dict[Cell, Entry]:
    """Of every printed table, without the references."""
    return {cell: _cell_entry(cell, paper) for cell in cells()}


def _planned_seeds(paper: bool) -> Iterator[Entry]:
    """The cells whose verdict more seeds could change. No chapter waits for these runs."""
    for cell, entry in cell_entries(paper=False).items():
        if planned := _cpu_line(cell)["planned_seeds"]:
            yield replace(entry, seeds=first_seeds(int(planned)), cell=None)


def _reference(cell: Cell, spec: RunSpec) -> Entry:
    """The EBM beside a run, since methods are ranked only on one schedule and the same features."""
    row, names = "EBM", ["benchmark", "stream", "tasks", "iters", "convolutions"]
    if cell.experiment == "margin-losses":
        row, names = f"EBM, {spec.loss}", [*names, "loss", "negatives"]
    shared = {name: getattr(spec, name) for name in names}
    return Entry(row + SAME_SCHEDULE, cell.column, shared, (0,), is_reference=True)


def _entropy(paper: bool) -> Iterator[Entry]:
    """Figure 4 of the supplement names no loss. We take the one that is Eq. 4."""
    found = {}
    for entry in printed_table("margin-losses", paper):
        if entry.settings["loss"] == "log":
            model = entry.row.partition(", ")[0]
            # A reference comes last, and takes the place of an EBM that ran differently.
            found[entry.column, model] = replace(entry, row=model, cell=None, is_reference=False)
    yield from found.values()


def _controls(paper: bool) -> Iterator[Entry]:
    """What the causes rest on, so that a sweep can make them again."""
    for cell, entry in cell_entries(paper).items():
        # Only a cell that ran as the papers did can differ from them.
        for control in () if entry.departs_from_cell else cause_of(cell).controls:
            yield Entry(cell.row, cell.column, cell.settings | control, entry.seeds)


def _strengths(paper: bool) -> Iterator[Entry]:
    for search in searches():
        for value in search.values:
            yield Entry(search.key, f"{value:g}", search.settings(value), (0,))


def _shrinkages(paper: bool) -> Iterator[Entry]:
    for settings in shrinkage_searches():
        yield Entry(
            settings["network"], settings["benchmark"], settings, (0,), probes=("shrinkages",)
        )


def _class_orders(paper: bool) -> Iterator[Entry]:
    """Each order has a seed of its own, so its spread holds the seeds' as well."""
    yield Entry("0123456789", "in order", {"method": "ebm"}, first_seeds(20))
    for seed in range(100 if paper else 20):
        order = tuple(random_stream(seed, "class order").permutation(10).tolist())
        settings = {"method": "ebm", "class_order": order}
        yield Entry("".join(map(str, order)), "shuffled", settings, (seed,))


# By the `derived_from` of data/experiments.yaml. Each takes whether the profile is `paper`.
DERIVED: dict[str, Callable[[bool], Iterator[Entry]]] = {
    "planned seeds": _planned_seeds,
    "cells with the log loss": _entropy,
    "causes": _controls,
    "strength searches": _strengths,
    "shrinkage searches": _shrinkages,
    "shuffled classes": _class_orders,
}
