"""CSV, TSV and Parquet files as data frames. A text file's cells stay text."""

import csv
import io
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ebmlib._util.errors import InputError, listed, warn

_PARQUET_SUFFIXES = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *_PARQUET_SUFFIXES)
_FIRST_LINE = "The first line must name the columns, so remove any title above it."


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def _cells(path: Path) -> pd.DataFrame:
    """Indexed by line."""
    text = path.read_text(encoding="utf-8-sig")
    body, separator = text.lstrip("\n"), ","
    with suppress(csv.Error):  # a single column has none
        separator = csv.Sniffer().sniff(body.partition("\n")[0], ",;\t|").delimiter
    as_typed = {"header": None, "dtype": str, "keep_default_na": False, "skip_blank_lines": False}
    cells = pd.read_csv(io.StringIO(body), sep=separator, skipinitialspace=True, **as_typed)
    cells = cells.fillna("").apply(lambda column: column.str.strip().str.normalize("NFC"))
    return cells.set_axis(cells.index + 1 + len(text) - len(body)).rename_axis("line")


def _named(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """With the first row as the header, and without empty rows and columns."""
    filled = cells != ""
    cells = cells.loc[filled.any(axis=1), filled.any(axis=0)]
    if cells.empty:
        raise InputError(f"{path} has no samples.")
    frame = cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis=1)
    if (unnamed := list(frame.columns).count("")) > 1:
        raise InputError(f"{path} has {unnamed} columns with no name. {_FIRST_LINE}")
    if unnamed:
        warn(f"Leaving out the column of {path} that has no name.")
    if len(again := frame.index[(frame == frame.columns).all(axis=1)]):
        raise InputError(f"line {again[0]} of {path} repeats the header. Remove it.")
    return frame.drop(columns="", errors="ignore")


def read(path: Path) -> pd.DataFrame:
    """A table with at least one row. A text file's rows are indexed by their lines."""
    try:
        if path.suffix.lower() in _PARQUET_SUFFIXES:
            frame = pd.read_parquet(path).reset_index(drop=True)
        else:
            frame = _named(_cells(path), path)
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is in another encoding than UTF-8. Save it as UTF-8.") from error
    except pd.errors.ParserError as error:
        cause = str(error).rpartition(": ")[2].strip()
        raise InputError(
            f"the rows of {path} do not fit its header ({cause}). {_FIRST_LINE}"
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if not len(frame):
        raise InputError(f"{path} has no samples.")
    return frame


def split_label(frame: pd.DataFrame, label: str | None, name: str) -> tuple[pd.DataFrame, NDArray]:
    """The other columns, and the labels as text."""
    names = list(map(str, frame.columns))
    if label is None:
        raise InputError(
            f"{name} is a table: name its labels with --label. It has {listed(names, 12)}."
        )
    if names.count(label) != 1:
        problem = "no column" if label not in names else "more than one column"
        raise InputError(
            f"{name} has {problem} {label!r}. It has {listed(names, 12)}. {_FIRST_LINE}"
        )
    labels = frame.iloc[:, names.index(label)]
    if len(missing := labels.index[labels.isna() | (labels == "")]):
        raise InputError(
            f"{frame.index.name or 'row'} {missing[0]} of {name} has no label. Fill it in or drop "
            "it."
        )
    if labels.dtype.kind == "f" and (labels % 1 == 0).all():
        labels = labels.astype("int64")
    if len(labels) >= 20 and labels.nunique() > len(labels) / 2:
        warn(f"Most values of {label!r} in {name} occur once. Check that they are classes.")
    texts = [unicodedata.normalize("NFC", str(text)) for text in labels]
    return frame.drop(columns=frame.columns[names.index(label)]), np.array(texts, dtype=object)
