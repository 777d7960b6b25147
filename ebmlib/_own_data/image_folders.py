"""Images in one folder per class, with or without train/ and test/."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .._base.errors import InputError, listed, notice
from .._base.machine import check_memory
from .arrays import check_size
from .image_files import has_more_frames, is_image, read_image, upright_size

Splits = dict[str, tuple[NDArray, NDArray]]

# In the order in which they are chosen for scoring.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    "dev": "dev",
}
LONGEST_SIDE = 64
_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
_LAYOUT = "Use one folder per class, either directly or inside train/ and test/."


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts class2 before class10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]


def _split(folder: Path) -> str | None:
    """`train`, `Training_Set` and `seg_train` all mean "train"."""
    filler = r"[\W_\d]|data|sets?|images?|imgs?|split|seg|files"
    return SPLITS.get(re.sub(filler, "", folder.name.lower()))


def _name(path: Path) -> str:
    """macOS writes accents as separate characters; other systems do not."""
    return unicodedata.normalize("NFC", path.name)


def _children(folder: Path) -> list[Path]:
    try:
        found = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}.") from error
    found = [path for path in found if path.name.lower() not in _LITTER]
    return sorted(found, key=lambda path: (natural(_name(path)), path.name))


def _folders(folder: Path) -> list[Path]:
    return [path for path in _children(folder) if path.is_dir()]


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that contains it. Remove the link.")
    for path in _children(folder):
        yield from files_in(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _unwrapped(folder: Path) -> Path:
    """An archive often unpacks into a single folder that holds the real ones."""
    inner = _folders(folder)
    if len(inner) == 1 and _folders(inner[0]) and not any(map(is_image, _children(folder))):
        is_wrapper = inner[0].name == folder.name or len(_folders(inner[0])) > 1
        return inner[0] if is_wrapper and not inner[0].is_symlink() else folder
    return folder


def _split_folders(root: Path) -> dict[str, Path]:
    """A folder called train that holds images, not folders, is a class: the vehicle."""
    folders = _folders(root)
    if not any(_split(path) and _folders(path) for path in folders):
        if len({_split(path) for path in folders} - {None}) == len(folders) > 1:
            raise InputError(f"{root} has splits, but no classes in them. {_LAYOUT}")
        return {"train": root}
    splits: dict[str, Path] = {}
    for path in folders:
        split = _split(path)
        if split is None or split in splits:
            raise InputError(f"{root} is ambiguous: is {path.name} a class or a split? {_LAYOUT}")
        splits[split] = _unwrapped(path)
    if "train" not in splits:
        raise InputError(f"{root} is ambiguous: it has a test folder but no train/. {_LAYOUT}")
    classes = set(map(_name, _folders(splits["train"])))
    for split, path in list(splits.items()):
        names = set(map(_name, _folders(path)))
        if split != "train" and len(names) < 2 and not names & classes:
            notice(f"Skipping {path}: its images are in no class folders, so they have no labels.")
            del splits[split]
    return splits


def _labelled(folder: Path) -> list[tuple[Path, str]]:
    classes = _folders(folder)
    if loose := next(filter(is_image, _children(folder)), None):
        raise InputError(f"the layout is ambiguous: {loose} is in no class folder. {_LAYOUT}")
    if not classes:
        raise InputError(f"{folder} has no samples. {_LAYOUT}")
    inner = Counter(path.name for parent in classes for path in _folders(_unwrapped(parent)))
    if sum(count == len(classes) for count in inner.values()) > 1:
        names = ", ".join(list(inner)[:3])
        raise InputError(f"{folder} is ambiguous: each folder in it holds {names}. {_LAYOUT}")
    if len(shared := [name for name, times in inner.items() if times > 1]) > 1:
        notice(
            f"The classes are the folders of {folder}, though {listed(shared)} recur inside them."
        )
    found, skipped = [], []
    for parent in classes:
        files = list(files_in(parent))
        images = list(filter(is_image, files))
        if not images:
            raise InputError(f"{parent} has no images that Pillow can read.")
        skipped += sorted(set(files) - set(images))
        found += [(path, _name(parent)) for path in images]
    if skipped:
        names = listed(str(path.relative_to(folder)) for path in skipped)
        notice(f"Skipping files in {folder} that are not images which Pillow can read: {names}.")
    if moving := [path.name for path, _ in found if has_more_frames(path)]:
        notice(f"Only the first frame is read of {listed(moving)}.")
    return found


def labelled_files(root: Path) -> dict[str, list[tuple[Path, str]]]:
    """Each split's images, with their classes."""
    inner = _unwrapped(root)
    inner = root if _split(inner) and inner != root else inner
    return {split: _labelled(folder) for split, folder in _split_folders(inner).items()}


def read(root: Path) -> Splits:
    """Channels first, at the most common size of the training images, within `LONGEST_SIDE`."""
    files = labelled_files(root)
    sizes = Counter(upright_size(path) for path, _ in files["train"])
    width, height = min(sizes, key=lambda size: (-sizes[size], size))
    shrink = max(width, height, LONGEST_SIDE) / LONGEST_SIDE
    width, height = (max(round(side / shrink), 1) for side in (width, height))
    check_size(shape := (sum(map(len, files.values())), 3, height, width), str(root))
    check_memory(6 * math.prod(shape), f"the images of {root}", "Use fewer.")

    splits: Splits = {}
    for split, labelled in files.items():
        x = np.empty((len(labelled), 3, height, width), dtype=np.uint8)
        for row, (path, _) in enumerate(labelled):
            pixels = np.asarray(read_image(path).resize((width, height), Image.Resampling.BOX))
            x = x.astype(
                np.result_type(x, pixels), copy=False
            )  # floats, from the first 16-bit image
            x[row] = pixels.transpose(2, 0, 1) if pixels.ndim == 3 else pixels
        splits[split] = x, np.array([label for _, label in labelled])
    if (x := splits["train"][0]).dtype == np.uint8 and 0 < np.ptp(x) < 4:
        notice(f"The images of {root} are all but blank at 8 bits. For more, pass an .npz.")
    if all((image == image[0]).all() for x, _ in splits.values() for image in x):  # all grey
        return {split: (x[:, :1], labels) for split, (x, labels) in splits.items()}
    return splits
