"""A table's columns as numbers: text one-hot, and a gap as the median and a flag."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.errors import InputError, listed, notice
from .._base.machine import check_memory
from .labels import say_if_alike

_GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")  # among numbers
_TRUTHS = {"true": "1", "false": "0"}
# With separators, a currency or a sign in an odd place; but not a date such as 01.03.2024.
_DRESSED_NUMBER = r"(?!\d+\.\d\d?\.)[-+−(]?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*[-%$€£¥]?\)?"
_MOST_VALUES = 1000


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("string").fillna("").str.strip().str.normalize("NFC")


def _parsed(column: pd.Series) -> tuple[NDArray, pd.Series]:
    """The numbers, with NaN for the rest; and the cells that are neither numbers nor gaps."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), column[:0].astype("string")
    text = _as_text(column)
    cells = text.str.lower().replace(_TRUTHS)
    is_number = pd.to_numeric(cells, errors="coerce").notna().to_numpy()
    numbers = np.full(len(cells), np.nan)
    numbers[is_number] = cells[is_number].to_numpy(object).astype(np.float64)  # to the last bit
    return numbers, text[~is_number & ~cells.isin(_GAPS).to_numpy()]


def _place(column: pd.Series, row: object) -> str:
    return f"{column.index.name or 'row'} {row} of column {column.name!r}"


def _numbers(column: pd.Series) -> NDArray:
    numbers, odd = _parsed(column)
    if len(odd):
        raise InputError(
            f"{_place(column, odd.index[0])} is {odd.iloc[0]!r}, where a number belongs. Write it "
            "with a decimal point, and no comma, unit or other sign; or leave the cell empty."
        )
    if np.isinf(numbers).any():
        raise InputError(f"{_place(column, column.index[np.isinf(numbers)][0])} is infinite.")
    return numbers


def _holds_numbers(column: pd.Series) -> bool:
    """Also where some are miswritten, so that those are named, and not taken for categories."""
    numbers, odd = _parsed(column)
    good, dressed = np.isfinite(numbers).sum(), odd.str.fullmatch(_DRESSED_NUMBER).sum()
    if good + dressed >= 4 * (len(odd) - dressed):
        return True
    if good > len(odd) / 4:
        notice(
            f"Column {column.name!r} is read as text, since it has values such as {odd.iloc[0]!r}."
        )
    return False


def _by_name(X: Any) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        raise InputError(f"this model reads a table with named columns, not a {type(X).__name__}.")
    if not len(X):
        raise InputError("X has no samples.")
    frame = X.set_axis([str(name).strip() for name in X.columns], axis=1)
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise InputError(f"the table has two columns called {twice[0]!r}. Rename one.")
    return frame


def as_numbers(X: Any, fitted: list[Any] | None) -> pd.DataFrame:
    """For a model with no encoding: its columns, if the table has them all, or else every one."""
    frame, wanted = _by_name(X), list(map(str, fitted or ()))
    names = wanted if wanted and set(wanted) <= set(frame.columns) else frame.columns
    return pd.DataFrame({name: _numbers(frame[name]) for name in names})


@dataclass(frozen=True)
class Columns:
    """In order of name, so that their order in a file cannot matter."""

    medians: dict[str, float]
    flagged: list[str]  # those whose gaps training has seen
    values: dict[str, list[str]]
    room: dict[str, int]  # later calls bring new values, and the number of features is fixed
    ignored: list[str]
    label: str | None = None

    @classmethod
    def of(cls, X: Any, label: str | None = None) -> Self:
        frame, medians, room, ignored = _by_name(X), {}, {}, []
        for name in sorted(frame.columns):
            if _holds_numbers(frame[name]):
                if np.isnan(numbers := _numbers(frame[name])).all():
                    notice(f"Leaving out column {name!r}, which is empty.")
                    ignored.append(name)
                    continue
                medians[name] = float(np.nanmedian(numbers))
                if len(numbers) >= 20 and (np.diff(np.sort(numbers)) == 1).all():
                    notice(f"Column {name!r} counts the rows. If it is no feature, remove it.")
            elif (values := _as_text(frame[name]).nunique()) > min(
                max(len(frame) / 2, 12), _MOST_VALUES
            ):
                notice(f"Leaving out column {name!r}: it has {values:,} different texts.")
                ignored.append(name)
            else:
                room[name] = 2 * values + 30
        if not (medians or room):
            raise InputError("the table has no column of features.")
        return cls(medians, [], {name: [] for name in room}, room, ignored, label)

    @property
    def by_kind(self) -> dict[str, list[str]]:
        return {"numbers": [*self.medians], "text": [*self.values]}

    def _checked(self, X: Any) -> pd.DataFrame:
        frame = _by_name(X)
        if absent := [name for name in (*self.medians, *self.room) if name not in frame]:
            raise InputError(
                f"the table lacks the columns {listed(absent)}. It has {listed(frame.columns)}."
            )
        return frame

    def after(self, X: Any) -> Self:
        """With the gaps and the values that this table brings."""
        frame, values = self._checked(X), {}
        if new := set(frame.columns) - {*self.medians, *self.room, *self.ignored, self.label}:
            notice(f"Leaving out the columns {listed(sorted(new))}, which the first table lacked.")
        for name, known in self.values.items():
            values[name] = list(dict.fromkeys([*known, *sorted(set(_as_text(frame[name])))]))[
                : self.room[name]
            ]
            say_if_alike(values[name], f"values of column {name!r}", known)
        gaps = [
            name
            for name in self.medians
            if name in self.flagged or np.isnan(_numbers(frame[name])).any()
        ]
        return replace(self, flagged=gaps, values=values)

    def apply(self, X: Any) -> NDArray[np.float64]:
        """The numbers first, then their flags, then the texts."""
        frame, count = self._checked(X), len(self.medians)
        size = start = 2 * count
        size += sum(self.room.values())
        check_memory(12 * len(frame) * size, f"a table of {size:,} features", "Use fewer rows.")
        x = np.zeros((len(frame), size))
        for place, (name, median) in enumerate(self.medians.items()):
            is_gap = np.isnan(numbers := _numbers(frame[name]))
            x[:, place] = np.where(is_gap, median, numbers)
            x[:, count + place] = is_gap & (name in self.flagged)
        for name, known in self.values.items():
            places = pd.Index(known).get_indexer(text := _as_text(frame[name]))
            if unknown := sorted(set(text[places < 0]) - {""}):
                notice(
                    f"Column {name!r} has values that the model does not know: {listed(unknown)}."
                )
            x[np.flatnonzero(places >= 0), start + places[places >= 0]] = 1
            start += self.room[name]
        return x
