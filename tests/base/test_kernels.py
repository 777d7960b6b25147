import torch
from torch.nn import functional as F

from ebmlib._base import kernels


def test_onednn_linear_equals_the_default_up_to_second_derivatives():
    generator = torch.Generator().manual_seed(0)
    layer = kernels.Linear(200, 150, generator)
    x = torch.randn(128, 200, generator=generator, requires_grad=True)
    inputs = [x, layer.weight, layer.bias]

    def derivatives(output):
        first = torch.autograd.grad(output.sin().sum(), inputs, retain_graph=True)
        tracked = torch.autograd.grad(output.sin().sum(), inputs, create_graph=True)
        return output, first, torch.autograd.grad(tracked[0].square().sum(), inputs)

    expected = derivatives(F.linear(x, layer.weight, layer.bias))
    torch.testing.assert_close(derivatives(layer(x)), expected, rtol=1e-3, atol=1e-3)
