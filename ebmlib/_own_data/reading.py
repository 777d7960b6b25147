"""From photos or a table to the array that a learner takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from .._base.errors import InputError, notice
from .._base.tensors import Shape
from .._data import backbones
from . import image_folders, table_files
from .arrays import as_features
from .columns import Columns
from .image_files import as_rgb, read_image
from .layout import channels_first

Skip = Callable[[Any, InputError], None]  # told of a file that cannot be read


class Features(np.ndarray):
    """A backbone's outputs that were computed earlier."""


def _first(X: Any) -> object:
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return next(iter(X), None) if is_list else None


def are_paths(X: Any) -> bool:
    return isinstance(_first(X), str | PathLike)


def _as_bytes(X: Any, layout: str | None) -> NDArray[np.uint8]:
    """Channels last, or none."""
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


def _picture(item: Any) -> Image.Image:
    if isinstance(item, np.ndarray):
        return backbones.from_pixels(item)
    if not isinstance(item, str | PathLike | Image.Image):
        raise InputError(f"X mixes paths or images with {item!r}.")
    image = as_rgb(item) if isinstance(item, Image.Image) else read_image(Path(item).expanduser())
    if image.mode == "F" and 0 < np.ptp(np.asarray(image)) < 8:
        notice(
            "Some 16-bit images are all but blank at a backbone's 8 bits. Stretch their contrast."
        )
    return image.convert("RGB")


def _pictures(X: Any, layout: str | None) -> Sequence[Any]:
    if isinstance(X, str | PathLike | Image.Image):
        raise InputError("X must hold several images or paths. Put a single one in a list.")
    return list(X if isinstance(_first(X), str | PathLike | Image.Image) else _as_bytes(X, layout))


@dataclass(frozen=True)
class Reading:
    """A backbone with the digest of its weights, or a table's encoding, or neither."""

    backbone: str | None = None
    digest: str | None = None
    columns: Columns | None = None

    @classmethod
    def of(cls, X: Any, backbone: str | None, encode: bool, device: torch.device) -> Self:
        if backbone and encode:
            raise InputError(
                "a backbone reads images, and this is a table. Leave the backbone out."
            )
        if backbone:
            return cls(backbone, backbones.load(backbone, device).digest)
        return cls(columns=Columns.of(X) if encode else None)

    def after(self, X: Any) -> Self:
        return replace(self, columns=self.columns.after(X)) if self.columns else self

    def network(self, device: torch.device) -> backbones.Backbone:
        found = backbones.load(str(self.backbone), device)
        if found.digest != self.digest:
            raise InputError(
                f"the backbone {self.backbone} has digest {found.digest}, but the model was "
                "trained "
                f"on {self.digest}. Name a backbone with those weights and that size."
            )
        return found

    def apply(
        self,
        X: Any,
        device: torch.device,
        layout: str | None = None,
        shape: Shape | None = None,
        skip: Skip | None = None,
    ) -> Any:
        """`shape` is that of the samples so far. What needs no reading comes back as it is."""
        if self.columns:
            is_file = isinstance(X, str | PathLike)
            return self.columns.apply(table_files.read(Path(X).expanduser()) if is_file else X)
        if isinstance(X, Features):
            return np.asarray(X)
        if self.backbone:

            def read(item: Any) -> Image.Image | None:
                try:
                    return _picture(item)
                except InputError as error:
                    if not skip:
                        raise
                    return skip(item, error)

            return self.network(device).features(_pictures(X, layout), read)
        if not are_paths(X):
            return X
        if shape and not (len(shape) == 2 or (len(shape) == 3 and shape[0] in (1, 3))):
            raise InputError(f"the model takes samples of shape {shape}, not image files.")
        paths = [Path(path).expanduser() for path in X]
        size = (shape[-1], shape[-2]) if shape else image_folders.usual_size(paths)
        x = image_folders.pixels(paths, size, skip)
        if shape and shape[:-2] != (3,):
            x = x.mean(1, keepdims=True, dtype=np.float32)
        return np.moveaxis(x, 1, 3) if layout == "channels-last" else x

    def before_the_module(self, X: Any, layout: str | None) -> torch.Tensor:
        """The images as the backbone takes them."""
        transform = self.network(torch.device("cpu")).transform
        return torch.stack([transform(_picture(item)).float() for item in _pictures(X, layout)])
