"""From a user's photos, table or array to a learner's input: decode, arrange, then scale."""

import copy
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from ebmlib._inputs import backbones, image_folders, photos, table_files
from ebmlib._inputs.arrays import as_features
from ebmlib._inputs.image_folders import Skip
from ebmlib._inputs.layout import (
    channels_first,
    column_names,
    has_channels_last,
    in_training_order,
    in_training_shape,
)
from ebmlib._inputs.scale_checks import check_scale
from ebmlib._inputs.scaling import Scaler, scaler_for
from ebmlib._inputs.table_encoder import TableEncoder
from ebmlib._util.errors import InputError
from ebmlib._util.tensors import CPU, Shape


class BackboneFeatures(np.ndarray):
    """A backbone's outputs that were computed earlier."""


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """All that the first task fixes about the inputs. Updating one returns another.

    Attributes:
        layout: What the user said that the axes of a sample are.
        backbone: The name of a pretrained network that reads the images.
        backbone_digest: Of its weights and its preprocessing.
        table_encoder: Turns a table's text and missing values into numbers.
        columns: The names of a plain data frame's columns.
        shape: Of one sample as the learner takes it, with any channels first.
        channels_last: Whether the first task had them last. None if that is not known.
        scaler: None until `with_scale_of` has seen the first task.
    """

    layout: str | None = None
    backbone: str | None = None
    backbone_digest: str | None = None
    table_encoder: TableEncoder | None = None
    columns: list[Any] | None = None
    shape: Shape = ()
    channels_last: bool | None = None
    scaler: Scaler | None = None

    @classmethod
    def start(
        cls, X: Any, device: torch.device, layout: str | None, backbone: str | None, encode: bool
    ) -> tuple[Self, NDArray]:
        """One for samples like these, and the samples as `read` would give them."""
        if backbone and encode:
            raise InputError(
                "a backbone reads images, and this is a table. Leave the backbone out."
            )
        started = cls(
            layout=layout,
            backbone=backbone,
            backbone_digest=backbones.load(backbone, device).digest if backbone else None,
            table_encoder=TableEncoder.fit(X).updated(X) if encode else None,
        )
        decoded = started.decode(X, device)
        x = as_features(decoded)
        if backbone:
            layout = None  # it described the images, and these are their features
        elif photos.are_paths(X):
            layout = layout or "channels-first"
        channels_last = has_channels_last(x.shape[1:], layout)
        x = channels_first(x, layout)
        fixed = {"columns": column_names(decoded), "channels_last": channels_last}
        return replace(started, shape=x.shape[1:], **fixed), x  # type: ignore[arg-type]

    def with_values_of(self, X: Any) -> Self:
        """For a later task, whose table may bring new categories and missing values."""
        if self.table_encoder is None:
            return self
        return replace(self, table_encoder=self.table_encoder.updated(X))

    def with_scale_of(self, x: NDArray, network: str, per_channel: bool, name: str = "X") -> Self:
        """With the scaler fitted to a first task's samples, or updated with a later one's."""
        scaler = self.scaler.updated(x) if self.scaler else scaler_for(network).fit(x, per_channel)
        if not self.backbone:
            numeric = list(self.table_encoder.medians) if self.table_encoder else None
            check_scale(x, scaler, self.scaler is None, name, numeric)
        return replace(self, scaler=scaler)

    @property
    def given_shape(self) -> Shape:
        """Of one sample as the first task gave it."""
        return (*self.shape[1:], self.shape[0]) if self.channels_last else self.shape

    def read(self, X: Any, device: torch.device) -> NDArray:
        """`[samples, *shape]` numbers, not yet scaled."""
        return self.arrange(self.decode(X, device))

    def decode(self, X: Any, device: torch.device, skip: Skip | None = None) -> Any:
        """Numbers from a table or from images. Anything else comes back as it is.

        `skip` is told of each file that cannot be read, which is then left out.
        """
        if self.table_encoder:
            is_file = isinstance(X, str | PathLike)
            frame = table_files.read(Path(X).expanduser()) if is_file else X
            return self.table_encoder.transform(frame)
        if isinstance(X, BackboneFeatures):
            return np.asarray(X)
        if self.backbone:
            return self._backbone_features(X, device, skip)
        return self._pixels(X, skip) if photos.are_paths(X) else X

    def arrange(self, decoded: Any) -> NDArray:
        """With the columns and axes of the first task."""
        x = in_training_order(as_features(decoded), column_names(decoded), self.columns)
        return in_training_shape(x, self.shape, self.channels_last, self.layout)

    def scale(self, x: NDArray) -> NDArray[np.float32]:
        assert self.scaler
        return self.scaler.transform(x)

    def load_backbone(self, device: torch.device) -> backbones.Backbone:
        """The network, unless its weights differ from those of the first task."""
        found = backbones.load(str(self.backbone), device)
        if found.digest != self.backbone_digest:
            raise InputError(
                f"the backbone {self.backbone} has digest {found.digest}, but the model was "
                f"trained on {self.backbone_digest}. Name one with those weights and that size."
            )
        return found

    def _backbone_features(self, X: Any, device: torch.device, skip: Skip | None) -> NDArray:
        def read(item: Any) -> Image.Image | None:
            try:
                return photos.as_picture(item)
            except InputError as error:
                if not skip:
                    raise
                return skip(item, error)

        return self.load_backbone(device).features(photos.as_items(X, self.layout), read)

    def _pixels(self, X: Any, skip: Skip | None) -> NDArray:
        """Image files at the size of the first task's, or else at their own usual size."""
        shape, paths = self.shape, [Path(path).expanduser() for path in X]
        if shape and not (len(shape) == 2 or (len(shape) == 3 and shape[0] in (1, 3))):
            raise InputError(f"the model takes samples of shape {shape}, not image files.")
        size = (shape[-1], shape[-2]) if shape else image_folders.usual_size(paths)
        x = image_folders.pixels(paths, size, skip)  # [image, 3, height, width]
        if shape and shape[:-2] != (3,):
            x = x.mean(1, keepdims=True, dtype=np.float32)
        return np.moveaxis(x, 1, 3) if self.layout == "channels-last" else x

    def to_module(self) -> nn.Module:
        """The steps that PyTorch can export: the backbone, the order of axes, and the scaler."""
        assert self.scaler
        first = [self.load_backbone(CPU).network] if self.backbone else []
        return copy.deepcopy(nn.Sequential(*first, _Arrange(self), self.scaler))

    def module_input(self, X: Any) -> Tensor:
        """The steps before those: a batch for `to_module`, as the first task gave its samples."""
        if self.backbone:
            transform = self.load_backbone(CPU).transform
            pictures = map(photos.as_picture, photos.as_items(X, self.layout))
            return torch.stack([transform(picture).float() for picture in pictures])
        x = self.read(X, CPU)
        return torch.tensor(np.ascontiguousarray(np.moveaxis(x, 1, 3) if self.channels_last else x))


class _Arrange(nn.Module):
    """From the first task's axes to the learner's."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.given_shape, self.channels_last = preprocessor.given_shape, preprocessor.channels_last

    def forward(self, x: Tensor) -> Tensor:
        x = x.reshape(x.shape[0], *self.given_shape)
        return x.permute(0, 3, 1, 2) if self.channels_last else x
