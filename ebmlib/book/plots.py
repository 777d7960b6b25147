"""Results as figures. Each function returns its figure."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ebmlib._experiments import summary
from ebmlib._experiments.record import Record
from ebmlib._reproduction.experiments.derived import SAME_SCHEDULE
from ebmlib._reproduction.results import Result
from ebmlib.book._style import colour, panels
from ebmlib.book.tables import by_column, title


def _steps_beside(axes: Any, rows: Sequence[Result]) -> None:
    """Only rows on one schedule compare, and a hollow dot does not say which it is on."""
    quiet = {"color": "0.35", "fontsize": "small", "ha": "right"}
    edge = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
    axes.annotate("Steps", (1, -0.6), (34, 4), **edge, **quiet, annotation_clip=False)
    for row, result in enumerate(rows):
        steps = ("†" if result.entry.has_our_convolutions else "") + f"{result.iters:,}"
        axes.annotate(steps, (1, row), (34, 0), va="center", **edge, **quiet)


def _label(result: Result) -> str:
    """The steps beside a reference already say whose schedule it has."""
    name = result.entry.row.removesuffix(SAME_SCHEDULE)
    return f"{name} (diverged)" if result.warning else name


def _keys(shown: Sequence[Result]) -> list[Line2D]:
    """A legend's entries, for the marks that the figure has."""
    cells = [result.entry.cell for result in shown if result.entry.cell]
    hollow = [result for result in shown if result.records and not result.is_full]
    keys: dict[str, dict[str, Any]] = {"One seed": {"marker": "o"}}
    if hollow:
        schedule = "Other" if any(result.is_long for result in hollow) else "Short"
        keys[f"{schedule} schedule"] = {"marker": "o", "markerfacecolor": "none"}
    if cells:
        keys["Paper"] = {"marker": "|", "markersize": 13, "markeredgewidth": 1.6}
    if any(cell.revised not in (None, cell.accuracy) for cell in cells):
        keys["Revised"] = {"marker": "x"}
    return [Line2D([], [], color="0.2", linestyle="", label=k, **keys[k]) for k in keys]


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
        axes.set_yticks(range(len(group)), [_label(result) for result in group])
        axes.set_title(title(name), loc="left", weight="bold")
        _steps_beside(axes, group)
        axes.set_ylim(len(group) - 0.4, -0.6)
        axes.set_xlim(0, min(1.05 * axes.dataLim.xmax, 102))
        axes.grid(axis="y")
    axes.set_xlabel("Class-IL accuracy (%)")
    handles = _keys([result for group in columns.values() for result in group])
    figure.legend(handles=handles, loc="outside upper center", ncols=4, handletextpad=0.1)
    return figure


def by_task(record: Record, names: Sequence[Sequence[str]]) -> Figure:
    """One run's accuracy on each task, when it was learned and at the end."""
    figure, ((axes,),) = panels(height=summary.plot_height(record))
    summary.draw(axes, record, names)
    return figure
