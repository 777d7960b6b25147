import pytest
import torch
from torch.nn import functional as F

from ebmlib._util import kernels
from ebmlib.models._layers import Linear


@pytest.mark.parametrize(
    ("name", "vectors", "chosen"),
    [
        ("AMD EPYC", "AVX512", True),
        ("AMD EPYC", "AVX2", False),
        ("Intel(R) Xeon(R)", "AVX512", False),
    ],
)
def test_the_processor_decides_the_kernel(name, vectors, chosen, monkeypatch):
    monkeypatch.setattr(kernels, "processor", lambda: name)
    monkeypatch.setattr(kernels, "instructions", lambda: vectors)
    assert kernels._onednn_is_faster.__wrapped__() == (
        chosen and torch.backends.mkldnn.is_available()
    )


def test_without_the_private_operator_the_public_one_serves(monkeypatch):
    monkeypatch.setattr(kernels, "processor", lambda: "AMD EPYC")
    monkeypatch.setattr(kernels, "instructions", lambda: "AVX512")
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    monkeypatch.setattr(kernels, "_onednn_is_faster", kernels._onednn_is_faster.__wrapped__)
    assert kernels.product(torch.ones(128, 200), torch.ones(150, 200)).unique().tolist() == [200]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
def test_onednn_linear_equals_the_default_up_to_second_derivatives(monkeypatch):
    monkeypatch.setattr(kernels, "_onednn_is_faster", lambda: True)
    generator = torch.Generator().manual_seed(0)
    layer = Linear(200, 150, generator)
    x = torch.randn(128, 200, generator=generator, requires_grad=True)
    inputs = [x, layer.weight, layer.bias]

    def derivatives(output):
        first = torch.autograd.grad(output.sin().sum(), inputs, retain_graph=True)
        tracked = torch.autograd.grad(output.sin().sum(), inputs, create_graph=True)
        return output, first, torch.autograd.grad(tracked[0].square().sum(), inputs)

    expected = derivatives(F.linear(x, layer.weight, layer.bias))
    torch.testing.assert_close(derivatives(layer(x)), expected, rtol=1e-3, atol=1e-3)


def test_gradients_equal_those_of_the_public_call():
    used, unused = torch.arange(3.0, requires_grad=True), torch.ones(2, requires_grad=True)
    expected = torch.autograd.grad(used.sin().sum(), [used, unused], materialize_grads=True)
    torch.testing.assert_close(kernels.gradients_of(used.sin().sum(), [used, unused]), expected)
    assert used.grad is None
