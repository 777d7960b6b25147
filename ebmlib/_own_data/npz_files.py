"""The arrays of an .npz, by their roles."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .._base.errors import InputError, listed, notice
from .._base.machine import check_memory
from .._base.tensors import Shape
from .arrays import as_features, check_size
from .image_folders import SPLITS, Splits
from .labels import as_labels
from .layout import column_names, matched

SUPPORTED = "Name a folder of images, an .npz, or a CSV, TSV or Parquet table."
_KINDS = {"x": "x|images?|imgs?|data|features|inputs?", "y": "y|labels?|targets?"}


_NAME_KEYS = ("classes", "class_names", "target_names", "label_names")


def _role(key: str) -> tuple[str, str] | None:
    """`X_train`, `train_images` and `x` all mean ("x", "train")."""
    word = re.sub(r"[\W_]", "", key.lower())
    for kind, names in _KINDS.items():
        for spelling, split in {"": "train", **SPLITS}.items():
            if re.fullmatch(f"({names}){spelling}|{spelling}({names})", word):
                return kind, split
    return None


def _header(archive: zipfile.ZipFile, key: str) -> tuple[Shape, bool, np.dtype]:
    with archive.open(f"{key}.npy") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)


def _array(archive: zipfile.ZipFile, key: str) -> NDArray:
    name = f"{key} in {archive.filename}"
    shape, _, dtype = _header(archive, key)
    with archive.open(f"{key}.npy") as file:
        if dtype.hasobject:
            raise InputError(
                f"{name} is a pickled array, which could run code. Save it as numbers or strings."
            )
        check_size(shape, name)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(f"{key}.npy").file_size:
            raise EOFError(f"{key} is shorter than its header says")
        check_memory(math.prod(shape) * (dtype.itemsize + 4), name, "Use fewer samples.")
        return npy.read_array(file, allow_pickle=False)


def _keys_by_role(keys: list[str], path: object) -> dict[tuple[str, str], str]:
    roles: dict[tuple[str, str], str] = {}
    for key in keys:
        if (role := _role(key)) and roles.setdefault(role, key) != key:
            raise InputError(f"{path} is ambiguous: it has both {roles[role]} and {key}. Keep one.")
    splits = {"train"} | {split for _, split in roles}
    if len(roles) != 2 * len(splits):
        raise InputError(
            f"{path} has the keys {', '.join(keys) or '(none)'}. "
            "It needs x and y, or x_train, y_train, x_test and y_test."
        )
    return roles


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
    except (
        EOFError,
        ValueError,
        RuntimeError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        with path.open("rb") as file:
            if not b"PK".startswith(file.read(2)):
                raise InputError(
                    f"{path} is a kind of file that is not supported. {SUPPORTED}"
                ) from error
        raise InputError(f"{path} is cut off or not an .npz file ({error}).") from error


def read(path: Path) -> Splits:
    with _opened(path) as archive:
        keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        if not keys and (names := archive.namelist()):
            is_torch = any(name.endswith("data.pkl") for name in names)
            kind = (
                "a PyTorch file. Save its arrays with numpy.savez"
                if is_torch
                else "an archive of other files. Unpack it, and name the folder"
            )
            raise InputError(f"{path} is {kind}.")
        roles = _keys_by_role(keys, path)
        arrays = {key: _array(archive, key) for key in roles.values()}
        sample = arrays[roles["x", "train"]].shape[1:]
        unused = [key for key in keys if key not in arrays]
        if alike := [key for key in unused if sample and _header(archive, key)[0][1:] == sample]:
            notice(f"Ignoring {listed(alike)} in {path}. A test set is called x_test and y_test.")
    return splits_of(arrays, path)


def splits_of(arrays: Mapping[str, Any], path: object, are_photos: bool = False) -> Splits:
    roles, splits = _keys_by_role(list(map(str, arrays)), path), {}
    for split in dict.fromkeys(split for _, split in roles):
        x_key, y_key = roles["x", split], roles["y", split]
        x, names = arrays[x_key], column_names(arrays[x_key])
        if not are_photos:
            x = as_features(x, f"{x_key} in {path}")
            x = matched(x, names, column_names(arrays[roles["x", "train"]]))
        splits[split] = x, as_labels(arrays[y_key], len(x), f"{y_key} in {path}", x_key)
    return splits


def unlabelled(path: Path) -> NDArray:
    """The samples to predict for: the only set, or else the test set."""
    with _opened(path) as archive:
        keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        found = [key for key in keys if (_role(key) or "-")[0] == "x"] or keys
        found = [key for key in found if _role(key) == ("x", "test")] or found
        if len(found) != 1:
            raise InputError(
                f"{path} has the keys {', '.join(keys) or '(none)'}. It needs x or x_test."
            )
        return as_features(_array(archive, found[0]), f"{found[0]} in {path}")


def class_names(path: Path | None, labels: NDArray) -> tuple[str, ...]:
    """The labels as text, or the names that an .npz gives to labels 0, 1, ..."""
    if labels.dtype.kind == "f":
        labels = np.array([int(label) for label in labels])
    if path and path.is_file() and labels.dtype.kind in "iu":
        with _opened(path) as archive:
            for key in (key for key in _NAME_KEYS if f"{key}.npy" in archive.namelist()):
                names = _array(archive, key)
                if names.ndim == 1 and labels.min() >= 0 and labels.max() < len(names):
                    labels = as_labels(names, len(names), f"{key} in {path}")[labels]
                    break
                notice(
                    f"{key} in {path} is not used: it does not name the labels 0, 1, "
                    f"... up to {labels.max()}."
                )
    return tuple(map(str, labels))
