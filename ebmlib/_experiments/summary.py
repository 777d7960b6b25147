"""One run's accuracy by task, as text and as a plot."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ebmlib._experiments.costs import in_words
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import describe
from ebmlib._util.errors import InputError, log
from ebmlib._util.files import check_writable, write_atomically
from ebmlib._util.text import printable

Names = Sequence[Sequence[str]]

BLUE = "#0072B2"
HEADER = ("Task", "Classes", "When learned", "At the end", "Task-IL")
_PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def _listed(names: Sequence[str], room: int) -> str:
    """As many whole names as fit, and at least one. Control characters cannot reach a terminal."""
    shown = [names[0]]
    for name in names[1:]:
        if len(", ".join([*shown, name])) > room:
            break
        shown.append(name)
    text = ", ".join(shown) + (f" and {left} more" if (left := len(names) - len(shown)) else "")
    return printable(text)


def rows(record: Record, names: Names) -> list[tuple[str, ...]]:
    matrix = record.accuracy_matrix
    return [
        (
            str(task + 1),
            _listed(classes, 60),
            f"{matrix[task][task]:.2f}%",
            f"{end:.2f}%",
            f"{record.task_il_matrix[-1][task]:.2f}%",
        )
        for task, (classes, end) in enumerate(zip(names, matrix[-1], strict=True))
    ]


def as_text(record: Record, names: Names) -> str:
    spec = record.spec
    title = f"{describe(spec)} ({spec.tasks} tasks of {spec.iters} steps)"
    if record.diverged:
        task = len(record.accuracy_matrix) + 1
        return f"{title}\n\nDiverged in task {task}: there is no accuracy. Try a smaller lr."
    # Names come last, where their width on screen cannot break the columns.
    lines = [
        f"{task:>4}  {learned:>12}  {end:>10}  {known:>8}  {classes}"
        for task, classes, learned, end, known in (HEADER, *rows(record, names))
    ]
    total = f"Accuracy {record.accuracy:.2f}%, backward transfer {record.bwt:.2f}"
    kinds = (
        f"Class-IL {record.accuracy:.2f}%, Task-IL {record.task_il_accuracy:.2f}%, "
        f"average incremental {record.incremental_accuracy:.2f}%"
    )
    return "\n".join(
        [title, "", *lines, "", f"{total}, trained in {in_words(record.train_seconds)}", kinds]
    )


def plot_height(record: Record) -> float:
    return min(1.4 + 0.5 * record.spec.tasks, 60)


def draw(axes: Any, record: Record, names: Names) -> None:
    """Bars of each task's accuracy, when it was learned and at the end."""
    matrix, places = np.array(record.accuracy_matrix), np.arange(len(names))
    axes.barh(places - 0.19, matrix.diagonal(), 0.36, color="#bbbbbb", label=HEADER[2])
    axes.barh(places + 0.19, matrix[-1], 0.36, color=BLUE, label=HEADER[3])
    labels = [textwrap.fill(_listed(classes, 36), 26, max_lines=2) for classes in names]
    axes.set_yticks(places, labels, parse_math=False)
    axes.set(xlim=(0, 100), ylim=(len(names) - 0.5, -0.5), xlabel="Class-IL accuracy (%)")
    axes.set_ylabel("Task, first at the top")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _PLOT_SUFFIXES or path.is_dir():
        raise InputError(f"--plot {path} must be a file that ends in {', '.join(_PLOT_SUFFIXES)}.")
    check_writable(path.parent, "the folder", "Choose another with --plot.")


def draw_loss(axes: Any, record: Record) -> None:
    steps, losses = np.array(record.probe("loss")).T
    for boundary in range(1, record.spec.tasks):
        axes.axvline(boundary * record.spec.iters, color="#dddddd", linewidth=1)
    axes.plot(steps, losses, color=BLUE)
    axes.set(xlabel="Step", ylabel="Training loss", xlim=(0, steps[-1]))
    axes.set_yscale("log" if losses.min() > 0 and losses.max() > 30 * losses.min() else "linear")


def save_plot(record: Record, names: Names, path: Path) -> None:
    if record.diverged:
        log.warning("Not writing %s: the run diverged.", path)
        return
    heights = [plot_height(record), 2.2] if record.probes.get("loss") else [plot_height(record)]
    with figure_file(path, sum(heights)) as figure:
        top, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
        draw(top.subplots(), record, names)
        for part in below:
            draw_loss(part.subplots(), record)


@contextmanager
def figure_file(path: Path, height: float) -> Iterator[Any]:
    """Yields a figure, and writes it to the file once it is drawn."""
    from matplotlib.figure import Figure

    figure, content = Figure((6.4, height), 150, layout="constrained"), io.BytesIO()
    yield figure
    with warnings.catch_warnings(record=True) as complaints:
        figure.savefig(content, format=path.suffix[1:].lower())
    if any("Glyph" in str(complaint.message) for complaint in complaints):
        log.warning(
            "The font lacks some characters of your class names. Set font.family in matplotlibrc."
        )
    write_atomically(path, content.getvalue())


def what_was_read(facts: Mapping[str, Any]) -> str:
    train, test = (sum(facts["counts"][split]) for split in ("train", "test"))
    return (
        f"Read {len(facts['classes'])} classes of size {' x '.join(map(str, facts['size']))}: "
        f"{train:,} samples to train on, and {test:,} to score ({facts['scored_on']})"
    )
