"""A comparison as text, CSV, LaTeX and a plot."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from .._base.errors import count
from .._base.text import for_latex, for_spreadsheets, printable
from .._runs.summary import BLUE, figure_file

_HEADER = ("Class-IL", "Incremental", "Task-IL", "Lead", "95% interval", "Steps", "Seconds", "MB")


def _spread(values: pd.Series) -> str:
    if not values.count():
        return "diverged"
    return f"{values.mean():.2f}" + f" +/- {values.std():.2f}" * int(values.count() > 1)


def _name(name: str, runs: pd.DataFrame) -> str:
    return printable(name) + f" ({runs.diverged.sum()} diverged)" * bool(runs.diverged.any())


def _rows(frame: pd.DataFrame) -> list[list[str]]:
    rows = [["Method", *_HEADER]]
    for name, runs in frame.groupby("method", sort=False):
        first = runs.iloc[0]
        rows.append(
            [
                _name(name, runs),
                *map(_spread, (runs.accuracy, runs.incremental_accuracy, runs.task_il_accuracy)),
                "" if np.isnan(first.lead) else f"{first.lead:+.2f}",
                ""
                if np.isnan(first.lead_low)
                else f"{first.lead_low:+.2f} to {first.lead_high:+.2f}",
                f"{first.iters:,}",
                f"{runs.train_seconds.mean():.1f}",
                f"{runs.state_mb.mean():.2f}",
            ]
        )
    return rows


def _caption(frame: pd.DataFrame) -> str:
    return (
        f"Accuracy in percent over {count(frame.seed.nunique(), 'seed')}: mean +/- standard "
        "deviation. "
        f"The lead is over {printable(frame.method[0])}, paired by seed. Steps are per task, "
        "seconds "
        "are those of training, and MB is what the learner keeps."
    )


def as_text(frame: pd.DataFrame) -> str:
    rows = _rows(frame)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
    return "\n".join([*lines, "", textwrap.fill(_caption(frame), 100)])


def as_csv(frame: pd.DataFrame) -> str:
    return frame.map(for_spreadsheets).to_csv(index=False, lineterminator="\n").rstrip("\n")


def as_latex(frame: pd.DataFrame) -> str:
    def number(cell: str) -> str:
        return for_latex(cell).replace("+/-", r"$\pm$").replace("-", "$-$")

    header, *rows = _rows(frame)
    lines = [" & ".join([for_latex(row[0]), *map(number, row[1:])]) + r" \\" for row in rows]
    top = [
        rf"\begin{{tabular}}{{l{'r' * len(_HEADER)}}}",
        r"\hline",
        " & ".join(map(for_latex, header)) + r" \\",
    ]
    return "\n".join([f"% {_caption(frame)}", *top, r"\hline", *lines, r"\hline", r"\end{tabular}"])


def save_plot(frame: pd.DataFrame, path: Path) -> None:
    groups = list(frame.groupby("method", sort=False))
    with figure_file(path, min(1.3 + 0.5 * len(groups), 60)) as figure:
        axes = figure.subplots()
        for row, (_, runs) in enumerate(groups):
            places = row + np.linspace(-0.25, 0.25, len(runs) + 2)[1:-1]
            (seeds,) = axes.plot(runs.accuracy, places, "o", color=BLUE, alpha=0.6)
            (mean,) = axes.plot(runs.accuracy.mean(), row, "k|", markersize=20, markeredgewidth=2)
        names = [textwrap.fill(_name(*group), 28, max_lines=2) for group in groups]
        axes.set_yticks(range(len(groups)), names, parse_math=False)
        axes.set(xlim=(0, 101), ylim=(len(groups) - 0.5, -0.5), xlabel="Class-IL accuracy (%)")
        figure.legend(
            [seeds, mean], ["One seed", "Mean"], loc="outside upper center", ncols=2, frameon=False
        )
