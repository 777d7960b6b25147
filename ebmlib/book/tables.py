"""Results as tables and sentences."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ebmlib._experiments import summary
from ebmlib._experiments.benchmarks import BENCHMARKS
from ebmlib._experiments.record import Record
from ebmlib._experiments.store import Store
from ebmlib._reproduction import claims
from ebmlib._reproduction.figure_claims import figure_claims
from ebmlib._reproduction.results import Gap, Result
from ebmlib._util.errors import count
from ebmlib.book._text import Markdown, plain, say, table

_PLUS_MINUS = "\u00a0±\u00a0"  # never broken across lines
_SIGNS = {
    "reproduced": "✓",
    "consistent": "≈",
    "differs": "✗",
    "diverged": "✗",
    "level": "=",
    "not run": "–",
}
_SIGNS |= {"near": "○", "above": "↑", "below": "↓", "for": "↗", "mixed": "↔", "against": "↘"}
_CHAPTERS = {
    "table1": "baselines",
    "table2": "ablations",
    "table3": "ablations",
    "table4": "agnostic",
}
_CHAPTERS |= {"table6": "task_count", "margin-losses": "wake_sleep"}


def title(column: str) -> str:
    """A column's name, with its benchmark as prose writes it."""
    benchmark, comma, rest = column.partition(",")
    name = BENCHMARKS[benchmark].title if benchmark in BENCHMARKS else benchmark
    return name[0].upper() + name[1:] + comma + rest


def by_column(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results of each column, in their order."""
    columns: dict[str, list[Result]] = {}
    for result in results:
        columns.setdefault(result.entry.column, []).append(result)
    return columns


def by_row(results: Iterable[Result]) -> dict[str, list[Result]]:
    """The results of each row, in their order."""
    rows: dict[str, list[Result]] = {}
    for result in results:
        rows.setdefault(result.entry.row, []).append(result)
    return rows


def mean_and_sd(values: ArrayLike, layout: str) -> str:
    """As in 53.2 ± 3.2, with both numbers in this format."""
    numbers = np.asarray(values, dtype=float)
    if len(numbers) < 2:
        return format(numbers[0], layout) if len(numbers) else "–"
    return f"{numbers.mean():{layout}}{_PLUS_MINUS}{numbers.std(ddof=1):{layout}}"


def accuracy(result: Result) -> str:
    """The mean, with the standard deviation over seeds."""
    if result.mean is None:
        return "diverged" if result.records else "–"
    spread = "" if result.sd is None else f"{_PLUS_MINUS}{result.sd:.2f}"
    return f"{result.mean:.2f}{spread}{result.warning}"


def _length(runs: Result | Gap) -> str:
    """How a schedule that is not the paper's departs from it."""
    return "long" if runs.is_long else "short"


def schedule(result: Result) -> str:
    """The seeds and steps behind a result, in words."""
    seeds = count(len(result.records), "seed")
    steps = count(result.iters, "step") + (" a task" if result.entry.spec().tasks > 1 else "")
    return f"{seeds}, {steps}" + ("" if result.is_full else f", a {_length(result)} schedule")


def _steps(result: Result) -> str:
    return f"{result.iters:,}" + ("" if result.is_full else f" **{_length(result)}**")


def seeds_and_steps(result: Result) -> list[str]:
    """`schedule` as two narrow columns."""
    return [str(len(result.records)), _steps(result)]


def badge(verdict: str, direction: str = "") -> str:
    """With a colour and a sign. `indicative` says which way it points."""
    if verdict != "indicative":
        return f'<span class="verdict {verdict.split()[0]}">{_SIGNS[verdict]}&nbsp;{verdict}</span>'
    return (
        f'<span class="verdict indicative">{_SIGNS[direction]}&nbsp;indicative, {direction}</span>'
    )


def verdict(result: Result) -> str:
    """Empty for a result that is no printed cell, or that a reader's settings changed."""
    entry = result.entry
    if entry.cell is None or entry.is_changed or entry.spec().evaluation_limit:  # as in a smoke run
        return ""
    return claims.verdict(result, entry.cell.accuracy)


def _badge(result: Result) -> str:
    cell, name = result.entry.cell, verdict(result)
    return badge(name, claims.direction(result, cell.accuracy)) if cell and name else ""


def _cause(result: Result) -> str:
    if verdict(result) != "differs":
        return ""
    claim = claims.claim_for(result, Store(as_published=True))
    return f"*Cause {claim.cause_status}.* {plain(claim.cause)}"


def _ours(result: Result) -> str:
    """With its seeds and steps below it, which keeps a table narrow enough for a phone."""
    if not result.records:
        return accuracy(result)
    details = f"{count(len(result.records), 'seed')}, {result.iters:,} steps"
    if not result.is_full:
        details += f", **{_length(result)}**"
    if result.entry.has_our_convolutions:
        details += "<br>†\u00a0our convolutions"
    return f"{accuracy(result)}<br><small>{details}</small>"


def comparison(results: Iterable[Result]) -> Markdown:
    """Ours beside the printed numbers, one table per column of the paper's."""
    parts = []
    for column, group in by_column(results).items():
        shown = [result for result in group if result.records or result.entry.cell]
        if not any(result.records for result in shown):
            parts.append(f"**{title(column)}:** not run yet.")
            continue
        rows = []
        for result in shown:
            cell = result.entry.cell
            printed = f"{cell.accuracy:.2f}" if cell else ""
            if cell and cell.revised not in (None, cell.accuracy):
                printed += f" ({cell.revised:.2f})"
            rows.append([plain(result.entry.row), _ours(result), printed, _badge(result)])
        causes = [f"- **{plain(r.entry.row)}.** {cause}" for r in shown if (cause := _cause(r))]
        header = ["Method", "Ours", "Paper", "Verdict"]
        parts += [f"**{title(column)}**", table(header, rows, "lrrl").text]
        if causes:
            parts.append("\n".join(causes))
    return Markdown("\n\n".join(parts) or "This selection has no runs.")


def grid(results: Sequence[Result]) -> Markdown:
    """Rows by columns, for an experiment that the papers do not have."""
    columns = by_column(results)
    rows = dict.fromkeys(result.entry.row for result in results)
    cells = {
        (result.entry.row, result.entry.column): f"{accuracy(result)}<br>{schedule(result)}"
        for result in results
        if result.records
    }
    lines = [[plain(row), *(cells.get((row, c), "not run") for c in columns)] for row in rows]
    return table(["Model", *map(title, columns)], lines)


def gap_in_words(gap: Gap | None) -> str:
    """A lead, with its interval and seeds."""
    if gap is None:
        return "not run"
    interval = "95% interval {:+.2f} to {:+.2f}, ".format(*gap.interval) if gap.interval else ""
    length = "" if gap.is_full else f", {_length(gap)} schedule"
    return f"{gap.mean:+.2f} points ({interval}{count(len(gap.differences), 'seed')}{length})"


def lead(first: Result, second: Result) -> str:
    """The first result's lead over the second, in words."""
    return gap_in_words(Gap.between(first, second))


def leads(
    pairs: Iterable[tuple[str, Result, Result]], heading: str, any_steps: bool = False
) -> Markdown:
    """Paired differences. Pairs that are not run are left out."""
    rows = []
    for name, first, second in pairs:
        if gap := Gap.between(first, second, any_steps=any_steps):
            interval = "{:+.2f} to {:+.2f}".format(*gap.interval) if gap.interval else "–"
            seeds = f"{len(gap.differences)}{first.warning}{second.warning}"
            rows.append([plain(name), f"{gap.mean:+.2f}", interval, seeds, _steps(first)])
    header = [heading, "Lead", "95% interval", "Seeds", "Steps"]
    return table(header, rows) if rows else say("Not run yet.")


def measures(results: Iterable[Result], **columns: tuple[str, str]) -> Markdown:
    """Mean and standard deviation of record fields, given as field=(heading, format)."""

    def summary(records: list[Record], field: str, layout: str) -> str:
        values = [getattr(record, field) for record in records]
        numbers = [value[-1] if field == "entropy" else np.mean(value) for value in values]
        return mean_and_sd(numbers, layout)

    rows = [
        [
            plain(result.entry.row) + result.warning,
            *(summary(result.finished, name, layout) for name, (_, layout) in columns.items()),
            len(result.records),
        ]
        for result in results
    ]
    return table(["Model", *(heading for heading, _ in columns.values()), "Seeds"], rows)


def numbers(rows: Mapping[str, Sequence[float]], heading: str, columns: Sequence[str]) -> Markdown:
    """A table of named rows of numbers."""
    lines = [[plain(name), *(f"{value:.2f}" for value in rows[name])] for name in rows]
    return table([heading, *columns], lines)


def by_task(record: Record, names: Sequence[Sequence[str]]) -> Markdown:
    """One run's accuracy on each task."""
    if record.diverged:
        return say("This run diverged.")
    rows = [[plain(cell) for cell in row] for row in summary.rows(record, names)]
    return table(summary.HEADER, rows, "rl")


def tally(results: Iterable[Result]) -> str:
    """How many of these cells have each verdict."""
    verdicts = Counter(verdict(result) for result in results)
    parts = [f"{verdicts[name]} {name}" for name in claims.VERDICTS if verdicts[name]]
    return ", ".join(parts) or "no verdicts at this profile"


def tally_of_cells(results: Sequence[Result]) -> Markdown:
    """`tally` as a sentence. A reference is no cell, and is not counted."""
    return say(f"Of these {sum(bool(r.entry.cell) for r in results)} cells: {tally(results)}.")


def distinct_tally(results: Sequence[Result]) -> str:
    """The same with each run counted once, and the floor apart."""
    distinct = {result.entry.spec(): result for result in reversed(results)}.values()
    floor = [
        r for r in distinct if r.entry.cell and claims.CellClaim(r.entry.cell, r).is_at_the_floor
    ]
    rest = [result for result in distinct if result not in floor]
    return (
        f"They come from {len(distinct)} distinct runs. In {len(floor)} of those, ours and the "
        "paper's both lie at the floor of keeping only the last task, which a broken regulariser "
        f"would match too. Of the other {len(rest)}: {tally(rest)}."
    )


@cache
def _figure_claims() -> list[claims.WordClaim]:
    return figure_claims(Store(as_published=True))


@cache
def _claims(beginnings: tuple[str, ...]) -> list[claims.WordClaim]:
    """Only those asked for, since judging them all takes thousands of look-ups."""
    of_figures = [each for each in _figure_claims() if each.text.startswith(beginnings)]
    return [*claims.word_claims(Store(as_published=True), beginnings), *of_figures]


def claim(beginning: str) -> claims.WordClaim:
    """The claim in words whose text begins like this."""
    return _claims((beginning,))[0]


def statements(*beginnings: str) -> Markdown:
    """The verdicts on claims made in words and by figures, from all stored runs."""
    rows = [
        [each.text.replace("*", r"\*"), badge(each.verdict, each.direction), each.evidence]
        for each in _claims(beginnings or ("",))
    ]
    return table(["Claim", "Verdict", "Evidence"], rows, "lll")


def all_cells() -> list[Result]:
    """The stored result of every printed cell."""
    return [claim.result for claim in claims.cell_claims(Store(as_published=True))]


def every_cell(results: Iterable[Result]) -> Markdown:
    """The scoreboard: one row for each printed cell."""
    rows = [
        [
            f"[Table {'' if cell.paper == 'ebm' else 'S'}{cell.table}]"
            f"({_CHAPTERS[cell.experiment]}.ipynb) "
            f"{plain(cell.row)}; {title(cell.column)}"
            + (f"<br><small>{cause}</small>" if (cause := _cause(result)) else ""),
            _ours(result),
            f"{cell.accuracy:.2f}",
            _badge(result),
        ]
        for result in results
        if (cell := result.entry.cell)
    ]
    return table(["Cell", "Ours", "Paper", "Verdict"], rows, "lrrl")


def search(results: Iterable[Result]) -> Markdown:
    """Validation accuracy for each strength tried, the best in bold."""
    rows = []
    for key, group in by_row(results).items():
        benchmark, stream, method, objective = key.split("/")
        best = max(group, key=lambda result: result.mean or 0)
        tried = [f"{r.entry.column}:&nbsp;{accuracy(r)}" for r in group]
        tried[group.index(best)] = f"**{tried[group.index(best)]}**"
        name = method
        if stream == "agnostic":
            name += ", agnostic"
        if objective == "ebm":
            name += ", EBM objective"
        rows.append([title(benchmark), name, best.iters, "; ".join(tried)])
    return table(["Benchmark", "Method", "Steps", "Value: accuracy"], rows, "llrl")
