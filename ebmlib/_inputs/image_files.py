"""One image file to upright pixels."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from ebmlib._util.errors import InputError

# Pillow recognises these, but decodes them with another program or not at all.
_NOT_DECODED = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG"}
_TURN = Image.Transpose
_UPRIGHT = {
    2: _TURN.FLIP_LEFT_RIGHT,
    3: _TURN.ROTATE_180,
    4: _TURN.FLIP_TOP_BOTTOM,
    5: _TURN.TRANSPOSE,
    6: _TURN.ROTATE_270,
    7: _TURN.TRANSVERSE,
    8: _TURN.ROTATE_90,
}


@cache
def _formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


def is_image(path: Path) -> bool:
    """By its suffix, so that a damaged image is named and not skipped; or else by its content."""
    if not path.is_file():
        return not path.exists() and path.suffix.lower() in Image.registered_extensions()
    if Image.registered_extensions().get(path.suffix.lower()) in (*_formats(), "MPO"):
        return True
    with suppress(InputError), _opened(path):
        return True
    return False


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a turned TIFF into memory with its sides swapped.
        with path.open("rb") as file, Image.open(file, formats=_formats()) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is past the size limit. {error}") from error
    except Exception as error:  # decoders raise all kinds
        cause = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
        raise InputError(f"{path} is not a readable image{cause}. Mend or remove it.") from error


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # odd metadata must not stop an image that decodes
        return int(image.getexif()[ExifTags.Base.Orientation])
    return 1


def upright_size(path: Path) -> tuple[int, int]:
    """From the header alone."""
    with _opened(path) as image:
        tags = getattr(image, "tag_v2", None)  # a TIFF's own size is already turned
        width, height = (tags[256], tags[257]) if tags else image.size
        return (height, width) if _orientation(image) in (5, 6, 7, 8) else (width, height)


def has_more_frames(path: Path) -> bool:
    with _opened(path) as image:  # a camera's MPO holds previews, which are no loss
        return image.format != "MPO" and getattr(image, "is_animated", False)


def as_rgb(image: Image.Image) -> Image.Image:
    """Upright, with white for transparency. Grey of 16 bits comes back as floats up to 255."""
    image.load()  # which turns a TIFF, and drops its tag
    if (turn := _UPRIGHT.get(_orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode == "F":
        raise ValueError("its pixels are floats, which need an .npz")
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image) / 257).astype(np.float32))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def read_image(path: Path) -> Image.Image:
    """Decode a file, as `as_rgb` gives it."""
    with _opened(path) as stored:
        return as_rgb(stored)
