"""Images in one folder per class, with or without train/ and test/."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from .._base.errors import InputError, log
from .arrays import check_size

Splits = dict[str, tuple[NDArray, NDArray]]

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}
LONGEST_SIDE = 64
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = set(".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .ppm .pgm .pbm".split())  # noqa: SIM905
_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__")
_LAYOUT = "Use one folder per class, either directly or inside train/ and test/."


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts class2 before class10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d{0,18})", name)]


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


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() in above:
        raise InputError(f"{folder} is a link to a folder that contains it. Remove the link.")
    for path in _children(folder):
        yield from _files(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _split_folders(root: Path) -> dict[str, Path]:
    """A folder called train that holds images, not folders, is a class: the vehicle."""
    folders = _folders(root)
    if not any(path.name.lower() in SPLITS and _folders(path) for path in folders):
        return {"train": root}
    splits: dict[str, Path] = {}
    for path in folders:
        split = SPLITS.get(path.name.lower())
        if split is None or splits.setdefault(split, path) != path:
            raise InputError(f"{root} is ambiguous: is {path.name} a class or a split? {_LAYOUT}")
    if "train" not in splits:
        raise InputError(f"{root} is ambiguous: it has a test folder but no train/. {_LAYOUT}")
    return splits


def _labelled(folder: Path) -> list[tuple[Path, str]]:
    classes = _folders(folder)
    if loose := next(filter(_is_image, _children(folder)), None):
        raise InputError(f"the layout is ambiguous: {loose} is in no class folder. {_LAYOUT}")
    if not classes:
        raise InputError(f"{folder} has no samples. {_LAYOUT}")
    inner = Counter(path.name for parent in classes for path in _folders(parent))
    if sum(count == len(classes) for count in inner.values()) > 1:
        names = ", ".join(list(inner)[:3])
        raise InputError(f"{folder} is ambiguous: each folder in it holds {names}. {_LAYOUT}")
    found = []
    for parent in classes:
        files = list(_files(parent))
        images = list(filter(_is_image, files))
        if not images:
            raise InputError(f"{parent} has no images in a known format ({', '.join(_FORMATS)}).")
        if skipped := len(files) - len(images):
            log.warning("Skipping %d file(s) in %s that are not images.", skipped, parent)
        found += [(path, _name(parent)) for path in images]
    return found


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the size limit. {error}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InputError(f"{path} is not a readable image ({error}). Mend or remove it.") from error


def _upright_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if is_turned else image.size


def _pixels(path: Path, size: tuple[int, int]) -> NDArray[np.uint8]:
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if image.mode == "F":
            raise ValueError("its pixels are floats, which need an .npz")
        if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
            image = Image.fromarray((np.asarray(image) / 257).clip(0, 255).round().astype(np.uint8))
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BOX))


def read(root: Path) -> Splits:
    """Channels first, at the most common size of the training images, within `LONGEST_SIDE`."""
    files = {split: _labelled(folder) for split, folder in _split_folders(root).items()}
    sizes = Counter(_upright_size(path) for path, _ in files["train"])
    width, height = min(sizes, key=lambda size: (-sizes[size], size))
    shrink = max(width, height, LONGEST_SIDE) / LONGEST_SIDE
    width, height = (max(round(side / shrink), 1) for side in (width, height))
    check_size((sum(map(len, files.values())), 3, height, width), str(root))

    splits: Splits = {}
    for split, labelled in files.items():
        x = np.empty((len(labelled), 3, height, width), dtype=np.uint8)
        for row, (path, _) in enumerate(labelled):
            x[row] = _pixels(path, (width, height)).transpose(2, 0, 1)
        splits[split] = x, np.array([label for _, label in labelled])
    if all((image == image[0]).all() for x, _ in splits.values() for image in x):  # all grey
        return {split: (x[:, :1], labels) for split, (x, labels) in splits.items()}
    return splits
