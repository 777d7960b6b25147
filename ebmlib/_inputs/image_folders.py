"""Images in one folder per class, with or without train/ and test/."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from ebmlib._inputs.arrays import check_size
from ebmlib._inputs.image_files import has_more_frames, is_image, read_image, upright_size
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.machine import check_memory

Splits = dict[str, tuple[Any, NDArray]]  # the samples and labels of `train`, `test` and so on
Skip = Callable[[Any, InputError], None]  # is told of a file that cannot be read

# In the order in which they are chosen for scoring.
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    "dev": "dev",
}
LONGEST_SIDE = 64
_AT_ONCE = 256
_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
_LAYOUT = "Use one folder per class, either directly or inside train/ and test/."


def natural_key(name: str) -> list[tuple[str, int]]:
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
    """In natural order, without hidden files and the litter of file managers."""
    try:
        found = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}.") from error
    found = [path for path in found if path.name.lower() not in _LITTER]
    return sorted(found, key=lambda path: (natural_key(_name(path)), path.name))


def _folders(folder: Path) -> list[Path]:
    return [path for path in _children(folder) if path.is_dir()]


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that contains it. Remove the link.")
    for path in _children(folder):
        yield from _files_in(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _unwrapped(folder: Path) -> Path:
    """An archive often unpacks into a single folder that holds the real ones."""
    inner = _folders(folder)
    if len(inner) == 1 and _folders(inner[0]) and not any(map(is_image, _children(folder))):
        is_wrapper = inner[0].name == folder.name or len(_folders(inner[0])) > 1
        return inner[0] if is_wrapper and not inner[0].is_symlink() else folder
    return folder


def _split_folders(root: Path) -> dict[str, Path]:
    """Each split's folder. One called train that holds images, not folders, is a class."""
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
            warn(f"Skipping {path}: its images are in no class folders, so they have no labels.")
            del splits[split]
    return splits


def _labelled(folder: Path) -> tuple[list[Path], NDArray]:
    """One split's images, and the name of the folder that each is in."""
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
        warn(f"The classes are the folders of {folder}, though {listed(shared)} recur inside them.")
    found, labels, skipped = [], [], []
    for parent in classes:
        files = list(_files_in(parent))
        images = list(filter(is_image, files))
        if not images:
            raise InputError(f"{parent} has no images that Pillow can read.")
        skipped += sorted(set(files) - set(images))
        found += images
        labels += [_name(parent)] * len(images)
    if skipped:
        names = listed(str(path.relative_to(folder)) for path in skipped)
        warn(f"Skipping files in {folder} that are not images which Pillow can read: {names}.")
    if moving := [path.name for path in found if has_more_frames(path)]:
        warn(f"Only the first frame is read of {listed(moving)}.")
    return found, np.array(labels)


def labelled_files(root: Path) -> Splits:
    """The paths of each split's images, and their classes."""
    if not root.is_dir():
        raise InputError(f"{root} is a single image, which has no label. {_LAYOUT}")
    inner = _unwrapped(root)
    inner = root if _split(inner) and inner != root else inner
    return {split: _labelled(folder) for split, folder in _split_folders(inner).items()}


def all_files(paths: Sequence[Path]) -> list[Path]:
    """These files, and those anywhere in these folders."""
    return [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]


def usual_size(paths: Sequence[Path]) -> tuple[int, int]:
    """The most common width and height, within `LONGEST_SIDE`."""
    sizes = Counter(map(upright_size, paths))
    width, height = min(sizes, key=lambda size: (-sizes[size], size))
    shrink = max(width, height, LONGEST_SIDE) / LONGEST_SIDE
    return max(round(width / shrink), 1), max(round(height / shrink), 1)


def pixels(paths: Sequence[Path], size: tuple[int, int], skip: Skip | None = None) -> NDArray:
    """In colour, channels first. `skip` is told of an unreadable file, which is then left out."""
    check_size(shape := (len(paths), 3, *size[::-1]), "the images")
    check_memory(6 * math.prod(shape), f"{len(paths):,} images", "Use fewer.")

    def decoded(path: Path) -> NDArray | None:
        try:
            return np.asarray(read_image(path).resize(size, Image.Resampling.BOX))
        except InputError as error:
            if not skip:
                raise
            return skip(path, error)

    x, rows = np.empty(shape, dtype=np.uint8), 0
    bar = tqdm(total=len(paths), unit="image", leave=False, disable=None, delay=1)
    with ThreadPoolExecutor(joblib.cpu_count()) as pool, bar:
        for start in range(0, len(paths), _AT_ONCE):
            for image in pool.map(decoded, paths[start : start + _AT_ONCE]):
                bar.update()
                if image is not None:
                    x = x.astype(np.result_type(x, image), copy=False)  # floats, for 16 bits
                    x[rows], rows = image.transpose(2, 0, 1) if image.ndim == 3 else image, rows + 1
    return x[:rows]
