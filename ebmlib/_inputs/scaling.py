"""Bring features of any unit and offset to the range that the networks expect."""

import math
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ebmlib._inputs.arrays import chunks

_LEVELS = 4096  # rounding to these makes bytes and bytes / 255 the same input to the last bit
_VALUES_AT_ONCE = 2**16  # so that the float64 copies stay in the processor's cache


def _range(x: NDArray, axes: int | tuple[int, ...] | None) -> tuple[Tensor, Tensor]:
    low, high = x.min(axes, keepdims=True), x.max(axes, keepdims=True)
    return _as_double(low), _as_double(high)


def _as_double(x: NDArray) -> Tensor:
    return torch.from_numpy(x.astype(np.float64, order="C"))


class Scaler(nn.Module):
    """Centres each feature on the first task, and scales it by the first range that it shows.

    Neither changes after that: rescaling old classes would be a way of forgetting them. It is a
    module, so that training and an exported model run the same code.
    """

    low: Tensor  # each is float64, and broadcasts against [samples, *shape]
    span: Tensor
    centre: Tensor
    is_per_feature = True

    def __init__(self, low: Tensor, span: Tensor, centre: Tensor) -> None:
        super().__init__()
        self.register_buffer("low", low)
        self.register_buffer("span", span)
        self.register_buffer("centre", centre)

    @classmethod
    def fit(cls, x: NDArray, per_channel: bool = False) -> Self:
        """On the first task. `per_channel` treats a channel's pixels alike, for convolutions."""
        axes = (0, *range(2, x.ndim)) if per_channel else (0,)
        low, high = _range(x, axes)
        scaler = cls(low, high - low, torch.zeros_like(low))
        for rows in chunks(x, values=_VALUES_AT_ONCE):
            scaler.centre += scaler._shares(_as_double(x[rows])).sum(axes, keepdim=True)
        scaler.centre /= x.size // low.numel()
        return scaler

    def updated(self, x: NDArray) -> Self:
        """For a later task, which gives a range to the features that have been constant so far."""
        axes = tuple(axis for axis in range(x.ndim) if self.low.shape[axis] == 1)
        low, high = _range(x, axes)
        reach = high.maximum(self.low) - low.minimum(self.low)
        return type(self)(self.low, torch.where(self.span > 0, self.span, reach), self.centre)

    def forward(self, x: Tensor) -> Tensor:
        # The arcsinh tames later tasks that lie far outside the range, and keeps their order.
        return self._shares(x.double()).sub_(self.centre).mul_(2).asinh().float()

    def _shares(self, x: Tensor) -> Tensor:
        """Where each value lies in its range, from 0 to 1."""
        shares = (x - self.low).div_(torch.where(self.span > 0, self.span, math.inf))
        return shares.mul_(_LEVELS).round_().div_(_LEVELS)

    def transform(self, x: NDArray) -> NDArray[np.float32]:
        """`forward` for an array, a piece at a time."""
        scaled = np.empty(x.shape, dtype=np.float32)
        for rows in chunks(x, values=_VALUES_AT_ONCE):
            scaled[rows] = self.forward(_as_double(x[rows])).numpy()
        return scaled


class _FrozenScaler(Scaler):
    """Fixed by the first task alone, so that the order of the later ones cannot matter."""

    @classmethod
    def fit(cls, x: NDArray, per_channel: bool = False) -> Self:
        return super().fit(x)

    def updated(self, x: NDArray) -> Self:
        return self

    def _shares(self, x: Tensor) -> Tensor:
        # A feature that never varied has no unit. Only the side that it moves to needs none.
        return torch.where(self.span > 0, super()._shares(x), (x - self.low).sign_().div_(2))


class _LinearScaler(_FrozenScaler):
    """One unit for all features, and no arcsinh: only so that float32 can hold them."""

    is_per_feature = False
    _offset_axes: int | None = 0

    @classmethod
    def fit(cls, x: NDArray, per_channel: bool = False) -> Self:
        low, high = _range(x, cls._offset_axes)
        span = float((high - low).max()) or 1
        return cls(low, torch.full_like(low, span), torch.zeros_like(low))

    def forward(self, x: Tensor) -> Tensor:
        return (x.double() - self.low).div_(self.span).float()


class _PixelScaler(_LinearScaler):
    """One offset for all pixels too."""

    _offset_axes = None


def scaler_for(network: str) -> type[Scaler]:
    """The kind that a network needs. The exceptions are the fixed features of `gaussian`."""
    special = {"random-relu": _FrozenScaler, "raw": _LinearScaler, "patches": _PixelScaler}
    return special.get(network, Scaler)
