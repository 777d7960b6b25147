"""Batches of stored bytes to network inputs."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ebmlib._util.tensors import to_device

_STATISTICS = {
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2761)),
}
_PAD = 4


def crop_and_flip(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Shift each `[height, width, channel]` image by up to 4 pixels, and mirror half of them."""
    count, side = images.shape[:2]
    padded = functional.pad(images, (0, 0, *[_PAD] * 4))
    top, left = rng.integers(2 * _PAD + 1, size=(2, count, 1))
    along = np.arange(side)
    rows = (np.arange(count)[:, None] * padded.shape[1] + top + along).ravel()
    columns = left + np.where(rng.random((count, 1)) < 0.5, along[::-1], along)
    channels = images.shape[3]
    places = (columns[:, :, None] * channels + np.arange(channels)).reshape(count, 1, -1)
    strips = padded.view(-1, padded.shape[2] * channels)
    strips = strips.index_select(0, to_device(rows, images.device)).view(count, side, -1)
    return strips.gather(2, to_device(places, images.device).expand(-1, side, -1)).view_as(images)


def normalise(images: Tensor, name: str, dtype: torch.dtype) -> Tensor:
    """Standardise CIFAR bytes. The result is `[batch, channel, ...]`, channels last on a CPU."""
    # Repeated along a row, so that the arithmetic runs over more than three values at a time.
    statistics = np.tile(255 * np.array(_STATISTICS[name]), images.shape[2])
    mean, std = to_device(statistics, images.device).to(dtype)
    x = images.flatten(2).to(dtype).sub_(mean).div_(std).view(images.shape).permute(0, 3, 1, 2)
    return x.contiguous() if x.is_cuda else x  # cuDNN's float32 kernels are faster so
