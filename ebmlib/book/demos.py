"""Small pieces that the derivations experiment with."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .._assembly import build_model
from .._core import Labels, resolve_device
from .._datasets import mnist
from .._kernels import training_settings
from .._runner import Training
from .._spec import RunSpec
from ..models import EnergyModel


def digits(wanted: Sequence[int], count: int, device: str) -> tuple[Tensor, Labels]:
    """The first MNIST test images of these digits, in float64."""
    rows = np.flatnonzero(np.isin(mnist().y_test, wanted))[:count]
    images = torch.tensor(mnist().x_test[rows] / 255, device=resolve_device(device))
    return images, mnist().y_test[rows]


def ebm_before_the_last_task(iters: int, width: int, seed: int, device: str) -> EnergyModel:
    """A float64 EBM that has learned digits 0 to 7, and has room for 8 and 9."""
    spec = RunSpec(iters=iters, width=width, seed=seed, precision="float64", lr=1e-3)
    with training_settings(threads=1):
        training = Training(spec, mnist(), resolve_device(device))
        for _ in range(4 * iters):
            training.step()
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
        for weight in parameter.view(-1):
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
