"""Results as figures. Each function returns its figure."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from .. import losses
from .._data.datasets import mnist
from .._learning.streams import task_shares
from .._papers.results import Result
from .._runs import summary
from .._runs.record import Record
from ._style import COLOURS, colour, panels
from .tables import by_column, title


def the_problem(results: Sequence[Result]) -> Figure:
    """Five pairs of digits in turn, and the accuracy on all the digits seen so far."""
    figure, ((digits,), (axes,)) = panels(2, height=4.4, sharex=True, height_ratios=(1, 6))
    for task in range(5):
        pair = [mnist().x_test[mnist().y_test == digit][1] for digit in (2 * task, 2 * task + 1)]
        digits.imshow(np.hstack(pair), cmap="gray_r", extent=(task + 0.6, task + 1.4, 0, 0.4))
    digits.set_axis_off()
    names = {"CLS": "Classifier", "CLS*": "Classifier,\nEBM loss", "Joint": "Keeps all data"}
    for result in results:
        matrices = np.array([record.accuracy_matrix for record in result.finished])
        so_far = np.tril(matrices).sum(2) / np.arange(1, 6)
        tint, tasks = colour(result.entry.spec()), np.arange(1, 6)
        axes.fill_between(tasks, so_far.min(0), so_far.max(0), color=tint, alpha=0.15, linewidth=0)
        axes.plot(tasks, so_far.mean(0), "o-", color=tint, linewidth=2.2)
        name = names.get(result.entry.row, result.entry.row)
        height = result.mean or 0
        nudge = {"EBM": 2, "CLS*": -4}.get(result.entry.row, 0)
        axes.text(5.12, height + nudge, name, color=tint, va="center", weight="bold", linespacing=1)
    axes.set(xlim=(0.55, 6.4), ylim=(0, 104), xticks=range(1, 6), xlabel="Tasks learned")
    axes.set_ylabel("Accuracy on digits so far (%)")
    axes.spines["bottom"].set_bounds(0.55, 5)
    return figure


def _steps_beside(axes: Any, rows: Sequence[Result]) -> None:
    """Only rows on one schedule compare, and a hollow dot does not say which it is on."""
    quiet = {"color": "0.35", "fontsize": "small", "ha": "right"}
    edge = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
    axes.annotate("Steps", (1, -0.6), (34, 4), **edge, **quiet, annotation_clip=False)
    for row, result in enumerate(rows):
        axes.annotate(f"{result.iters:,}", (1, row), (34, 0), va="center", **edge, **quiet)


def comparison(results: Iterable[Result]) -> Figure:
    """A dot per seed beside the printed number. Columns with no run yet are left out."""
    columns = {
        name: [result for result in group if result.records or result.entry.cell]
        for name, group in by_column(results).items()
        if any(result.records for result in group)
    }
    heights = [len(group) + 0.6 for group in columns.values()] or [1]
    figure, grid = panels(
        len(heights), height=0.27 * sum(heights) + 0.45 * len(heights) + 0.9, height_ratios=heights
    )
    if not columns:
        figure.set_figheight(0.5)
        grid[0, 0].set_axis_off()
        grid[0, 0].text(0.5, 0.5, "Not run yet", ha="center")
        return figure
    for (axes,), (name, group) in zip(grid, columns.items(), strict=True):
        for row, result in enumerate(group):
            values, tint = list(result.accuracies.values()), colour(result.entry.spec())
            spread = (
                np.linspace(-0.22, 0.22, len(values)) if len(values) > 1 else np.zeros(len(values))
            )
            face = tint if result.is_full else "none"
            axes.scatter(values, row + spread, 30, facecolors=face, edgecolors=tint, alpha=0.8)
            if cell := result.entry.cell:
                axes.plot(cell.accuracy, row, "k|", markersize=15, markeredgewidth=1.6)
                if cell.revised not in (None, cell.accuracy):
                    axes.plot(cell.revised, row, "x", color="0.35", markersize=6)
        labels = [result.entry.row + " (diverged)" * bool(result.warning) for result in group]
        axes.set_yticks(range(len(group)), labels)
        axes.set_title(title(name), loc="left", weight="bold")
        _steps_beside(axes, group)
        axes.set_ylim(len(group) - 0.4, -0.6)
        axes.set_xlim(0, min(1.05 * axes.dataLim.xmax, 102))
        axes.grid(axis="y")
    axes.set_xlabel("Class-IL accuracy (%)")
    any_long = any(result.is_long for group in columns.values() for result in group)
    hollow = "Other schedule" if any_long else "Short schedule"
    keys: dict[str, dict[str, Any]] = {
        "One seed": {"marker": "o"},
        hollow: {"marker": "o", "markerfacecolor": "none"},
        "Paper": {"marker": "|", "markersize": 13, "markeredgewidth": 1.6},
        "Revised": {"marker": "x"},
    }
    handles = [Line2D([], [], color="0.2", linestyle="", label=k, **keys[k]) for k in keys]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, handletextpad=0.1)
    return figure


def _annotated(axes: Any, values: ArrayLike, layout: str, **options: Any) -> None:
    import seaborn

    seaborn.heatmap(values, annot=True, fmt=layout, cbar=False, linewidths=1, ax=axes, **options)
    axes.tick_params(length=0, labelrotation=0)


def accuracy_matrices(records: Mapping[str, Record]) -> Figure:
    """Row: after which task. Column: on which task."""
    figure, (row,) = panels(1, len(records), height=3.3, sharey=True)
    for axes, (name, record) in zip(row, records.items(), strict=True):
        matrix = np.array(record.accuracy_matrix)
        ticks = range(1, len(matrix) + 1)
        hidden = np.triu(np.ones_like(matrix, dtype=bool), 1)
        options = {"xticklabels": ticks, "yticklabels": ticks, "vmin": 0, "vmax": 100}
        _annotated(axes, matrix, ".0f", mask=hidden, cmap="Blues", square=True, **options)
        axes.set(title=name, xlabel="Tested on task")
    row[0].set_ylabel("After learning task")
    return figure


def label_gradients(gradients: Mapping[str, ArrayLike], true_label: int) -> Figure:
    """How each label's energy moves, under each choice of negatives."""
    figure, grid = panels(len(gradients), height=1.1 + 1.5 * len(gradients), sharex=True)
    tints = (COLOURS["cls"], COLOURS["ebm"])
    for (axes,), tint, (name, values) in zip(grid, tints, gradients.items(), strict=True):
        push = 0 - np.asarray(values)
        labels = [f"{v:+.2f}" if abs(v) >= 0.005 else "> 0" if v else "0" for v in push]
        axes.bar_label(axes.bar(range(len(push)), push, color=tint), labels, fontsize=10)
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set(ylim=(-1.25, 0.9), yticks=(-1, 0), xticks=range(len(push)))
        axes.set_title(name, loc="left", weight="bold")
    axes.set_xlabel(f"Label (the true one is {true_label})")
    figure.supylabel("Push on the label's energy", fontsize=12)
    return figure


def by_task(record: Record, names: Sequence[Sequence[str]]) -> Figure:
    figure, ((axes,),) = panels(height=summary.plot_height(record))
    summary.draw(axes, record, names)
    return figure


def gated_network() -> Figure:
    figure, ((axes,),) = panels(height=2.1)
    boxes = {
        "input $x$": (0, 1),
        "trunk": (1.1, 1),
        "label $y$": (0, 0),
        "embedding": (1.1, 0),
        r"$\odot$": (2.45, 0.5),
        "linear": (3.2, 0.5),
        "$E(x, y)$": (4.1, 0.5),
    }
    drawn = []
    for name, place in boxes.items():
        is_learned = name in ("trunk", "embedding", "linear")
        tints = {"fc": "#dcebf5", "ec": COLOURS["ebm"]} if is_learned else {"fc": "w", "ec": "w"}
        box = {"boxstyle": "round,pad=0.5" if is_learned else "round,pad=0.1", **tints}
        size = 24 if "odot" in name else 13
        drawn.append(axes.text(*place, name, ha="center", va="center", size=size, bbox=box))
    for start, end in ((0, 1), (2, 3), (1, 4), (3, 4), (4, 5), (5, 6)):
        ends = {"patchA": drawn[start].get_bbox_patch(), "patchB": drawn[end].get_bbox_patch()}
        arrow = {"arrowstyle": "-|>", "color": "0.25", **ends}
        axes.annotate("", drawn[end].get_position(), drawn[start].get_position(), arrowprops=arrow)
    axes.text(1.8, 0.88, "features $f(x)$")
    axes.text(1.8, 0.03, "gains $g(y)$")
    axes.set(xlim=(-0.4, 4.5), ylim=(-0.3, 1.3))
    axes.set_axis_off()
    return figure


def gradual_stream(tasks: int = 5) -> Figure:
    figure, ((axes,),) = panels(height=2.2)
    shares = np.array([task_shares(step, 100, tasks) for step in range(100 * tasks)])
    time = np.linspace(0, tasks, len(shares))
    for task, share in enumerate(shares.T):
        axes.fill_between(time, 100 * share, color=COLOURS["ebm"], alpha=0.25)
        axes.text(task + 0.5, 50, f"Task {task + 1}", ha="center", va="center")
    axes.set(xlim=(0, tasks), ylim=(0, 105), xlabel="Time, in tasks", ylabel="Share of batch (%)")
    return figure


def margin_losses() -> Figure:
    """Each loss and its slope along the negative's energy, with the true label's at 0."""
    figure, ((values, slopes),) = panels(1, 2, height=3.2)
    negative = torch.linspace(-1, 3, 401, requires_grad=True)
    energies = torch.stack([torch.zeros_like(negative), negative], dim=1)
    shown = (losses.hinge, losses.log, losses.square_square, losses.square_exponential)
    for loss, dashes in zip(shown, ("-", "--", "-.", ":"), strict=True):
        value = loss(energies)
        (slope,) = torch.autograd.grad(value.sum(), negative, retain_graph=True)
        style = {"linestyle": dashes, "color": "0.15", "linewidth": 1.8}
        values.plot(
            negative.detach(), value.detach(), label=loss.__name__.replace("_", "-"), **style
        )
        slopes.plot(negative.detach(), slope, **style)
    values.set(xlabel="Negative's energy", ylabel="Loss", ylim=(-0.1, 3))
    slopes.set(xlabel="Negative's energy", ylabel="Gradient", ylim=(-3, 0.1))
    figure.legend(loc="outside upper center", ncols=4, columnspacing=1, fontsize=10)
    return figure
