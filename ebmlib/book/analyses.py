"""The figures that ask why: what runs' probes saw, and the supplement's toy and theorem."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from .._data.datasets import octants
from .._papers.results import Result
from .._runs.record import Record
from ._style import colour, panels


def first_runs(results: Sequence[Result]) -> dict[str, Record]:
    """The first seed of each result: the one that holds the probes."""
    return {result.entry.row: result.records[0] for result in results if result.records}


def label_shares(runs: Mapping[str, Record]) -> Figure:
    """Figure 3."""
    tasks = next(iter(runs.values())).spec.tasks
    figure, grid = panels(len(runs), tasks, 0.9 + 1.2 * len(runs), sharex=True, sharey=True)
    for row, (name, record) in zip(grid, runs.items(), strict=True):
        for axes, counts in zip(row, record.predicted_counts, strict=True):
            axes.bar(
                range(10), 100 * np.array(counts) / sum(counts), color=colour(record.spec), lw=0
            )
            axes.set_xticks([0, 4, 9])
        row[0].set_ylabel(name, weight="bold")
    for task, axes in enumerate(grid[0]):
        axes.set_title(f"Task {task + 1}")
    figure.supxlabel("Predicted digit", fontsize=12)
    figure.supylabel("Share of predictions (%)", fontsize=12)
    return figure


def curves(runs: Mapping[str, Record]) -> Figure:
    """Figure 4."""
    from matplotlib import cm, colors

    figure, grid = panels(len(runs), height=0.9 + 1.35 * len(runs), sharex=True)
    tasks = next(iter(runs.values())).spec.tasks
    scale = cm.ScalarMappable(colors.BoundaryNorm(np.arange(tasks + 1) + 0.5, 256), "viridis")
    for (axes,), (name, record) in zip(grid, runs.items(), strict=True):
        steps, *accuracies = np.array(record.probe("curves")).T
        for task, accuracy in enumerate(accuracies):
            begun = steps > task * record.spec.iters
            axes.plot(steps[begun], accuracy[begun], color=scale.to_rgba(np.array(task + 1)))
        axes.set_ylim(-4, 104)
        axes.set_title(name, loc="left", weight="bold")
    axes.set_xlabel("Optimiser step")
    figure.supylabel("Class-IL accuracy (%)", fontsize=12)
    figure.colorbar(scale, ax=grid, ticks=range(1, tasks + 1), label="Task", aspect=35)
    return figure


def _maps(maps: Mapping[str, NDArray], across: str, scale: str, colours: str) -> Figure:
    figure, (row,) = panels(1, len(maps), height=4.3 - 0.6 * len(maps), sharey=True)
    for axes, (name, values) in zip(row, maps.items(), strict=True):
        image = axes.imshow(values, cmap=colours, vmin=0, vmax=1, interpolation="nearest")
        axes.set(title=name, xlabel=across)
        axes.locator_params(integer=True, nbins=4)
    row[0].set_ylabel("True label")
    figure.colorbar(image, ax=row, label=scale, shrink=0.75)
    return figure


def confusions(runs: Mapping[str, Record]) -> Figure:
    """Figure 5."""
    counts = {name: record.probe("confusion")[0] for name, record in runs.items()}
    shares = {name: table / table.sum(1, keepdims=True) for name, table in counts.items()}
    return _maps(shares, "Predicted label", "Share of the row", "Blues")


def landscapes(runs: Mapping[str, Record], task: int) -> Figure:
    """Figure 2, after one task."""
    maps = {name: record.probe("landscape")[task][0] / 255 for name, record in runs.items()}
    return _maps(maps, "Label", "Relative energy", "magma")


def fisher_profiles(runs: Mapping[str, Record]) -> Figure:
    """Figure 7: the last model's Fisher on the first task."""
    figure, grid = panels(len(runs), height=0.9 + 1.1 * len(runs), sharex=True)
    for (axes,), (name, record) in zip(grid, runs.items(), strict=True):
        peaks = record.probe("fisher")[-1][0, 2:]
        axes.bar(np.arange(len(peaks)) + 0.5, peaks, 1, color=colour(record.spec), linewidth=0)
        axes.set(yscale="log", ylim=(1e-5, 2), yticks=(1e-4, 1e-2, 1))
        axes.set_title(name, loc="left", weight="bold")
    axes.set_xlabel("Place among the parameters, first layer to last (%)")
    figure.supylabel("Peak Fisher, relative", fontsize=12)
    return figure


def octant_data() -> Figure:
    figure, ((axes,),) = panels(height=3.4)
    x, y = octants().x_train, octants().y_train
    axes.scatter(*x.T, s=3, c=np.where(y % 2, "#bbbbbb", "#555555"), linewidths=0)
    for label in range(8):
        box = {"boxstyle": "circle", "fc": "white", "ec": "0.3"}
        axes.text(*x[y == label].mean(0), str(label), ha="center", va="center", bbox=box)
    axes.set(xlabel="$x_1$", ylabel="$x_2$", aspect="equal", xticks=(-1, 0, 1), yticks=(-1, 0, 1))
    return figure


def surfaces(by_method: Mapping[str, NDArray], task: int) -> Figure:
    """One colour scale serves every task and method."""
    reach = max(np.abs(values).max() for values in by_method.values())
    figure, (row,) = panels(1, len(by_method), height=3, sharey=True)
    for axes, (name, values) in zip(row, by_method.items(), strict=True):
        style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        image = axes.imshow(values[task], origin="lower", extent=(0, 1, 0, 1), **style)
        axes.set(title=name, xlabel="$x_1$")
    row[0].set_ylabel("$x_2$")
    figure.colorbar(image, ax=row, label="True label's energy", shrink=0.85)
    return figure


def slope(rates: ArrayLike, distances: ArrayLike) -> float:
    return float(np.polyfit(np.log(rates), np.log(distances), 1)[0])


def convergence(rates: ArrayLike, cycles: Mapping[str, Mapping[str, ArrayLike]]) -> Figure:
    figure, (row,) = panels(1, len(cycles), height=3.9, sharey=True)
    for axes, (cycle, lines) in zip(row, cycles.items(), strict=True):
        for (name, distances), style in zip(lines.items(), ("^:", "o-", "s--"), strict=True):
            axes.loglog(rates, distances, style, color="0.15", markersize=4, label=name)
        axes.set(title=cycle, xlabel=r"Learning rate $\eta$")
    row[0].set_ylabel("Distance between the weights")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
