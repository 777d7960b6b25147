"""Small pieces that the derivations experiment with."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .. import losses
from .._base.host import isolated
from .._base.kernels import Linear
from .._base.randomness import torch_stream
from .._base.tensors import Labels, resolve_device
from .._data.datasets import mnist
from .._learning.learner import GradientLearner
from .._learning.schedules import wake_on_square
from .._runs.approaches import build_model
from .._runs.runner import Training
from .._runs.spec import RunSpec, make_spec
from ..models import EnergyModel, LateGate


def digits(wanted: Sequence[int], count: int, device: str) -> tuple[Tensor, Labels]:
    """The first MNIST test images of these digits, in float64."""
    rows = np.flatnonzero(np.isin(mnist().y_test, wanted))[:count]
    images = torch.tensor(mnist().x_test[rows] / 255, device=resolve_device(device))
    return images, mnist().y_test[rows]


def ebm_before_the_last_task(iters: int, width: int, seed: int, device: str) -> EnergyModel:
    """A float64 EBM that has learned digits 0 to 7, and has room for 8 and 9."""
    spec = make_spec(iters=iters, width=width, seed=seed, precision="float64", lr=1e-3)
    with isolated(resolve_device(device), threads=1):
        training = Training(spec, mnist(), resolve_device(device))
        for _ in range(4 * iters):
            training.step()
    assert isinstance(training.learner, GradientLearner)
    training.learner.model.grow(10)
    return training.learner.model


def gradient(value: Tensor, model: EnergyModel) -> Tensor:
    """By autograd, as one vector."""
    parts = torch.autograd.grad(value, list(model.parameters()), retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


@torch.no_grad()
def finite_differences(value: Callable[[], Tensor], model: EnergyModel, step: float) -> Tensor:
    """Central differences, one weight at a time."""
    slopes = []
    for parameter in model.parameters():
        for weight in parameter.data.view(-1):  # `data`: graphs built earlier stay valid
            original = weight.item()
            weight.fill_(original + step)
            above = value()
            weight.fill_(original - step)
            slopes.append((above - value()) / (2 * step))
            weight.fill_(original)
    return torch.stack(slopes)


def parameter_count(spec: RunSpec, inputs: int, classes: int) -> int:
    model = build_model(spec, (inputs,))
    model.grow(classes)
    return sum(parameter.numel() for parameter in model.parameters())


def wake_and_sleep(
    activation: nn.Module, seed: int, device: str
) -> tuple[Tensor, Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
    """A small float64 EBM as one vector, and both losses on one batch as functions of it."""
    x, y = digits([0, 1], 64, device)
    trunk = nn.Sequential(nn.Flatten(), Linear(784, 16, torch_stream(seed, "trunk")), activation)
    model = LateGate(trunk, 16, seed).to(x)
    model.grow(2)
    start = {name: tensor.detach() for name, tensor in model.named_parameters()}

    def energies(vector: Tensor) -> Tensor:
        parts = vector.split([tensor.numel() for tensor in start.values()])
        weights = {name: part.view_as(start[name]) for name, part in zip(start, parts, strict=True)}
        return torch.func.functional_call(model, weights, (x, np.column_stack([y, 1 - y])))

    return (
        torch.cat([tensor.flatten() for tensor in start.values()]),
        lambda vector: wake_on_square(energies(vector)).mean(),
        lambda vector: losses.likelihood(energies(vector)).mean(),
    )
