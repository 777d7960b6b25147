"""A comparison as text, CSV, LaTeX and a plot."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd

from ebmlib._experiments.summary import BLUE, figure_file
from ebmlib._util.errors import count
from ebmlib._util.text import for_latex, for_spreadsheets, printable


def _spread(values: pd.Series) -> str:
    if not values.count():
        return "diverged"
    mean = f"{values.mean():.2f}"
    return f"{mean} +/- {values.std():.2f}" if values.count() > 1 else mean


def _name(name: str, runs: pd.DataFrame) -> str:
    diverged = runs.diverged.sum()
    return f"{printable(name)} ({diverged} diverged)" if diverged else printable(name)


def _summary(frame: pd.DataFrame) -> pd.DataFrame:
    """A row of text for each method, indexed by its name."""
    names, rows = [], []
    for name, runs in frame.groupby("method", sort=False):
        first = runs.iloc[0]
        interval = f"{first.lead_low:+.2f} to {first.lead_high:+.2f}"
        names.append(_name(name, runs))
        rows.append(
            {
                "Class-IL": _spread(runs.accuracy),
                "Incremental": _spread(runs.incremental_accuracy),
                "Task-IL": _spread(runs.task_il_accuracy),
                "Lead": "" if np.isnan(first.lead) else f"{first.lead:+.2f}",
                "95% interval": "" if np.isnan(first.lead_low) else interval,
                "Steps": f"{first.iters:,}",
                "Seconds": f"{runs.train_seconds.mean():.1f}",
                "MB": f"{runs.state_mb.mean():.2f}",
            }
        )
    return pd.DataFrame(rows, index=names).rename_axis(columns="Method")


def _caption(frame: pd.DataFrame) -> str:
    return (
        f"Accuracy in percent over {count(frame.seed.nunique(), 'seed')}: mean +/- standard "
        f"deviation. The lead is over {printable(frame.method[0])}, paired by seed. Steps are per "
        "task, seconds are those of training, and MB is what the learner keeps."
    )


def as_text(frame: pd.DataFrame) -> str:
    return f"{_summary(frame).to_string()}\n\n{textwrap.fill(_caption(frame), 100)}"


def as_csv(frame: pd.DataFrame) -> str:
    return frame.map(for_spreadsheets).to_csv(index=False, lineterminator="\n").rstrip("\n")


def as_latex(frame: pd.DataFrame) -> str:
    def number(cell: str) -> str:
        return for_latex(cell).replace("+/-", r"$\pm$").replace("-", "$-$")

    def line(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    summary = _summary(frame)
    lines = [
        f"% {_caption(frame)}",
        rf"\begin{{tabular}}{{l{'r' * summary.shape[1]}}}",
        r"\hline",
        line("Method", *map(for_latex, summary.columns)),
        r"\hline",
        *(line(for_latex(name), *map(number, row)) for name, row in summary.iterrows()),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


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
