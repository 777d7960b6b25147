"""The runs of the chapters that go beyond the papers."""

from collections.abc import Iterator

from ..._base.randomness import random_stream
from ..cells import Settings, on
from ..search import shrinkage_searches
from .entry import ALL_FOUR, MNISTS, THREE_MODELS, Entry, Experiment, first_seeds, is_cheap


def _offsets(paper: bool) -> Iterator[Entry]:
    for benchmark in ALL_FOUR:
        seeds = first_seeds(5 if paper or is_cheap(benchmark) else 1)
        for row in THREE_MODELS if paper or is_cheap(benchmark) else ["EBM"]:
            settings = THREE_MODELS[row] | on(benchmark)
            yield Entry(row, benchmark, settings, seeds, None, ("offsets",), None)


def _class_orders(paper: bool) -> Iterator[Entry]:
    """Each order has a seed of its own, so its spread holds the seeds' as well."""
    yield Entry("0123456789", "in order", THREE_MODELS["EBM"], first_seeds(20))
    for seed in range(100 if paper else 20):
        order = tuple(random_stream(seed, "class order").permutation(10).tolist())
        settings = THREE_MODELS["EBM"] | {"class_order": order}
        yield Entry("".join(map(str, order)), "shuffled", settings, (seed,))


def _gaussian(paper: bool) -> Iterator[Entry]:
    for benchmark in ALL_FOUR:
        settings: Settings = {"benchmark": benchmark, "method": "gaussian"}
        yield Entry("Gaussian", benchmark, settings, first_seeds(3))
        if paper or is_cheap(benchmark):
            agnostic = settings | {"stream": "agnostic"}
            yield Entry(
                "Gaussian, no boundaries", benchmark, agnostic, first_seeds(3 if paper else 1)
            )
        # Nothing below is random but the permutations.
        inputs = {"pixels": "raw"} | (
            {"pretrained": "pretrained"} if benchmark == "cifar100" else {}
        )
        for name, network in inputs.items():
            plain = settings | {"network": network} | (on(benchmark) if network != "raw" else {})
            yield Entry(f"Gaussian, {name}", benchmark, plain, (0,))
            yield Entry(f"Nearest mean, {name}", benchmark, plain | {"shrinkage": 1}, (0,))


def _alternatives(paper: bool) -> Iterator[Entry]:
    """What `gaussian` is compared with. CIFAR's classifiers take half an hour each."""
    others = {"EBM": THREE_MODELS["EBM"], "CLS*": THREE_MODELS["CLS*"]}
    for benchmark in ALL_FOUR:
        for row, settings in (others | {"Joint": {"method": "joint"}}).items():
            seeds = 5 if paper or is_cheap(benchmark) else 1
            if paper or row == "EBM" or benchmark in MNISTS:
                yield Entry(row, benchmark, settings | on(benchmark), first_seeds(seeds))


def _shrinkages(paper: bool) -> Iterator[Entry]:
    for settings in shrinkage_searches():
        yield Entry(
            settings["network"], settings["benchmark"], settings, (0,), None, ("shrinkages",)
        )


def _replay(paper: bool) -> Iterator[Entry]:
    seeds = first_seeds(20 if paper else 5)
    for row in ("CLS", "EBM"):
        for memory in (0, 10, 50, 200, 1000):
            yield Entry(row, f"{memory:,}", THREE_MODELS[row] | {"memory": memory}, seeds)
    yield Entry("Gaussian", "0", {"method": "gaussian"}, first_seeds(3))


ON_FEATURES: dict[str, Settings] = {
    **THREE_MODELS,
    "Nearest mean": {"method": "gaussian", "shrinkage": 1},
    "Gaussian": {"method": "gaussian"},
    "Joint linear probe": {"method": "joint", "network": "linear"},
}


_ON_BACKBONE = {"benchmark": "cifar100", "backbone": "vit_small_patch14_dinov2.lvd142m@168"}


# The winners of `backbone-rates`, which the chapter checks.
RATES = {"CLS": 1e-5, "CLS*": 1e-4, "EBM": 1e-3, "Joint linear probe": 1e-3}


def _backbone(paper: bool) -> Iterator[Entry]:
    for row, settings in ON_FEATURES.items():
        yield Entry(
            row, "cifar100", _ON_BACKBONE | settings | {"lr": RATES.get(row)}, first_seeds(3)
        )
    patches = {"benchmark": "cifar100", "method": "gaussian"}
    yield Entry("Patches, no backbone", "cifar100", patches, first_seeds(3))


def _backbone_rates(paper: bool) -> Iterator[Entry]:
    for row in RATES:
        for rate in (1e-6, 1e-5, 1e-4, 1e-3, 1e-2):
            settings = _ON_BACKBONE | ON_FEATURES[row] | {"lr": rate, "evaluate_on": "validation"}
            yield Entry(row, f"{rate:g}", settings, (0,))


EXPERIMENTS: dict[str, Experiment] = {
    "offsets": _offsets,
    "class-orders": _class_orders,
    "gaussian": _gaussian,
    "alternatives": _alternatives,
    "shrinkages": _shrinkages,
    "replay": _replay,
    "backbone": _backbone,
    "backbone-rates": _backbone_rates,
}
