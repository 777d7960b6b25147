"""Images in one folder per class, with or without train/ and test/."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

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
_AT_ONCE = 256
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


def usual_size(paths: Sequence[Path]) -> tuple[int, int]:
    """The most common width and height, within `LONGEST_SIDE`."""
    sizes = Counter(map(upright_size, paths))
    width, height = min(sizes, key=lambda size: (-sizes[size], size))
    shrink = max(width, height, LONGEST_SIDE) / LONGEST_SIDE
    return max(round(width / shrink), 1), max(round(height / shrink), 1)


def pixels(
    paths: Sequence[Path],
    size: tuple[int, int],
    skip: Callable[[Path, InputError], None] | None = None,
) -> NDArray:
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


def read(root: Path) -> Splits:
    """Channels first, at the usual size of the training images."""
    files = labelled_files(root)
    size = usual_size([path for path, _ in files["train"]])
    splits = {
        split: (pixels([path for path, _ in found], size), np.array([label for _, label in found]))
        for split, found in files.items()
    }
    if (x := splits["train"][0]).dtype == np.uint8 and 0 < np.ptp(x) < 4:
        notice(f"The images of {root} are all but blank at 8 bits. For more, pass an .npz.")
    if all((image == image[0]).all() for x, _ in splits.values() for image in x):  # all grey
        return {split: (x[:, :1], labels) for split, (x, labels) in splits.items()}
    return splits
