"""Which runs make up each experiment, under each profile."""

import csv
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from .._base.errors import InputError, check_choice
from .._base.paths import EMBEDDED
from .._base.randomness import random_stream
from .._runs.spec import RunSpec, benchmark_of, make_spec, taking
from .._studies.jobs import Job
from .cells import METHOD_OF_ROW, Cell, Settings, cells
from .search import searches, shrinkage_searches

PROFILES = ("smoke", "cpu", "paper")
REFERENCE_ROW = "EBM, same schedule"
_LOOKS = ("curves", "confusion", "landscape", "fisher")
_MNIST = ("split-mnist", "permuted-mnist")
_BENCHMARKS = (*_MNIST, "cifar10", "cifar100")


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

    def spec(self, seed: int = 0) -> RunSpec:
        return make_spec(**self.settings, seed=seed)

    def jobs(self) -> list[Job]:
        return [
            Job(self.spec(seed), self.probes if seed in self.seeds[: self.probed_seeds] else ())
            for seed in self.seeds
        ]


def _is_cheap(benchmark: str) -> bool:
    return benchmark == "split-mnist"


def _seeds(count: int) -> tuple[int, ...]:
    return tuple(range(count))


@cache
def _cpu_profile() -> dict[tuple[str, ...], tuple[int, int]]:
    """Each cell's steps and seeds: the papers' schedule where two cores have afforded it."""
    with (EMBEDDED / "cpu_profile.csv").open(newline="") as file:
        _, *lines = csv.reader(file)
    return {tuple(cell): (int(iters), int(seeds)) for *cell, iters, seeds in lines}


def _table(experiment: str, paper: bool) -> Iterator[Entry]:
    references: dict[tuple[str, int], Settings] = {}
    listed = set()
    for cell in cells():
        if cell.experiment != experiment:
            continue
        spec = make_spec(**cell.settings)
        on_cpu = _cpu_profile()[experiment, cell.row, cell.column]
        iters, seeds = (spec.iters, cell.seeds or 20) if paper else on_cpu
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
        yield Entry(row, "split-mnist", settings, _seeds(20), cell, _LOOKS)
    yield Entry("Joint", "split-mnist", {"method": "joint"}, _seeds(5))


def _analyses(paper: bool) -> Iterator[Entry]:
    for benchmark in _MNIST:
        probes = tuple(name for name in _LOOKS if name != "fisher" or benchmark == "split-mnist")
        for row, settings in _THREE_MODELS.items():
            yield Entry(row, benchmark, settings | {"benchmark": benchmark}, (0,), probes=probes)


def _gate_depth(paper: bool) -> Iterator[Entry]:
    for row, network in (("One gated layer", "gated"), ("Two gated layers", "gated-twice")):
        for stream in ("aware", "agnostic"):
            settings = {"network": network, "stream": stream}
            yield Entry(row, stream, settings, _seeds(20))


def _wake_readings(paper: bool) -> Iterator[Entry]:
    seeds = _seeds(20)
    yield Entry("EBM", "split-mnist", {"method": "ebm"}, seeds)
    for wake in ("square", "energy", "free-energy"):
        yield Entry(f"WS-EBM, {wake}", "split-mnist", {"method": "ws-ebm", "wake": wake}, seeds)
    for wake in ("bounded", "prototype"):
        settings = {"method": "ws-ebm", "wake": wake}
        yield Entry(f"WS-EBM, {wake}", "split-mnist", settings, seeds[: 20 if paper else 3])
    # Two readings also change the sleep loss, so that loss alone is their control.
    yield Entry("EBM, difference", "split-mnist", {"method": "ebm", "loss": "difference"}, seeds)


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
        probes = ("surface",) if iters == 60 else ()
        yield Entry(row, "octants", settings, _seeds(20), None, probes, None)


def _octants_trained(paper: bool) -> Iterator[Entry]:
    """At the papers' rate the toy's models hardly learn, so here is a hundred times that."""
    for row, method in (("EBM", "ebm"), ("WS-EBM", "ws-ebm")):
        yield Entry(
            row, "octants", {"benchmark": "octants", "method": method, "lr": 0.01}, _seeds(20)
        )


def _convolutions(paper: bool) -> Iterator[Entry]:
    for column, source in (("Our convolutions", None), ("The authors'", "authors")):
        settings: Settings = {"benchmark": "cifar100", "convolutions": source}
        yield Entry("EBM", column, settings, _seeds(3 if paper or not source else 1))
        yield Entry(
            "Streaming LDA",
            column,
            settings | {"method": "gaussian", "network": "pretrained"},
            (0,),
        )


def _strengths(paper: bool) -> Iterator[Entry]:
    for search in searches():
        for value in search.values:
            yield Entry(search.key, f"{value:g}", search.settings(value), (0,))


def _published_strength(paper: bool) -> Iterator[Entry]:
    """Whether our search is why SI ends below plain training on permuted MNIST."""
    for row, strength in (("SI, our strength", None), ("SI, published strength", 0.1)):
        settings = {"benchmark": "permuted-mnist", "method": "si", "strength": strength}
        yield Entry(row, "permuted-mnist", settings, _seeds(5 if paper else 1))


def _longer_tasks(paper: bool) -> Iterator[Entry]:
    """Whether the schedule is why our classifier keeps more of permuted MNIST than the paper's."""
    for row, iters in (("CLS, the stated schedule", 2000), ("CLS, longer tasks", 5000)):
        settings = {"benchmark": "permuted-mnist", "method": "cls", "iters": iters}
        yield Entry(row, "permuted-mnist", settings, _seeds(5 if paper else 1))


def _capacity(paper: bool) -> Iterator[Entry]:
    """On two cores: the widths over 32, a fiftieth of the images, and a fifth of the steps."""
    widths, unit = ((512, 1024, 4096), 1_000_000) if paper else ((16, 32, 128), 20_000)
    seeds = _seeds(3 if paper else 1)
    for row in ("CLS", "EBM"):
        settings = _THREE_MODELS[row]
        yield Entry(row, "cifar10", settings | {"benchmark": "cifar10-random-labels"}, seeds)
        settings = settings | {"benchmark": "random-images", "iters": None if paper else 20_000}
        for size, width in zip(("small", "medium", "large"), widths, strict=True):
            for samples in range(unit, 6 * unit, unit):
                sized = settings | {"width": width, "samples": samples}
                yield Entry(f"{row}, {size}", f"{samples:,}", sized, seeds)


def _capacity_controls(paper: bool) -> Iterator[Entry]:
    """The middle of Figure 6, with each network under each objective."""
    for row, network in (("CLS, medium", "Classifier"), ("EBM, medium", "Gated")):
        curve = [entry for entry in _capacity(paper) if entry.row == row]
        entry = curve[len(curve) // 2]
        for column, objective in (("All labels", "softmax"), ("One negative", "ebm")):
            settings = entry.settings | {"objective": objective}
            yield replace(entry, row=network, column=column, settings=settings)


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
        for row, settings in _THREE_MODELS.items():
            chosen = _seeds(20 if paper else seeds)
            yield Entry(row, column, settings | schedule, chosen, None, ("interference",), None)


def _fisher(paper: bool) -> Iterator[Entry]:
    for row, settings in _THREE_MODELS.items():
        seeds = _seeds(20 if paper else 5)
        yield Entry(row, "split-mnist", settings, seeds, None, ("fisher",), None)


def _entropy(paper: bool) -> Iterator[Entry]:
    """Figure 4 of the supplement names no loss. We take the one that is Eq. 4."""
    for entry in _table("margin-losses", paper):
        model, _, loss = entry.row.partition(", ")
        if loss == "log":
            yield replace(entry, row=model, cell=None)


def _offsets(paper: bool) -> Iterator[Entry]:
    for benchmark in _BENCHMARKS:
        is_cheap = _is_cheap(benchmark)
        seeds = _seeds(5 if paper or is_cheap else 1)
        for row in _THREE_MODELS if paper or is_cheap else ["EBM"]:
            settings = _THREE_MODELS[row] | {"benchmark": benchmark}
            yield Entry(row, benchmark, settings, seeds, None, ("offsets",), None)


def _class_orders(paper: bool) -> Iterator[Entry]:
    """Each order has a seed of its own, so its spread holds the seeds' as well."""
    yield Entry("0123456789", "in order", _THREE_MODELS["EBM"], _seeds(20))
    for seed in range(100 if paper else 20):
        order = tuple(random_stream(seed, "class order").permutation(10).tolist())
        settings = _THREE_MODELS["EBM"] | {"class_order": order}
        yield Entry("".join(map(str, order)), "shuffled", settings, (seed,))


def _gaussian(paper: bool) -> Iterator[Entry]:
    for benchmark in _BENCHMARKS:
        settings: Settings = {"benchmark": benchmark, "method": "gaussian"}
        yield Entry("Gaussian", benchmark, settings, _seeds(3))
        if paper or _is_cheap(benchmark):
            agnostic = settings | {"stream": "agnostic"}
            yield Entry("Gaussian, no boundaries", benchmark, agnostic, _seeds(3 if paper else 1))
        # Nothing below is random but the permutations.
        inputs = {"pixels": "raw"} | (
            {"pretrained": "pretrained"} if benchmark == "cifar100" else {}
        )
        for name, network in inputs.items():
            plain = settings | {"network": network}
            yield Entry(f"Gaussian, {name}", benchmark, plain, (0,))
            yield Entry(f"Nearest mean, {name}", benchmark, plain | {"shrinkage": 1}, (0,))


def _alternatives(paper: bool) -> Iterator[Entry]:
    """What `gaussian` is compared with. CIFAR's classifiers take half an hour each."""
    others = {"EBM": _THREE_MODELS["EBM"], "CLS*": _THREE_MODELS["CLS*"]}
    for benchmark in _BENCHMARKS:
        for row, settings in (others | {"Joint": {"method": "joint"}}).items():
            seeds = 5 if paper or _is_cheap(benchmark) else 1
            if paper or row == "EBM" or benchmark in _MNIST:
                yield Entry(row, benchmark, settings | {"benchmark": benchmark}, _seeds(seeds))


def _replay(paper: bool) -> Iterator[Entry]:
    seeds = _seeds(20 if paper else 5)
    for row in ("CLS", "EBM"):
        for memory in (0, 10, 50, 200, 1000):
            yield Entry(row, f"{memory:,}", _THREE_MODELS[row] | {"memory": memory}, seeds)
    yield Entry("Gaussian", "0", {"method": "gaussian"}, _seeds(3))


ON_FEATURES: dict[str, Settings] = {
    **_THREE_MODELS,
    "Nearest mean": {"method": "gaussian", "shrinkage": 1},
    "Gaussian": {"method": "gaussian"},
    "Joint linear probe": {"method": "joint", "network": "linear"},
}
_ON_BACKBONE = {"benchmark": "cifar100", "backbone": "vit_small_patch14_dinov2.lvd142m@168"}
# The winners of `backbone-rates`, which the chapter checks.
RATES = {"CLS": 1e-5, "CLS*": 1e-4, "EBM": 1e-3, "Joint linear probe": 1e-3}


def _backbone_rates(paper: bool) -> Iterator[Entry]:
    for row in RATES:
        for rate in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2):
            settings = _ON_BACKBONE | ON_FEATURES[row] | {"lr": rate, "evaluate_on": "validation"}
            yield Entry(row, f"{rate:g}", settings, (0,))


def _backbone(paper: bool) -> Iterator[Entry]:
    for row, settings in ON_FEATURES.items():
        yield Entry(row, "cifar100", _ON_BACKBONE | settings | {"lr": RATES.get(row)}, _seeds(3))
    patches = {"benchmark": "cifar100", "method": "gaussian"}
    yield Entry("Patches, no backbone", "cifar100", patches, _seeds(3))


def _shrinkages(paper: bool) -> Iterator[Entry]:
    for settings in shrinkage_searches():
        yield Entry(
            settings["network"], settings["benchmark"], settings, (0,), None, ("shrinkages",)
        )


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
    "octants-trained": _octants_trained,
    "convolutions": _convolutions,
    "strengths": _strengths,
    "published-strength": _published_strength,
    "longer-tasks": _longer_tasks,
    "capacity": _capacity,
    "capacity-controls": _capacity_controls,
    "interference": _interference,
    "fisher": _fisher,
    "entropy": _entropy,
    "offsets": _offsets,
    "class-orders": _class_orders,
    "gaussian": _gaussian,
    "alternatives": _alternatives,
    "shrinkages": _shrinkages,
    "replay": _replay,
    "backbone": _backbone,
    "backbone-rates": _backbone_rates,
}


def smoke_for(settings: Settings) -> Settings:
    """What makes a run with these settings take a moment."""
    smoke: Settings = {"iters": 3, "evaluation_limit": 40}
    if "samples" in settings:
        smoke["samples"] = settings.get("samples", 1_000_000) // 1000
    if settings.get("method") == "gaussian":
        smoke["batch_size"] = 32
    return smoke | ({} if settings.get("network") in ("raw", "pretrained") else {"width": 32})


def entries(experiment: str, profile: str) -> list[Entry]:
    check_choice("experiment", experiment, EXPERIMENTS)
    check_choice("profile", profile, PROFILES)
    found = list(EXPERIMENTS[experiment](profile == "paper"))
    if profile != "smoke":
        return found
    # A smoke test needs no download.
    return [
        replace(entry, settings=entry.settings | smoke_for(entry.settings), seeds=entry.seeds[:2])
        for entry in found
        if not benchmark_of(entry.spec()).download and entry.row != REFERENCE_ROW
    ]


def changed(chosen: list[Entry], settings: Mapping[str, Any]) -> list[Entry]:
    """With these settings in every run that takes them."""
    if fixed := settings.keys() & {"seed", "benchmark", "method", "fingerprint"}:
        raise InputError(f"{min(fixed)} is the experiment's own choice. Leave it out.")
    new = [taking(entry.settings, settings) for entry in chosen]
    for name in settings if new else ():
        if all(name in refusals for _, refusals in new):
            raise new[0][1][name]
    return [
        replace(entry, settings=each, is_changed=make_spec(**each) != entry.spec())
        if each != entry.settings
        else entry
        for entry, (each, _) in zip(chosen, new, strict=True)
    ]


def jobs(chosen: list[Entry]) -> list[Job]:
    """Each distinct run once, with all the probes that any entry wants of it."""
    probes: dict[RunSpec, set[str]] = {}
    for entry in chosen:
        for job in entry.jobs():
            probes.setdefault(job.spec, set()).update(job.probes)
    return [Job(spec, tuple(sorted(names))) for spec, names in probes.items()]
