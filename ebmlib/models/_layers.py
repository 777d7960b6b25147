"""Layers that draw their first weights from a generator of their own."""

import torch
from torch import Tensor, nn

from ebmlib._util.kernels import linear
from ebmlib._util.machine import check_memory


def uniform_by_fan_in(tensor: Tensor, fan_in: int, generator: torch.Generator) -> Tensor:
    """PyTorch's default initialisation, from our generator instead of the global one."""
    return nn.init.uniform_(tensor, -(fan_in**-0.5), fan_in**-0.5, generator=generator)


class Linear(nn.Linear):
    """`nn.Linear`, through the fastest kernel for this processor."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        # Training keeps a gradient and two moments beside each weight.
        check_memory(
            16 * inputs * outputs, f"a layer of {inputs:,} by {outputs:,}", "Use a smaller width."
        )
        super().__init__(inputs, outputs, dtype=torch.float32)
        for tensor in (self.weight, self.bias):
            uniform_by_fan_in(tensor, inputs, generator)

    def reset_parameters(self) -> None:
        """Leave the global random stream alone."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class Conv(nn.Conv2d):
    """A 3 x 3 convolution."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, padding: int, stride: int = 1
    ) -> None:
        super().__init__(inputs, outputs, 3, stride, padding, dtype=torch.float32)
        for tensor in self.parameters():
            uniform_by_fan_in(tensor, 9 * inputs, generator)

    def reset_parameters(self) -> None:
        """Leave the global random stream alone."""
