"""Capacity, interference and entropy: three reasons that the papers offer."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .._base.errors import count
from .._papers.results import Gap, Result
from .._runs import measures
from ._style import colour, panels
from ._text import Markdown, plain, table
from .tables import by_column, by_row, mean_and_sd, schedule, seeds_and_steps, title


def capacity(results: Sequence[Result]) -> Figure:
    """Figure 6."""
    sizes = dict.fromkeys(result.entry.row.partition(", ")[2] for result in results)
    figure, (row,) = panels(1, len(sizes), height=3.4, sharey=True)
    panel_of = dict(zip(sizes, row, strict=True))
    for name, group in by_row(results).items():
        model, _, size = name.partition(", ")
        spec, axes = group[0].entry.spec(), panel_of[size]
        thousands = [(result.entry.spec().samples or 0) / 1000 for result in group]
        accuracies = [np.nan if result.mean is None else result.mean for result in group]
        style = "o-" if model == "EBM" else "s--"
        axes.plot(thousands, accuracies, style, color=colour(spec), label=model)
        axes.set(title=f"{size.capitalize()}: {spec.width:,} units", ylim=(0, 104))
        axes.axhline(10, color="0.6", linewidth=0.8, linestyle=":")
    row[0].set_ylabel("Training accuracy (%)")
    figure.supxlabel("Random images, in thousands", fontsize=12)
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def capacity_table(results: Sequence[Result]) -> Markdown:
    rows = []
    for name, group in sorted(by_row(results).items(), key=lambda item: item[0][5:], reverse=True):
        sizes = [f"{run.parameters:,}" for result in group for run in result.records]
        means = ["–" if result.mean is None else f"{result.mean:.1f}" for result in group]
        rows.append([name, sizes[0] if sizes else "–", *means])
    samples = [f"{group[0].entry.spec().samples:,}" for group in by_column(results).values()]
    return table(["Model", "Parameters", *samples], rows)


def steps(result: Result, field: str) -> NDArray:
    """`[seed, boundary]`"""
    return np.array([measures.interference(run, field) for run in result.finished])


def interference_table(results: Sequence[Result], **fields: str) -> Markdown:
    """Each run's mean over its boundaries, given as field=heading. Losses are in thousandths."""

    def entry(result: Result, field: str) -> str:
        means = steps(result, field).mean(1)
        if field == "largest_weight":
            return f"{means.mean():.2f}"
        return mean_and_sd(1000 * means, ".3f" if 1000 * np.abs(means).max() < 1 else ".1f")

    parts = []
    for column, group in by_column(result for result in results if result.finished).items():
        rows = [[plain(r.entry.row), *(entry(r, field) for field in fields)] for r in group]
        parts.append(f"**{title(column)}:** {schedule(group[0])}")
        parts.append(table(["Model", *fields.values()], rows).text)
    return Markdown("\n\n".join(parts) or "This selection has no runs.")


def forecast(results: Sequence[Result]) -> Figure:
    """phi against the change in loss that it forecasts: a point per boundary and seed."""
    columns = by_column(results)
    figure, (row,) = panels(1, max(len(columns), 1), height=3.8)
    for axes, (column, group) in zip(row, columns.items(), strict=False):
        for result, marker in zip(group, "s^o", strict=True):
            if result.finished:
                style = {"color": colour(result.entry.spec()), "marker": marker, "alpha": 0.7}
                points = (steps(result, "phi"), steps(result, "change"))
                axes.scatter(*points, 22, label=result.entry.row, linewidths=0, **style)
        axes.axline((0, 0), (1e-9, 1e-9), color="0.5", linewidth=0.8, zorder=0)
        axes.set(title=title(column), xlabel=r"Forecast $\phi$")
        axes.locator_params(nbins=4)
    row[0].set_ylabel("Real change in the old loss")
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def forecast_quality(results: Sequence[Result]) -> str:
    phi, change = (
        np.concatenate([np.empty(0), *(steps(result, field).ravel() for result in results)])
        for field in ("phi", "change")
    )
    if len(phi) < 2:
        return "This selection has no runs."
    return (
        f"Over {count(len(phi), 'step')}, the forecast and the real change have a correlation of "
        f"{np.corrcoef(phi, change)[0, 1]:.3f}. The median error is "
        f"{100 * np.median(np.abs(phi / change - 1)):.1f}% of the change."
    )


def entropies(results: Sequence[Result]) -> Figure:
    """The supplement's Figure 4, after every task."""
    columns = by_column(results)
    figure, grid = panels(2, 2, height=5)
    for axes in grid.flat[len(columns) :]:
        axes.set_axis_off()
    for axes, (column, group) in zip(grid.flat, columns.items(), strict=False):
        for result, style in zip(group, ("o-", "s--"), strict=True):
            if result.finished:
                values = np.array([run.entropy for run in result.finished])
                tasks, tint = np.arange(values.shape[1]) + 1, colour(result.entry.spec())
                axes.fill_between(tasks, values.min(0), values.max(0), color=tint, alpha=0.15, lw=0)
                axes.plot(tasks, values.mean(0), style, color=tint, ms=4, label=result.entry.row)
        axes.set(title=title(column), ylim=(0, None))
        axes.locator_params("x", integer=True)
    figure.supxlabel("Tasks learned", fontsize=12)
    figure.supylabel("Entropy of the prediction (nats)", fontsize=12)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def entropy_table(results: Sequence[Result]) -> Markdown:
    rows = []
    for column, (ebm, wake_sleep) in by_column(results).items():
        both = [[run.entropy[-1] for run in result.finished] for result in (ebm, wake_sleep)]
        gap = Gap.between(wake_sleep, ebm)
        gain = f"{gap.mean:+.2f}" if gap else "–"
        means = [mean_and_sd(values, ".3f") for values in both]
        rows.append([title(column), *means, gain, *seeds_and_steps(ebm)])
    return table(["Benchmark", "EBM", "WS-EBM", "Lead", "Seeds", "Steps"], rows)
