"""The runs behind the papers' own tables and figures."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from ..._base.paths import EMBEDDED
from ..._runs.spec import RunSpec, make_spec
from ..cells import Cell, Settings, cells
from .entry import MNISTS, THREE_MODELS, Entry, Experiment, first_seeds, without_spare_references

SAME_SCHEDULE = ", same schedule"  # ends the row of a reference
_LOOKS = ("curves", "confusion", "landscape", "fisher")


@cache
def _cpu_profile() -> dict[tuple[str, ...], tuple[Settings, int, int]]:
    """Each cell's departures from the papers, its seeds so far, and the seeds planned for it."""
    with (EMBEDDED / "cpu_profile.csv").open(newline="") as file:
        _, *lines = csv.reader(file)
    ours: Settings = {"convolutions": None}
    return {
        tuple(cell): (
            {"iters": int(iters)} | (ours if convolutions == "ours" else {}),
            int(seeds),
            int(planned or 0),
        )
        for *cell, iters, seeds, convolutions, planned in lines
    }


def printed_table(experiment: str, paper: bool) -> Iterator[Entry]:
    listed, references = [], []
    for cell in cells():
        if cell.experiment != experiment:
            continue
        settings = cell.settings
        if paper:
            changes, seeds = {"iters": make_spec(**settings).iters}, cell.seeds or 20
        else:
            changes, seeds, _ = _cpu_profile()[experiment, cell.row, cell.column]
        entry = Entry(cell.row, cell.column, settings | changes, first_seeds(seeds), cell)
        listed.append(replace(entry, full_iters=settings.get("iters")))
        if entry.departs_from_cell:
            references.append(_reference(cell, entry.spec()))
    yield from without_spare_references([*listed, *references])


def cell_entries(paper: bool) -> dict[Cell, Entry]:
    """Of every printed table, without the references."""
    tables = dict.fromkeys(cell.experiment for cell in cells())
    return {e.cell: e for name in tables for e in printed_table(name, paper) if e.cell}


def _planned_seeds(paper: bool) -> Iterator[Entry]:
    """The cells whose verdict more seeds could change. No chapter waits for these runs."""
    for cell, entry in cell_entries(paper=False).items():
        *_, planned = _cpu_profile()[cell.experiment, cell.row, cell.column]
        if planned:
            yield replace(entry, seeds=first_seeds(planned), cell=None)


def _reference(cell: Cell, spec: RunSpec) -> Entry:
    """The EBM beside a run, since methods are ranked only on one schedule and the same features."""
    row, names = "EBM", ["benchmark", "stream", "tasks", "iters", "convolutions"]
    if cell.experiment == "margin-losses":
        row, names = f"EBM, {spec.loss}", [*names, "loss", "negatives"]
    shared = {name: getattr(spec, name) for name in names}
    return Entry(row + SAME_SCHEDULE, cell.column, shared, (0,), is_reference=True)


def _split_mnist(paper: bool) -> Iterator[Entry]:
    for row, settings in THREE_MODELS.items():
        cell = next(cell for cell in cells() if make_spec(**cell.settings) == make_spec(**settings))
        yield Entry(row, "split-mnist", settings, first_seeds(20), cell, _LOOKS)
    yield Entry("Joint", "split-mnist", {"method": "joint"}, first_seeds(5))


def _analyses(paper: bool) -> Iterator[Entry]:
    for benchmark in MNISTS:
        probes = tuple(name for name in _LOOKS if name != "fisher" or benchmark == "split-mnist")
        for row, settings in THREE_MODELS.items():
            yield Entry(row, benchmark, settings | {"benchmark": benchmark}, (0,), probes=probes)


def _octants(paper: bool) -> Iterator[Entry]:
    for row, method, iters in (
        ("EBM, 5 steps", "ebm", 5),
        ("EBM, 60 steps", "ebm", 60),
        ("WS-EBM, 60 steps", "ws-ebm", 60),
    ):
        settings = {"benchmark": "octants", "method": method, "iters": iters}
        probes = ("surface",) if iters == 60 else ()
        yield Entry(row, "octants", settings, first_seeds(20), None, probes, None)


def capacity_curves(paper: bool) -> Iterator[Entry]:
    """On two cores: the widths over 32, a fiftieth of the images, and a fifth of the steps."""
    widths, unit = ((512, 1024, 4096), 1_000_000) if paper else ((16, 32, 128), 20_000)
    seeds = first_seeds(3 if paper else 1)
    for row in ("CLS", "EBM"):
        settings = THREE_MODELS[row]
        yield Entry(row, "cifar10", settings | {"benchmark": "cifar10-random-labels"}, seeds)
        settings = settings | {"benchmark": "random-images", "iters": None if paper else 20_000}
        for size, width in zip(("small", "medium", "large"), widths, strict=True):
            for samples in range(unit, 6 * unit, unit):
                sized = settings | {"width": width, "samples": samples}
                yield Entry(f"{row}, {size}", f"{samples:,}", sized, seeds)


def _interference(paper: bool) -> Iterator[Entry]:
    """Along real runs, and after the 200 samples a task that Appendix A.5 trains on."""
    literal = {"iters": 1, "batch_size": 200, "evaluation_limit": 200}
    cifar: Settings = {"benchmark": "cifar10"}
    for column, schedule, seeds in (
        ("split-mnist", {}, 5),
        ("cifar10", cifar | ({} if paper else {"iters": 50, "evaluation_limit": 200}), 3),
        ("split-mnist, 200 samples a task", literal, 5),
        ("cifar10, 200 samples a task", cifar | literal, 5),
    ):
        for row, settings in THREE_MODELS.items():
            chosen = first_seeds(20 if paper else seeds)
            yield Entry(row, column, settings | schedule, chosen, None, ("interference",), None)


def _fisher(paper: bool) -> Iterator[Entry]:
    for row, settings in THREE_MODELS.items():
        seeds = first_seeds(20 if paper else 5)
        yield Entry(row, "split-mnist", settings, seeds, None, ("fisher",), None)


def _entropy(paper: bool) -> Iterator[Entry]:
    """Figure 4 of the supplement names no loss. We take the one that is Eq. 4."""
    found = {}
    for entry in printed_table("margin-losses", paper):
        if entry.settings["loss"] == "log":
            model = entry.row.partition(", ")[0]
            # A reference comes last, and takes the place of an EBM that ran differently.
            found[entry.column, model] = replace(entry, row=model, cell=None, is_reference=False)
    yield from found.values()


EXPERIMENTS: dict[str, Experiment] = {
    **{
        name: partial(printed_table, name)
        for name in ("table1", "table2", "table3", "table4", "table6", "margin-losses")
    },
    "planned-seeds": _planned_seeds,
    "split-mnist": _split_mnist,
    "analyses": _analyses,
    "octants": _octants,
    "capacity": capacity_curves,
    "interference": _interference,
    "fisher": _fisher,
    "entropy": _entropy,
}
