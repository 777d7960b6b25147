"""Which runs make up each experiment, under each profile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from ._cells import METHOD_OF_ROW, Cell, Settings, cells
from ._core import check_choice
from ._probes import PROBES
from ._search import searches
from ._spec import RunSpec, make_spec

PROFILES = ("smoke", "cpu", "paper")
SMOKE: Settings = {"iters": 3, "evaluation_limit": 40, "width": 32}
REFERENCE_ROW = "EBM, same schedule"
_MNIST = ("split-mnist", "permuted-mnist")


@dataclass(frozen=True, eq=False)
class Entry:
    """One cell of an experiment's table: a setting, and the seeds to run it with."""

    row: str
    column: str
    settings: Settings
    seeds: tuple[int, ...]
    cell: Cell | None = None
    probes: tuple[str, ...] = ()  # taken on the first seed only

    def spec(self, seed: int = 0) -> RunSpec:
        return make_spec(**self.settings, seed=seed)

    def jobs(self) -> list["Job"]:
        return [
            Job(self.spec(seed), self.probes if seed == self.seeds[0] else ())
            for seed in self.seeds
        ]


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    probes: tuple[str, ...] = ()


def full_iters(spec: RunSpec) -> int:
    """The papers' steps per task."""
    if spec.benchmark == "custom":
        return spec.iters
    return RunSpec(benchmark=spec.benchmark, stream=spec.stream).iters


def _seeds(count: int) -> tuple[int, ...]:
    return tuple(range(count))


def _cpu_iters(cell: Cell) -> int:
    """The full schedule where two cores can afford it; otherwise a stated fraction."""
    spec = make_spec(**cell.settings)
    table, method, full = cell.experiment, spec.method, spec.iters
    if spec.benchmark == "split-mnist":
        return full
    if spec.benchmark == "cifar100":
        if table == "table2" or (table == "table1" and method in ("ebm", "cls")):
            return full
        return 200 if method == "bgd" or (table == "table6" and method != "ebm") else full // 10
    if method == "bgd":
        return full // 10
    if spec.benchmark == "permuted-mnist":
        return full if table != "table4" or method == "ebm" else full // 4
    in_table_1 = table == "table1" and method in ("ebm", "cls", "ewc", "si")
    return full if in_table_1 or cell.row == "CLS, EBM objective" else full // 4


def _cpu_seeds(cell: Cell) -> int:
    spec = make_spec(**cell.settings)
    is_plain = spec.method in ("ebm", "cls") and spec.loss == "likelihood"
    if spec.benchmark == "split-mnist":
        return 20 if is_plain else 2 if spec.method == "bgd" else 5
    is_headline = cell.experiment == "table1" and spec.method == "ebm"
    return 3 if is_headline and spec.benchmark == "permuted-mnist" else 1


@cache
def _longest_cpu_iters() -> dict[RunSpec, int]:
    """Tables share cells. Each gets the longest schedule that any of them gives it."""
    longest: dict[RunSpec, int] = {}
    for cell in cells():
        spec = make_spec(**cell.settings)
        longest[spec] = max(longest.get(spec, 0), _cpu_iters(cell))
    return longest


def _table(experiment: str, paper: bool) -> Iterator[Entry]:
    references: dict[tuple[str, int], Settings] = {}
    listed = set()
    for cell in cells():
        if cell.experiment != experiment:
            continue
        spec = make_spec(**cell.settings)
        iters = spec.iters if paper else _longest_cpu_iters()[spec]
        seeds = (cell.seeds or 20) if paper else _cpu_seeds(cell)
        entry = Entry(cell.row, cell.column, cell.settings | {"iters": iters}, _seeds(seeds), cell)
        yield entry
        listed.add(entry.spec())
        if iters < spec.iters and experiment != "margin-losses":
            shared = {name: getattr(spec, name) for name in ("benchmark", "stream", "tasks")}
            references[cell.column, iters] = shared | {"iters": iters}
    # Methods are ranked only within one schedule, so each short one needs the EBM as well.
    for (column, _), settings in references.items():
        if make_spec(**settings) not in listed:
            yield Entry(REFERENCE_ROW, column, settings, _seeds(1))


_THREE_MODELS: dict[str, Settings] = {
    "CLS": {"method": "cls"},
    "CLS*": {"method": "cls", "objective": "ebm"},
    "EBM": {"method": "ebm"},
}


def _split_mnist(paper: bool) -> Iterator[Entry]:
    for row, settings in _THREE_MODELS.items():
        cell = next(cell for cell in cells() if make_spec(**cell.settings) == make_spec(**settings))
        yield Entry(row, "split-mnist", settings, _seeds(20), cell, tuple(PROBES))
    yield Entry("Joint", "split-mnist", {"method": "joint"}, _seeds(5))


def _analyses(paper: bool) -> Iterator[Entry]:
    for benchmark in _MNIST:
        probes = tuple(name for name in PROBES if name != "fisher" or benchmark == "split-mnist")
        for row, settings in _THREE_MODELS.items():
            yield Entry(row, benchmark, settings | {"benchmark": benchmark}, (0,), probes=probes)


def _gate_depth(paper: bool) -> Iterator[Entry]:
    for row, network in (("One gated layer", "gated"), ("Two gated layers", "gated-twice")):
        for stream in ("aware", "agnostic"):
            settings = {"network": network, "stream": stream}
            yield Entry(row, stream, settings, _seeds(20 if paper else 5))


def _wake_readings(paper: bool) -> Iterator[Entry]:
    seeds = _seeds(10 if paper else 5)
    yield Entry("EBM", "split-mnist", {"method": "ebm"}, seeds)
    for wake in ("square", "energy", "free-energy"):
        yield Entry(f"WS-EBM, {wake}", "split-mnist", {"method": "ws-ebm", "wake": wake}, seeds)


def _shared_labels(paper: bool) -> Iterator[Entry]:
    """Ten labels for all permutations: a setting where a working regulariser must help."""
    for row, strength in (("CLS", None), ("EWC", 30), ("SI", 1)):
        shared = {
            "benchmark": "permuted-mnist",
            "shared_labels": True,
            "method": METHOD_OF_ROW[row],
        }
        small = shared | {"width": 64, "lr": 3e-3, "iters": 250, "strength": strength}
        yield Entry(row, "small network", small, _seeds(3))
        usual = shared | {"iters": 2000 if paper else 500}
        yield Entry(row, "the paper's network", usual, _seeds(5 if paper else 1))


def _labels_trick(paper: bool) -> Iterator[Entry]:
    for row, negatives in (("BGD", "all-seen"), ("BGD, current classes only", "all-batch")):
        settings: Settings = {"benchmark": "permuted-mnist", "method": "bgd"}
        settings |= {"negatives": negatives, "iters": 2000 if paper else 200}
        yield Entry(row, "permuted-mnist", settings, _seeds(5 if paper else 1))


def _precision(paper: bool) -> Iterator[Entry]:
    for row in ("CLS*", "EBM"):
        for precision in ("float32", "bfloat16"):
            yield Entry(row, precision, _THREE_MODELS[row] | {"precision": precision}, _seeds(5))


def _octants(paper: bool) -> Iterator[Entry]:
    for row, method, iters in (
        ("EBM, 5 steps", "ebm", 5),
        ("EBM, 60 steps", "ebm", 60),
        ("WS-EBM, 60 steps", "ws-ebm", 60),
    ):
        settings = {"benchmark": "octants", "method": method, "iters": iters}
        yield Entry(row, "octants", settings, _seeds(20))


def _strengths(paper: bool) -> Iterator[Entry]:
    for search in searches():
        for value in search.values:
            yield Entry(search.key, f"{value:g}", search.settings(value), (0,))


EXPERIMENTS: dict[str, Callable[[bool], Iterator[Entry]]] = {
    **{
        name: partial(_table, name)
        for name in ("table1", "table2", "table3", "table4", "table6", "margin-losses")
    },
    "split-mnist": _split_mnist,
    "analyses": _analyses,
    "gate-depth": _gate_depth,
    "wake-readings": _wake_readings,
    "shared-labels": _shared_labels,
    "labels-trick": _labels_trick,
    "precision": _precision,
    "octants": _octants,
    "strengths": _strengths,
}


def entries(experiment: str, profile: str) -> list[Entry]:
    check_choice("experiment", experiment, EXPERIMENTS)
    check_choice("profile", profile, PROFILES)
    found = list(EXPERIMENTS[experiment](profile == "paper"))
    if profile != "smoke":
        return found
    # A smoke test needs no download.
    return [
        replace(entry, settings=entry.settings | SMOKE, seeds=entry.seeds[:2])
        for entry in found
        if not entry.spec().benchmark.startswith("cifar") and entry.row != REFERENCE_ROW
    ]


def jobs(chosen: list[Entry]) -> list[Job]:
    """Each distinct run once, with all the probes that any entry wants of it."""
    probes: dict[RunSpec, set[str]] = {}
    for entry in chosen:
        for job in entry.jobs():
            probes.setdefault(job.spec, set()).update(job.probes)
    return [Job(spec, tuple(sorted(names))) for spec, names in probes.items()]
