"""Tables and figures for the closing part, which is ours and not the papers'."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from .._benchmarks.benchmark import BENCHMARKS
from .._data.datasets import mnist
from .._papers.cells import cells
from .._papers.results import Result
from .._runs import measures
from .._runs.approaches import BySums
from .._runs.record import Record
from ..methods import METHODS
from ._style import COLOURS, colour, panels
from ._text import Markdown, plain, table
from .tables import accuracy, by_column, mean_and_sd, seeds_and_steps, title

_ORDER = ("split-mnist", "permuted-mnist", "cifar10", "cifar100")
_SHAPES = {"split-mnist": (28, 28), "permuted-mnist": (1024,), "cifar10": (3, 32, 32)}
# From Table 2 of van de Ven, Li and Tolias (2021).
PUBLISHED = {
    "Generative classifier": {"split-mnist": "93.79", "cifar10": "56.03", "cifar100": "49.55"},
    "Streaming LDA": {"split-mnist": "87.30", "cifar10": "38.35", "cifar100": "44.49"},
}
_MARKERS = {"EBM": "o", "CLS*": "^", "Joint": "s", "Gaussian": "D", "Nearest mean, pixels": "v"}


def three_accuracies(result: Result) -> np.ndarray:
    """`[seed, 3]`: Class-IL, with the oracle's offsets, and Task-IL."""
    runs = result.finished
    rows = [(r.accuracy, measures.oracle_accuracy(r), r.task_il_accuracy) for r in runs]
    return np.array(rows, dtype=float).reshape(-1, 3)


def _name(result: Result) -> str:
    return f"{result.entry.row}, {BENCHMARKS[result.entry.column].title}"


def losses_by_cause(results: Sequence[Result]) -> Figure:
    shown = [result for result in results if result.finished]
    figure, ((axes,),) = panels(height=1.7 + 0.42 * len(shown))
    edges = np.array([[0, *three_accuracies(r).mean(0), 100] for r in shown]).reshape(-1, 5)
    parts = {
        "Right": "#333333",
        "Mended by the oracle's offsets": "#999999",
        "Wrong task, even so": "#dddddd",
        "Wrong within the task": "white",
    }
    for part, (label, tint) in enumerate(parts.items()):
        widths = np.diff(edges)[:, part]
        style = {"color": tint, "edgecolor": "#333333", "linewidth": 0.6}
        bars = axes.barh(range(len(shown)), widths, 0.7, edges[:, part], label=label, **style)
        labels = [f"{width:.0f}" if width >= 5 else "" for width in widths]
        ink = "white" if part == 0 else "black"
        axes.bar_label(bars, labels, label_type="center", color=ink, fontsize=10)
    axes.set_yticks(range(len(shown)), [_name(result) for result in shown])
    axes.set(xlim=(0, 100), xlabel="Share of the test set (%)")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def oracle_table(results: Sequence[Result]) -> Markdown:
    rows = []
    for result in results:
        means = [mean_and_sd(values, ".1f") for values in three_accuracies(result).T]
        rows.append([plain(_name(result)), *means, *seeds_and_steps(result)])
    return table(["Model", "Class-IL", "Oracle", "Task-IL", "Seeds", "Steps"], rows)


def in_pairs(record: Record) -> str:
    digits = "".join(map(str, record.spec.class_order or range(10)))
    return " ".join(digits[start : start + 2] for start in range(0, 10, 2))


def class_orders(usual: Sequence[Record], shuffled: Sequence[Record]) -> Figure:
    figure, ((axes,),) = panels(height=2.2)
    for row, runs in enumerate((usual, shuffled)):
        values = np.array([run.accuracy for run in runs], dtype=float)
        places = row + np.linspace(-0.22, 0.22, len(values))
        axes.scatter(values, places, 30, color=COLOURS["ebm"], alpha=0.7, linewidths=0)
        if len(values):
            axes.plot(values.mean(), row, "k|", markersize=30, markeredgewidth=1.6)
    axes.set_yticks((0, 1), ("0 to 9", "Shuffled"))
    axes.set(ylim=(1.6, -0.6), xlabel="Class-IL accuracy (%)")
    return figure


def shrinkage_table(results: Sequence[Result]) -> Markdown:
    """Validation accuracy at each shrinkage, the best in bold."""
    rows, values = [], np.empty(0)
    for result in sorted(results, key=lambda r: _ORDER.index(r.entry.column)):
        for run in result.finished[:1]:
            values, scores = run.probe("shrinkages")[0].T
            shown = [f"{score:.2f}" for score in scores]
            shown[scores.argmax()] = f"**{shown[scores.argmax()]}**"
            rows.append([f"{title(result.entry.column)}, `{result.entry.row}`", *shown])
    return table(["Features", *(f"{value:g}" for value in values)], rows)


def beside_the_literature(results: Sequence[Result]) -> Markdown:
    printed = {c.column: c.accuracy for c in cells() if (c.experiment, c.row) == ("table1", "EBM")}
    rows = []
    for result in results:
        column, is_aware = result.entry.column, result.entry.spec().stream == "aware"
        name = title(column) + result.entry.row.removeprefix("Gaussian")
        theirs = (printed[column], *(found.get(column, "") for found in PUBLISHED.values()))
        ours = (f"**{accuracy(result)}**", len(result.records))
        rows.append([name, *ours, *(theirs if is_aware else ("", "", ""))])
    return table(["Benchmark", "Ours", "Seeds", "Paper's EBM", *PUBLISHED], rows)


def state_bytes(record: Record) -> int:
    """All that a learner must keep in order to go on learning."""
    spec = record.spec
    if spec.optimiser:
        kept_data = mnist().x_train.nbytes if METHODS[spec.method].keeps_data else 0
        return 3 * 4 * record.parameters + kept_data  # float32 weights, and Adam's two moments
    shape = _SHAPES.get(spec.benchmark, _SHAPES["cifar10"])
    features = BySums().learner(spec, shape, torch.device("meta")).features
    return 8 * record.parameters + sum(t.nbytes for t in features.state_dict().values())


def seconds(result: Result) -> float:
    """The fastest seed's, since a shared machine can only add time."""
    return min(run.train_seconds for run in result.finished)


def trade_offs(results: Sequence[Result]) -> Figure:
    """Accuracy against time and against memory, a row per benchmark."""
    columns = by_column(result for result in results if result.finished)
    figure, grid = panels(max(len(columns), 1), 2, 1 + 2.3 * max(len(columns), 1), sharey=True)
    keys = {}
    for (time, memory), (column, group) in zip(grid, columns.items(), strict=False):
        for result in group:
            name, tint = result.entry.row, colour(result.entry.spec())
            style = {"marker": _MARKERS.get(name, "D"), "color": tint, "linestyle": "", "ms": 8}
            style |= {} if name in _MARKERS else {"markerfacecolor": "none"}
            (keys[name],) = time.semilogx(seconds(result), result.mean, **style)
            memory.semilogx(state_bytes(result.finished[0]) / 1e6, result.mean, **style)
        time.set_title(title(column), loc="left", weight="bold")
        time.set(ylim=(0, 106), ylabel="Accuracy (%)")
        for axes in (time, memory):
            axes.grid()
            axes.margins(x=0.12)
            axes.xaxis.set_major_formatter("{x:g}")
    grid[-1, 0].set_xlabel("Training time (s)")
    grid[-1, 1].set_xlabel("State (MB)")
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3, handletextpad=0.1)
    return figure


def _costs_of(result: Result) -> dict[str, str]:
    return {
        "Method": plain(result.entry.row),
        "Accuracy": accuracy(result),
        "Seconds": f"{seconds(result):,.{int(seconds(result) < 10)}f}",
        "MB": f"{state_bytes(result.finished[0]) / 1e6:,.1f}",
        "Seeds": str(len(result.records)),
        "Steps": f"{result.iters:,}",
    }


def costs(results: Sequence[Result], timed: bool = True) -> Markdown:
    parts = []
    for column, group in by_column(result for result in results if result.finished).items():
        ranked = [_costs_of(r) for r in sorted(group, key=lambda result: -(result.mean or 0))]
        header = [heading for heading in ranked[0] if timed or heading != "Seconds"]
        rows = [[found[heading] for heading in header] for found in ranked]
        parts += [f"**{title(column)}**", table(header, rows).text]
    return Markdown("\n\n".join(parts) or "This selection has no runs.")
