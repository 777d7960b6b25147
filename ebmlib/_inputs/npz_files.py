"""The arrays of an .npz, by their roles."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ebmlib._inputs.arrays import as_features
from ebmlib._inputs.image_folders import SPLITS, Splits
from ebmlib._inputs.labels import as_labels
from ebmlib._inputs.layout import column_names, in_training_order
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.machine import check_memory

SUPPORTED = "Name a folder of images, an .npz, or a CSV, TSV or Parquet table."
_KINDS = {"x": "x|images?|imgs?|data|features|inputs?", "y": "y|labels?|targets?"}
_NAME_KEYS = ("classes", "class_names", "target_names", "label_names")
_DAMAGE = (EOFError, ValueError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


@contextmanager
def _opened(path: Path) -> Iterator[NpzFile]:
    try:
        with path.open("rb") as file:
            # `np.load` would take any other file for a single array or a pickle.
            if not b"PK".startswith(file.read(2)):
                raise InputError(f"{path} is a kind of file that is not supported. {SUPPORTED}")
            file.seek(0)
            with np.load(file) as archive:
                yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputError(f"{path} has an array past the limit of memory ({error}).") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is cut off or not an .npz file ({error}).") from error


def _keys(archive: NpzFile) -> list[str]:
    assert archive.zip
    return [name.removesuffix(".npy") for name in archive.zip.namelist() if name.endswith(".npy")]


def _array(archive: NpzFile, key: str, path: Path) -> NDArray:
    assert archive.zip
    size = archive.zip.getinfo(f"{key}.npy").file_size
    check_memory(2 * size, f"{key} in {path}", "Use fewer samples.")  # and a scaled copy
    try:
        return np.asarray(archive[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{key} in {path} is a pickled array, which could run code. Save it as numbers or "
            "strings."
        ) from error


def _role(key: str) -> tuple[str, str] | None:
    """`X_train`, `train_images` and `x` all mean ("x", "train")."""
    word = re.sub(r"[\W_]", "", key.lower())
    for kind, names in _KINDS.items():
        for spelling, split in {"": "train", **SPLITS}.items():
            if re.fullmatch(f"({names}){spelling}|{spelling}({names})", word):
                return kind, split
    return None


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


def read(path: Path) -> Splits:
    """The features and labels of each split."""
    with _opened(path) as archive:
        keys = _keys(archive)
        if not keys and any(name.endswith("data.pkl") for name in archive.files):
            raise InputError(f"{path} is a PyTorch file. Save its arrays with numpy.savez.")
        if not keys and archive.files:
            raise InputError(
                f"{path} is an archive of other files. Unpack it, and name the folder."
            )
        roles = _keys_by_role(keys, path)
        arrays = {key: _array(archive, key, path) for key in roles.values()}
        sample_shape, alike = arrays[roles["x", "train"]].shape[1:], []
        for key in (key for key in keys if key not in arrays):
            with suppress(InputError):  # an array that is not needed may be of any kind
                if sample_shape and _array(archive, key, path).shape[1:] == sample_shape:
                    alike.append(key)
    if alike:
        warn(f"Ignoring {listed(alike)} in {path}. A test set is called x_test and y_test.")
    return splits_of(arrays, path)


def splits_of(arrays: Mapping[str, Any], path: object, are_photos: bool = False) -> Splits:
    """The same for a dictionary with an .npz's keys. Photos are left for a backbone to check."""
    roles, splits = _keys_by_role(list(map(str, arrays)), path), {}
    training_columns = column_names(arrays[roles["x", "train"]])
    for split in dict.fromkeys(split for _, split in roles):
        x_key, y_key = roles["x", split], roles["y", split]
        x = arrays[x_key]
        if not are_photos:
            features = as_features(x, f"{x_key} in {path}")
            x = in_training_order(features, column_names(x), training_columns)
        splits[split] = x, as_labels(arrays[y_key], len(x), f"{y_key} in {path}", x_key)
    return splits


def inputs(path: Path) -> NDArray:
    """The samples to predict for: the only set, or else the test set."""
    with _opened(path) as archive:
        keys = _keys(archive)
        found = [key for key in keys if (role := _role(key)) and role[0] == "x"] or keys
        found = [key for key in found if _role(key) == ("x", "test")] or found
        if len(found) != 1:
            raise InputError(
                f"{path} has the keys {', '.join(keys) or '(none)'}. It needs x or x_test."
            )
        return as_features(_array(archive, found[0], path), f"{found[0]} in {path}")


def class_names(path: Path | None, labels: NDArray) -> tuple[str, ...]:
    """The labels as text, or the names that an .npz gives to labels 0, 1, ..."""
    if labels.dtype.kind == "f":
        labels = np.array([int(label) for label in labels])
    if path and labels.dtype.kind in "iu":
        with _opened(path) as archive:
            for key in (key for key in _NAME_KEYS if key in _keys(archive)):
                names = _array(archive, key, path)
                if names.ndim == 1 and labels.min() >= 0 and labels.max() < len(names):
                    labels = as_labels(names, len(names), f"{key} in {path}")[labels]
                    break
                warn(
                    f"{key} in {path} is not used: it does not name the labels 0, 1, "
                    f"... up to {labels.max()}."
                )
    return tuple(map(str, labels))
