"""`load`: a folder of photos, a table or an .npz, as samples and their labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ebmlib._inputs import image_folders, npz_files, table_files
from ebmlib._inputs.image_files import is_image
from ebmlib._util.errors import InputError

Kind = Literal["photos", "table", "arrays"]


@dataclass(frozen=True)
class LabelledData:
    """Samples as a `Preprocessor` takes them: paths of photos, a data frame, or an array.

    Attributes:
        splits: The samples and labels of `train`, and of any other split, such as `test`.
            Data that was loaded for prediction has `train` alone, and its labels are empty.
        path: Where it came from, unless it was given in memory.
    """

    kind: Kind
    splits: Mapping[str, tuple[Any, NDArray]]
    path: Path | None = None

    def class_names(self, classes: NDArray) -> tuple[str, ...]:
        """These labels as text. An .npz may have names for its numbers."""
        return npz_files.class_names(self.path if self.kind == "arrays" else None, classes)


def kind_of(path: Path) -> Kind:
    """What `load` takes this path for."""
    if not path.exists():
        raise InputError(f"{path} does not exist. {npz_files.SUPPORTED}")
    if path.is_dir():
        return "photos"
    if table_files.is_table(path):
        return "table"
    return "photos" if is_image(path) else "arrays"


def load(path: Path, label: str | None = None, labelled: bool = True) -> LabelledData:
    """Read a path. `label` names a table's column of labels. Photos are listed, and not decoded."""
    kind, no_labels = kind_of(path), np.empty(0)
    splits: Mapping[str, tuple[Any, NDArray]]
    if kind == "table":
        frame = table_files.read(path)
        labels = table_files.split_label(frame, label, str(path)) if labelled else None
        splits = {"train": labels or (frame, no_labels)}
    elif label:
        raise _no_table(str(path), label)
    elif kind == "arrays":
        splits = (
            npz_files.read(path) if labelled else {"train": (npz_files.inputs(path), no_labels)}
        )
    elif labelled:
        splits = image_folders.labelled_files(path)
    else:
        splits = {"train": (image_folders.all_files([path]), no_labels)}
    return LabelledData(kind, splits, path)


def from_memory(data: Any, label: str | None, are_photos: bool) -> LabelledData:
    """The same for a data frame, `(x, y)`, `(x, y, x_test, y_test)`, or a dictionary of those."""
    if isinstance(data, pd.DataFrame):
        return LabelledData("table", {"train": table_files.split_label(data, label, "data")})
    if label:
        raise _no_table("data", label)
    if isinstance(data, list | tuple) and len(data) in (2, 4):
        data = dict(zip(("x", "y", "x_test", "y_test"), data, strict=False))
    if not isinstance(data, Mapping):
        raise InputError(
            "data must be a path, (x, y), (x, y, x_test, y_test), or a dictionary of those."
        )
    return LabelledData("arrays", npz_files.splits_of(data, "data", are_photos))


def _no_table(name: str, label: str) -> InputError:
    return InputError(f"{name} is no table, so it has no column {label!r}. Leave out --label.")
