"""Fixed features for `gaussian`. Each kind is fitted to the stream's first batch, then frozen."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ebmlib._util.errors import InputError
from ebmlib._util.kernels import product
from ebmlib._util.machine import check_memory
from ebmlib._util.parts import Part, by_name, keyword_defaults
from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Shape
from ebmlib._util.validation import PositiveInt

_PATCH, _REGIONS = 6, 3  # pixels along a patch; pooling regions along an image
_SIDES = (12, 32)  # smaller images have too few patches to pool; larger ones are shrunk
# These three were compared on CIFAR-10's validation split, where none mattered by over a point.
_CONTRAST_FLOOR, _WHITENING_FLOOR, _THRESHOLD = 0.1, 0.1, 0.5
_MOST_FEATURES = 2**15
_FITTING_PATCHES = 100_000
_VALUES_AT_ONCE = 2**19  # filter responses; more fall out of the processor's cache


def is_image(shape: Shape) -> bool:
    """Height by width, after up to four channels."""
    has_layout = len(shape) == 2 or (len(shape) == 3 and shape[0] <= 4)
    return has_layout and min(shape[-2:]) >= _SIDES[0]


class Raw(nn.Module):
    """The inputs as they are. `size` is the number of features."""

    def __init__(self, shape: Shape, seed: int = 0) -> None:
        super().__init__()
        self.size = math.prod(shape)
        if self.size > _MOST_FEATURES:
            raise InputError(
                f"a covariance of {self.size:,} features needs {20e-9 * self.size**2:,.0f} GB; "
                f"the limit is {_MOST_FEATURES:,} features. Use a smaller width, or other features."
            )

    def fit(self, x: Tensor) -> None:
        """Adapt to the stream's first batch."""

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1)


class RandomReLU(Raw):
    """One layer of Gaussian weights, scaled so that the first batch gives responses of size 1."""

    weight: Tensor
    bias: Tensor
    centre: Tensor

    def __init__(self, shape: Shape, seed: int, width: PositiveInt = 2048) -> None:
        super().__init__((width,))
        check_memory(
            8 * width * math.prod(shape), f"{width:,} random features", "Use a smaller width."
        )
        generator = torch_stream(seed, "random features")
        self.register_buffer(
            "weight", torch.randn(width, math.prod(shape), generator=generator, dtype=torch.float32)
        )
        self.register_buffer("bias", -torch.rand(width, generator=generator, dtype=torch.float32))
        self.register_buffer("centre", torch.zeros(()))

    def fit(self, x: Tensor) -> None:
        # One centre for all inputs: a centre each would fit the first permutation of pixels only.
        self.centre = x.mean()
        length = (x.var(correction=0) * x[0].numel()).sqrt()
        self.weight /= torch.where(length > 0, length, math.sqrt(x[0].numel()))

    def forward(self, x: Tensor) -> Tensor:
        return product(x.flatten(1) - self.centre, self.weight, self.bias).relu_()


def _pooling(length: int) -> Tensor:
    """`[region, position]`: each position is shared between the two nearest regions' centres."""
    centres = torch.arange(length, dtype=torch.float32) + 0.5
    places = (centres * _REGIONS / length - 0.5).clamp(0, _REGIONS - 1)
    weights = (1 - (places - torch.arange(_REGIONS)[:, None]).abs()).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)


class Patches(Raw):
    """After Coates and Ng: whitened patches as filters, thresholded on both sides, and pooled."""

    weight: Tensor
    bias: Tensor
    floor: Tensor
    pooling: Tensor

    def __init__(
        self, shape: Shape, seed: int, width: PositiveInt = 256, mirror: bool = False
    ) -> None:
        if not is_image(shape):
            raise InputError(
                f"patches need images of at least {_SIDES[0]} pixels a side, not samples of "
                f"shape {shape}. Use random-relu."
            )
        super().__init__((width, 2, _REGIONS, _REGIONS))
        self.seed, self.mirror = seed, mirror
        self.channels = shape[0] if len(shape) == 3 else 1
        self.sides = tuple(min(side, _SIDES[1]) for side in shape[-2:])
        self.register_buffer("weight", torch.zeros(width, self.channels * _PATCH**2))
        self.register_buffer("bias", torch.zeros(width))
        self.register_buffer("floor", torch.ones(()))
        pooling = torch.kron(*(_pooling(side - _PATCH + 1) for side in self.sides))
        self.register_buffer("pooling", pooling, persistent=False)

    def fit(self, x: Tensor) -> None:
        """Draw the filters from the batch's patches, and fold their whitening into them."""
        variance = x.var(correction=0)
        self.floor = _CONTRAST_FLOOR * torch.where(variance > 0, variance, 1)
        images = max(_FITTING_PATCHES // self.pooling.shape[1], 1)
        patches = self._patches(self._images(x[:images])).cpu().double()
        generator = torch_stream(self.seed, "filters")
        if not patches.any():  # blank images: any filters will do better than none
            patches = torch.randn(patches.shape, generator=generator, dtype=torch.float64)
        # Drawn by contrast, so that no filter is a piece of empty background.
        chosen = torch.multinomial(patches.norm(dim=1), len(self.weight), True, generator=generator)
        mean = patches.mean(0)
        patches -= mean
        values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
        values = values + _WHITENING_FLOOR * values.mean() + np.finfo(np.float32).eps
        whiten = vectors * values.rsqrt() @ vectors.T
        weight = functional.normalize(patches[chosen] @ whiten, dim=1) @ whiten
        weight /= (patches[:: len(weight) // 32 + 1] @ weight.T).std().nan_to_num().clamp(min=1e-3)
        self.weight, self.bias = weight.to(x), (-weight @ mean).to(x)

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # pieces would fix the size of the batch
            return self._features(x)
        at_once = max(_VALUES_AT_ONCE // (self.pooling.shape[1] * len(self.weight)), 1)
        features = x.new_empty(len(x), self.size)
        for images, out in zip(x.split(at_once), features.split(at_once), strict=True):
            out.copy_(self._features(images))
        return features

    def _features(self, x: Tensor) -> Tensor:
        pooled = self._pooled(images := self._images(x))
        # The mean does the work of training on mirrored copies, at half the covariance's cost.
        return (pooled + self._pooled(images.flip(2))) / 2 if self.mirror else pooled

    def _images(self, x: Tensor) -> Tensor:
        """`[image, row, column, channel]`"""
        x = x.reshape(-1, self.channels, *x.shape[-2:])
        if x.shape[-2:] != self.sides:
            x = functional.adaptive_avg_pool2d(x, (self.sides[0], self.sides[1]))
        return x.permute(0, 2, 3, 1).contiguous()

    def _patches(self, images: Tensor) -> Tensor:
        """Every patch as a row, without its brightness and contrast."""
        rows = images.flatten(2).unfold(2, _PATCH * self.channels, self.channels)
        patches = rows.unfold(1, _PATCH, 1).mT.reshape(-1, self.weight.shape[1])
        patches = patches - patches.mean(1, keepdim=True)
        variances = patches.norm(dim=1, keepdim=True).square_() / patches.shape[1]
        return patches.mul_((variances + self.floor).rsqrt_())

    def _pooled(self, images: Tensor) -> Tensor:
        """`[image, features]`: each filter's positive and negative response in each region."""
        responses = product(self._patches(images), self.weight, self.bias)  # [patch, filter]
        responses = functional.softshrink(responses, _THRESHOLD).unflatten(
            0, (-1, self.pooling.shape[1])
        )
        signed = self.pooling @ responses
        above = self.pooling @ responses.relu_()
        below = (above - signed).relu_()
        return torch.cat([above, below], dim=1).flatten(1).sqrt_()


FEATURES = by_name(
    Part("patches", Patches, keyword_defaults(Patches)),
    Part("random-relu", RandomReLU, keyword_defaults(RandomReLU)),
    Part("raw", Raw),
)
PRETRAINED = Part("pretrained", Raw)  # a benchmark's frozen features, as they are
