"""CIFAR-10 and CIFAR-100 from an .npz, the official archive, or its download."""

import io
import pickle
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.datasets.download import download
from ebmlib._util.errors import EbmlibError
from ebmlib._util.paths import data_folder
from ebmlib._util.tensors import Labels

# The official archive, the folder it unpacks to, and the number of classes.
_OFFICIAL = {
    "cifar10": ("cifar-10-python.tar.gz", "cifar-10-batches-py", 10),
    "cifar100": ("cifar-100-python.tar.gz", "cifar-100-python", 100),
}
_SIZES = {"train": 50_000, "test": 10_000}
_DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    ValueError,
    pickle.UnpicklingError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

Arrays = dict[str, NDArray]


class _ArrayUnpickler(pickle.Unpickler):
    """The official batches are pickles. Build NumPy arrays from them and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}")


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        yield from ((file.name, file.read_bytes()) for file in path.iterdir() if file.is_file())
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield Path(member.name).name, file.read()


def _read_official(path: Path) -> Arrays:
    parts: dict[str, list[NDArray]] = {}
    for name, content in _members(path):
        if name.startswith("data_batch_") or name in ("train", "test", "test_batch"):
            batch = _ArrayUnpickler(io.BytesIO(content), encoding="latin1").load()
            split = "test" if name.startswith("test") else "train"
            labels = batch["labels" if "labels" in batch else "fine_labels"]
            images = batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            parts.setdefault(f"x_{split}", []).append(images)
            parts.setdefault(f"y_{split}", []).append(np.array(labels))
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}


def _read_npz(path: Path) -> Arrays:
    with path.open("rb") as handle, np.load(handle) as file:
        return {key: file[key] for key in ("x_train", "y_train", "x_test", "y_test")}


def _canonical(arrays: Arrays, split: str, classes: int) -> tuple[NDArray, Labels]:
    """Sort by label, then by bytes, so that every source of the same images gives the same runs."""
    x, y = arrays.pop(f"x_{split}"), arrays[f"y_{split}"].ravel().astype(np.int64)
    if x.shape[1:] == (3, 32, 32):
        x = x.transpose(0, 2, 3, 1)
    shape = (_SIZES[split], 32, 32, 3)
    if x.shape != shape or x.dtype != np.uint8:
        raise ValueError(f"x_{split} is {x.dtype} {x.shape}, not uint8 {shape}")
    if len(y) != len(x) or not np.array_equal(np.unique(y), np.arange(classes)):
        raise ValueError(f"y_{split} must give each image a label from 0 to {classes - 1}")
    x = np.ascontiguousarray(x)
    order = np.argsort(x.reshape(len(x), -1).view("V3072").ravel(), kind="stable")
    order = order[np.argsort(y[order], kind="stable")]
    return x[order], y[order]


def _remedy(name: str) -> str:
    return (
        f"Put {_OFFICIAL[name][0]} (from https://www.cs.toronto.edu/~kriz/cifar.html) or "
        f"{name}.npz (uint8 x_train, y_train, x_test, y_test) in {data_folder()}, "
        "or point EBMLIB_DATA at a folder that has one."
    )


def _download(name: str) -> Path:
    from torchvision import datasets

    source = datasets.CIFAR10 if name == "cifar10" else datasets.CIFAR100
    target = data_folder() / _OFFICIAL[name][0]
    return download(source.url, target, f"md5:{source.tgz_md5}", _remedy(name))


def on_disk(name: str) -> Path | None:
    archive, unpacked, _ = _OFFICIAL[name]
    paths = map(data_folder().joinpath, (f"{name}.npz", archive, unpacked))
    return next((path for path in paths if path.exists()), None)


def locate(name: str) -> Path:
    """The file or folder of this data set, after downloading it if there is none."""
    return on_disk(name) or _download(name)


def load(name: str) -> Dataset:
    path, classes = locate(name), _OFFICIAL[name][2]
    try:
        arrays = _read_npz(path) if path.suffix == ".npz" else _read_official(path)
        train, test = (_canonical(arrays, split, classes) for split in ("train", "test"))
    except _DAMAGE as error:
        raise EbmlibError(
            f"{path} is cut off or is not {name} ({error}). Remove it. {_remedy(name)}"
        ) from error
    return Dataset(*train, *test, tuple(map(str, range(classes))))
