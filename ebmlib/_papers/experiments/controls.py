"""Runs that check a result of the papers, explain it, or choose what they leave open."""

from collections.abc import Iterator
from dataclasses import replace

from ..causes import cause_of
from ..cells import METHOD_OF_ROW, Settings, in_cycles
from ..search import searches
from .entry import MNISTS, THREE_MODELS, Entry, Experiment, first_seeds, is_cheap
from .printed import capacity_curves, cell_entries, printed_table


def _gate_depth(paper: bool) -> Iterator[Entry]:
    for row, network in (("One gated layer", "gated"), ("Two gated layers", "gated-twice")):
        for stream in ("aware", "agnostic"):
            settings = {"network": network, "stream": stream}
            yield Entry(row, stream, settings, first_seeds(20))


def _wake_readings(paper: bool) -> Iterator[Entry]:
    seeds = first_seeds(20)
    yield Entry("EBM", "split-mnist", {"method": "ebm"}, seeds)
    for wake in ("square", "energy", "free-energy"):
        yield Entry(f"WS-EBM, {wake}", "split-mnist", {"method": "ws-ebm", "wake": wake}, seeds)
    for wake in ("bounded", "prototype"):
        settings = {"method": "ws-ebm", "wake": wake}
        yield Entry(f"WS-EBM, {wake}", "split-mnist", settings, seeds[: 20 if paper else 3])
    # Two readings also change the sleep loss, so that loss alone is their control.
    yield Entry("EBM, difference", "split-mnist", {"method": "ebm", "loss": "difference"}, seeds)


def _wake_search(paper: bool) -> Iterator[Entry]:
    """The runs from which the wake-sleep chapter chooses a reading."""
    plain: Settings = {"loss": "log", "negatives": "most-offending", "evaluate_on": "validation"}
    common = plain | {"method": "ws-ebm"}
    cycles = in_cycles(common)
    for wake in ("square", "energy", "bounded", "prototype", "free-energy"):
        for benchmark in MNISTS:
            seeds = first_seeds(3 if paper or is_cheap(benchmark) else 1)
            yield Entry(wake, benchmark, common | {"benchmark": benchmark, "wake": wake}, seeds)
    yield Entry("square, in cycles", "split-mnist", common | cycles, first_seeds(3))
    yield Entry("EBM", "split-mnist", plain, first_seeds(3))
    yield Entry("EBM, as many steps", "split-mnist", plain | cycles, first_seeds(3 if paper else 1))


def _equal_steps(paper: bool) -> Iterator[Entry]:
    """The supplement's Table 5 with an iteration counted as a step."""
    for entry in printed_table("margin-losses", paper):
        if entry.cell and (paper or entry.column in MNISTS):
            settings = entry.cell.settings | {"iters": None}
            count = 10 if paper else 5 if is_cheap(entry.column) else 1
            yield Entry(entry.row, entry.column, settings, first_seeds(count))


def _wake_length(paper: bool) -> Iterator[Entry]:
    """Both counts of an iteration on CIFAR-10, where the longer one does harm."""
    for entry in printed_table("margin-losses", paper):
        if entry.column == "cifar10" and entry.row.startswith("WS-EBM"):
            for column, change in (("steps", {"iters": None}), ("cycles", {})):
                yield replace(entry, column=column, settings=entry.settings | change, cell=None)


def _controls(paper: bool) -> Iterator[Entry]:
    """What the causes rest on, so that a sweep can make them again."""
    for cell, entry in cell_entries(paper).items():
        # Only a cell that ran as the papers did can differ from them.
        for control in () if entry.departs_from_cell else cause_of(cell).controls:
            yield Entry(cell.row, cell.column, cell.settings | control, entry.seeds)


def _shared_labels(paper: bool) -> Iterator[Entry]:
    """Ten labels for all permutations: a setting where a working regulariser must help."""
    for row, strength, usual_strength in (("CLS", None, None), ("EWC", 30, 10), ("SI", 1, 10)):
        shared = {
            "benchmark": "permuted-mnist",
            "shared_labels": True,
            "method": METHOD_OF_ROW[row],
        }
        small = shared | {"width": 64, "lr": 3e-3, "iters": 250, "strength": strength}
        yield Entry(row, "small network", small, first_seeds(3))
        usual = shared | {"iters": 2000 if paper else 500, "strength": usual_strength}
        yield Entry(row, "the paper's network", usual, first_seeds(5 if paper else 1))


def _labels_trick(paper: bool) -> Iterator[Entry]:
    for row, negatives in (("BGD", "all-seen"), ("BGD, current classes only", "all-batch")):
        settings: Settings = {"benchmark": "permuted-mnist", "method": "bgd"}
        settings |= {"negatives": negatives, "iters": 2000}
        yield Entry(row, "permuted-mnist", settings, first_seeds(5 if paper else 1))


def _precision(paper: bool) -> Iterator[Entry]:
    for row in ("CLS*", "EBM"):
        for precision in ("float32", "bfloat16"):
            yield Entry(
                row, precision, THREE_MODELS[row] | {"precision": precision}, first_seeds(5)
            )


def _octants_trained(paper: bool) -> Iterator[Entry]:
    """At the papers' rate the toy's models hardly learn, so here is a hundred times that."""
    for row, method in (("EBM", "ebm"), ("WS-EBM", "ws-ebm")):
        yield Entry(
            row, "octants", {"benchmark": "octants", "method": method, "lr": 0.01}, first_seeds(20)
        )


def _convolutions(paper: bool) -> Iterator[Entry]:
    for column, source in (("Our convolutions", None), ("The authors'", "authors")):
        settings: Settings = {"benchmark": "cifar100", "convolutions": source}
        yield Entry("EBM", column, settings, first_seeds(3))
        yield Entry(
            "Streaming LDA",
            column,
            settings | {"method": "gaussian", "network": "pretrained"},
            (0,),
        )


def _overtraining(paper: bool) -> Iterator[Entry]:
    """Why a tenth of the schedule scores higher on our convolutions."""
    for row, source, iters in (
        ("Ours, 500 steps", None, 500),
        ("Ours, 5,000 steps", None, 5000),
        ("The authors', 500 steps", "authors", 500),
        ("The authors', 5,000 steps", "authors", 5000),
    ):
        settings = {"benchmark": "cifar100", "convolutions": source, "iters": iters}
        yield Entry(row, "cifar100", settings, first_seeds(3 if paper else 1))


def _reversal(paper: bool) -> Iterator[Entry]:
    """Two methods that a short run on our convolutions ranks the other way round."""
    for column, source, iters in (
        ("Our convolutions", None, 200),
        ("The authors'", "authors", 5000),
    ):
        for row in ("LwF", "EBM"):
            settings: Settings = {"benchmark": "cifar100", "method": METHOD_OF_ROW[row], "tasks": 5}
            settings |= {"convolutions": source, "iters": iters}
            yield Entry(row, column, settings, first_seeds(3 if paper else 1))


def _gate_scale(paper: bool) -> Iterator[Entry]:
    """Whether its scale is why a bare Norm2 gate ends below chance."""
    for column, gate in (("Learned", "end"), ("Fixed", "end-fix")):
        for row, suffix in (("None", ""), ("Norm2", "-norm2"), ("Norm2, scaled", "-norm2-scaled")):
            settings: Settings = {"benchmark": "cifar10", "network": gate + suffix}
            settings["iters"] = 2000 if paper else 500
            yield Entry(row, column, settings, first_seeds(3 if paper else 1))


def _strengths(paper: bool) -> Iterator[Entry]:
    for search in searches():
        for value in search.values:
            yield Entry(search.key, f"{value:g}", search.settings(value), (0,))


def _anchors(paper: bool) -> Iterator[Entry]:
    """At one strength, these two differ only in where their springs are anchored."""
    for row in ("EWC", "Online"):
        settings = {"benchmark": "permuted-mnist", "method": METHOD_OF_ROW[row], "strength": 10}
        yield Entry(row, "permuted-mnist", settings, first_seeds(5 if paper else 1))


def _published_strength(paper: bool) -> Iterator[Entry]:
    """Whether our search is why SI misses its printed number on permuted MNIST."""
    for row, strength in (("SI, our strength", None), ("SI, published strength", 0.1)):
        settings = {"benchmark": "permuted-mnist", "method": "si", "strength": strength}
        yield Entry(row, "permuted-mnist", settings, first_seeds(5 if paper else 3))


def _longer_tasks(paper: bool) -> Iterator[Entry]:
    """Whether the schedule is why our baselines keep more of permuted MNIST than the paper's."""
    seeds = first_seeds(5 if paper else 3)
    for row in ("CLS", "EWC", "Online", "LwF"):
        for schedule, iters in (("the stated schedule", 2000), ("longer tasks", 5000)):
            settings = {"benchmark": "permuted-mnist", "method": METHOD_OF_ROW[row], "iters": iters}
            yield Entry(f"{row}, {schedule}", "permuted-mnist", settings, seeds)


def _capacity_controls(paper: bool) -> Iterator[Entry]:
    """The middle of Figure 6, with each network under each objective."""
    for row, network in (("CLS, medium", "Classifier"), ("EBM, medium", "Gated")):
        curve = [entry for entry in capacity_curves(paper) if entry.row == row]
        entry = curve[len(curve) // 2]
        for column, objective in (("All labels", "softmax"), ("One negative", "ebm")):
            settings = entry.settings | {"objective": objective}
            yield replace(entry, row=network, column=column, settings=settings)


EXPERIMENTS: dict[str, Experiment] = {
    "gate-depth": _gate_depth,
    "wake-readings": _wake_readings,
    "wake-search": _wake_search,
    "equal-steps": _equal_steps,
    "wake-length": _wake_length,
    "controls": _controls,
    "shared-labels": _shared_labels,
    "labels-trick": _labels_trick,
    "precision": _precision,
    "octants-trained": _octants_trained,
    "convolutions": _convolutions,
    "overtraining": _overtraining,
    "reversal": _reversal,
    "gate-scale": _gate_scale,
    "strengths": _strengths,
    "anchors": _anchors,
    "published-strength": _published_strength,
    "longer-tasks": _longer_tasks,
    "capacity-controls": _capacity_controls,
}
