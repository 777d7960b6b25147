"""The papers' trunks: the layers that read the input, before any label comes in."""

import math

import torch
from torch import nn

from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Shape
from ebmlib.models._layers import Conv, Linear


def dense_trunk(shape: Shape, width: int, seed: int, depth: int = 1) -> nn.Sequential:
    """Flattens a sample of this shape, and passes it through `depth` layers of `width` ReLUs."""
    generator = torch_stream(seed, "trunk")
    layers: list[nn.Module] = [nn.Flatten()]
    for layer in range(max(depth, 1)):
        inputs = width if layer else math.prod(shape)
        layers += [Linear(inputs, width, generator), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def convolutional_trunk(width: int, seed: int) -> nn.Sequential:
    """Table 9 up to its first fully connected layer: `[3, 32, 32]` images to `width` features."""
    generator = torch_stream(seed, "trunk")
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64)):
        layers += [Conv(inputs, outputs, generator, padding=1), nn.ReLU(inplace=True)]
        # Pooling commutes with a ReLU, and is cheaper before it.
        layers += [Conv(outputs, outputs, generator, padding=0), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), Linear(2304, width, generator))


def cifar100_convolutions(seed: int = 0) -> nn.Sequential:
    """The five convolutions of Table 10, untrained: `[3, 32, 32]` images to 1,024 features."""
    generator = torch_stream(seed, "convolutions")
    layers: list[nn.Module] = [Conv(3, 16, generator, padding=1)]
    for channels in (16, 32, 64, 128):
        layers += [nn.BatchNorm2d(channels, dtype=torch.float32), nn.ReLU()]
        layers.append(Conv(channels, 2 * channels, generator, padding=1, stride=2))
    return nn.Sequential(*layers, nn.Flatten())
