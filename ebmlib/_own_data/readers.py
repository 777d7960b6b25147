"""A user's .npz file or folder of images, as a data set cut into tasks."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .._base.errors import InputError, check_choice
from .._base.tensors import Labels
from .._benchmarks.custom import CUSTOM
from .._data.datasets import VALIDATION_SHARE, Dataset, hold_out
from .._runs.approaches import APPROACHES
from .._runs.spec import RunSpec, check_tasks, make_spec
from ..methods import METHODS
from . import image_folders
from .arrays import as_features, as_labels, check_classes, check_same_kind, check_size
from .image_folders import SPLITS, Splits, natural
from .scaling import scaling_for

_TEST_SHARE = 0.2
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


def _array(archive: zipfile.ZipFile, key: str) -> NDArray:
    name = f"{key} in {archive.filename}"
    with archive.open(f"{key}.npy") as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{name} is a pickled array, which could run code. Save it as numbers or strings."
            )
        check_size(shape, name)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(f"{key}.npy").file_size:
            raise EOFError(f"{key} is shorter than its header says")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def _keys_by_role(keys: list[str], path: Path) -> dict[tuple[str, str], str]:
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
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is cut off or not an .npz file ({error}).") from error


def _read_npz(path: Path) -> Splits:
    with _opened(path) as archive:
        keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        roles = _keys_by_role(keys, path)
        arrays = {key: _array(archive, key) for key in roles.values()}
    splits = {}
    for split in {split for _, split in roles}:
        x_key, y_key = roles["x", split], roles["y", split]
        x = as_features(arrays[x_key], f"{x_key} in {path}")
        splits[split] = x, as_labels(arrays[y_key], len(x), f"{y_key} in {path}", x_key)
    return splits


def _names(path: Path, labels: NDArray) -> tuple[str, ...]:
    """The labels as text, or the names that an .npz gives to labels 0, 1, ..."""
    if labels.dtype.kind == "f":
        labels = labels.astype(np.int64)
    if path.is_file() and labels.dtype.kind in "iu":
        with _opened(path) as archive:
            for key in (key for key in _NAME_KEYS if f"{key}.npy" in archive.namelist()):
                names = _array(archive, key)
                if names.ndim == 1 and labels.min() >= 0 and labels.max() < len(names):
                    labels = as_labels(names, len(names), f"{key} in {path}")[labels]
                    break
    return tuple(map(str, labels))


def _numbered(labels: NDArray, classes: NDArray, path: Path) -> Labels:
    check_same_kind(labels, classes, f"the test set of {path}")
    if len(unknown := np.setdiff1d(labels, classes)):
        raise InputError(f"{path} has class {unknown[0].item()!r} in its test set only.")
    order = np.argsort(classes)
    return order[np.searchsorted(classes[order], labels)]


def read(path: Path) -> Dataset:
    """Unscaled samples. Classes are numbered in their natural order."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name an .npz file or a folder of images.")
    splits = image_folders.read(path) if path.is_dir() else _read_npz(path)
    x, labels = splits["train"]
    classes = np.unique(labels)
    if classes.dtype.kind == "U":
        classes = np.array(sorted(classes, key=natural))
    check_classes(len(classes))
    if len(classes) < 2:
        raise InputError(f"{path} has only the class {classes[0].item()!r}. It needs at least two.")
    y = _numbered(labels, classes, path)
    if test := splits.get("test") or splits.get("validation"):
        x_test, y_test = test[0], _numbered(test[1], classes, path)
        if x_test[0].squeeze().shape != x[0].squeeze().shape:
            raise InputError(
                f"{path} has training features of shape {x.shape[1:]}, "
                f"but test features of shape {x_test.shape[1:]}."
            )
    else:
        held = hold_out(y, _TEST_SHARE)
        x, y, x_test, y_test = x[~held], y[~held], x[held], y[held]
    return Dataset(x, y, x_test.reshape(len(x_test), *x.shape[1:]), y_test, _names(path, classes))


def prepare(path: Path | str, **settings: Any) -> tuple[RunSpec, Dataset]:
    """The spec of a run on this data, and the data scaled as the estimator would."""
    if not settings.get("tasks"):
        raise InputError("your own data needs a number of tasks: add --tasks N.")
    if fixed := settings.keys() & {"benchmark", "fingerprint"}:
        raise InputError(f"{min(fixed)} follows from your data. Leave it out.")
    settings |= {"benchmark": "custom", "fingerprint": ""}
    check_choice("method", method := settings.get("method", "ebm"), METHODS)
    approach = APPROACHES[METHODS[method].approach]
    # Refuse bad settings before reading. Images take every setting that other samples do.
    make_spec(**{"network": approach.network_for((32, 32))} | settings)
    data = read(path := Path(path).expanduser())
    spec = make_spec(**{"network": approach.network_for(data.x_train.shape[1:])} | settings)
    if spec.network != "patches":
        size = data.x_train[0].size
        data = replace(
            data, x_train=data.x_train.reshape(-1, size), x_test=data.x_test.reshape(-1, size)
        )
    check_tasks(spec, len(data.classes))
    order = np.array(spec.class_order or range(len(data.classes)))
    y_scored = data.y_test
    if spec.evaluate_on == "validation":
        y_scored = data.y_train[hold_out(data.y_train, VALIDATION_SHARE)]
    scaling, largest = None, 0
    for task in (order[group] for group in CUSTOM.groups(len(order), spec.tasks)):
        if not np.isin(y_scored, task).any():
            raise InputError(
                f"{path} has no sample of class {data.classes[task[0]]!r} left to test on. "
                "Add samples, or use fewer tasks."
            )
        x = data.x_train[np.isin(data.y_train, task)]
        scaling, largest = scaling_for(spec).after(scaling, x), max(largest, len(x))
    assert scaling is not None
    data = replace(data, x_train=scaling.apply(data.x_train), x_test=scaling.apply(data.x_test))
    usual_iters = approach.iters_for(largest, spec.batch_size)
    iters = spec.iters if settings.get("iters") else usual_iters
    return spec.model_copy(update={"fingerprint": data.fingerprint(), "iters": iters}), data
