"""A user's paths, PIL images or pixels, as the pictures that a backbone takes."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ebmlib._inputs import backbones
from ebmlib._inputs.arrays import as_features
from ebmlib._inputs.image_files import as_rgb, read_image
from ebmlib._inputs.layout import channels_first
from ebmlib._util.errors import InputError, warn


def _first(X: Any) -> object:
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return next(iter(X), None) if is_list else None


def are_paths(X: Any) -> bool:
    return isinstance(_first(X), str | PathLike)


def _as_bytes(X: Any, layout: str | None) -> NDArray[np.uint8]:
    """`[image, height, width]`, and then three channels if they are in colour."""
    x = as_features(X)
    x = channels_first(x, layout) if x.ndim > 2 else x
    if x.ndim not in (3, 4) or (x.ndim == 4 and x.shape[1] not in (1, 3)):
        raise InputError(
            f"a backbone needs grey or RGB images, not samples of shape {x.shape[1:]}."
        )
    if x.dtype != np.uint8:
        if x.min() < 0 or x.max() > 255:
            raise InputError(
                "a backbone needs pixels from 0 to 255, or from 0 to 1. It standardises them "
                "itself."
            )
        x = np.rint(x * (255.0 if x.max() <= 1 else 1.0)).astype(np.uint8)
    return np.moveaxis(x, 1, 3) if x.ndim == 4 and x.shape[1] == 3 else x.reshape(-1, *x.shape[-2:])


def as_items(X: Any, layout: str | None) -> Sequence[Any]:
    """One item for each sample, which `as_picture` can decode."""
    if isinstance(X, str | PathLike | Image.Image):
        raise InputError("X must hold several images or paths. Put a single one in a list.")
    return list(X if isinstance(_first(X), str | PathLike | Image.Image) else _as_bytes(X, layout))


def as_picture(item: Any) -> Image.Image:
    """An upright RGB image."""
    if isinstance(item, np.ndarray):
        return backbones.from_pixels(item)
    if not isinstance(item, str | PathLike | Image.Image):
        raise InputError(f"X mixes paths or images with {item!r}.")
    image = as_rgb(item) if isinstance(item, Image.Image) else read_image(Path(item).expanduser())
    if image.mode == "F" and 0 < np.ptp(np.asarray(image)) < 8:
        warn("Some 16-bit images are all but blank at a backbone's 8 bits. Stretch their contrast.")
    return image.convert("RGB")
