"""A table's columns as numbers: text one-hot, and a missing value as the median and a flag."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ebmlib._inputs.labels import warn_if_alike
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.machine import check_memory

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")  # among numbers
_TRUTHS = {"true": "1", "false": "0"}
# With separators, a currency or a sign in an odd place; but not a date such as 01.03.2024.
_FORMATTED_NUMBER = r"(?!\d+\.\d\d?\.)[-+−(]?[$€£¥]?\s?[-+−]?\d[\d.,'’\s]*[-%$€£¥]?\)?"
_MOST_VALUES = 1000


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("string").fillna("").str.strip().str.normalize("NFC")


def _parsed(column: pd.Series) -> tuple[NDArray, pd.Series]:
    """The numbers, with NaN for the rest; and the cells that are neither numbers nor missing."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), column[:0].astype("string")
    text = _as_text(column)
    cells = text.str.lower().replace(_TRUTHS)
    is_number = pd.to_numeric(cells, errors="coerce").notna().to_numpy()
    numbers = np.full(len(cells), np.nan)
    numbers[is_number] = cells[is_number].to_numpy(object).astype(np.float64)  # to the last bit
    return numbers, text[~is_number & ~cells.isin(_MISSING).to_numpy()]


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
    good, formatted = np.isfinite(numbers).sum(), odd.str.fullmatch(_FORMATTED_NUMBER).sum()
    if good + formatted >= 4 * (len(odd) - formatted):
        return True
    if good > len(odd) / 4:
        warn(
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
class TableEncoder:
    """Columns are taken in order of name, so that their order in a file cannot matter.

    Attributes:
        medians: Of each column of numbers.
        flagged: The columns of numbers in which training has seen a missing value.
        values: Of each column of text.
        room: The features of each column of text. Later tasks may bring new values, and the
            number of features is fixed.
        ignored: The columns that are left out.
        label: The column of labels, if the table came from a file.
    """

    medians: dict[str, float]
    flagged: list[str]
    values: dict[str, list[str]]
    room: dict[str, int]
    ignored: list[str]
    label: str | None = None

    @classmethod
    def fit(cls, X: Any) -> Self:
        """Decide what each column holds. `updated` then collects the values."""
        frame, medians, room, ignored = _by_name(X), {}, {}, []
        most_values = min(max(len(frame) / 2, 12), _MOST_VALUES)
        for name in sorted(frame.columns):
            if _holds_numbers(frame[name]):
                if np.isnan(numbers := _numbers(frame[name])).all():
                    warn(f"Leaving out column {name!r}, which is empty.")
                    ignored.append(name)
                    continue
                medians[name] = float(np.nanmedian(numbers))
                if len(numbers) >= 20 and (np.diff(np.sort(numbers)) == 1).all():
                    warn(f"Column {name!r} counts the rows. If it is no feature, remove it.")
            elif (values := _as_text(frame[name]).nunique()) > most_values:
                warn(f"Leaving out column {name!r}: it has {values:,} different texts.")
                ignored.append(name)
            else:
                room[name] = 2 * values + 30
        if not (medians or room):
            raise InputError("the table has no column of features.")
        return cls(medians, [], {name: [] for name in room}, room, ignored)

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

    def updated(self, X: Any) -> Self:
        """With the missing values and the categories that this table brings."""
        frame, values = self._checked(X), {}
        if new := set(frame.columns) - {*self.medians, *self.room, *self.ignored, self.label}:
            warn(f"Leaving out the columns {listed(sorted(new))}, which the first table lacked.")
        for name, known in self.values.items():
            arrived = sorted(set(_as_text(frame[name])))
            values[name] = list(dict.fromkeys([*known, *arrived]))[: self.room[name]]
            warn_if_alike(values[name], f"values of column {name!r}", known)
        flagged = [
            name
            for name in self.medians
            if name in self.flagged or np.isnan(_numbers(frame[name])).any()
        ]
        return replace(self, flagged=flagged, values=values)

    def transform(self, X: Any) -> NDArray[np.float64]:
        """The numbers first, then their flags, then the texts."""
        frame, count = self._checked(X), len(self.medians)
        start = 2 * count
        size = start + sum(self.room.values())
        check_memory(12 * len(frame) * size, f"a table of {size:,} features", "Use fewer rows.")
        x = np.zeros((len(frame), size))
        for place, (name, median) in enumerate(self.medians.items()):
            is_missing = np.isnan(numbers := _numbers(frame[name]))
            x[:, place] = np.where(is_missing, median, numbers)
            x[:, count + place] = is_missing & (name in self.flagged)
        for name, known in self.values.items():
            places = pd.Index(known).get_indexer(text := _as_text(frame[name]))
            if unknown := sorted(set(text[places < 0]) - {""}):
                warn(f"Column {name!r} has values that the model does not know: {listed(unknown)}.")
            x[np.flatnonzero(places >= 0), start + places[places >= 0]] = 1
            start += self.room[name]
        return x
