"""A user's own network in place of ours."""

import copy

import torch
from numpy.typing import NDArray
from torch import nn

from .._base.errors import InputError
from .._base.randomness import OwnRandomness, derived_seed
from .._base.tensors import Shape, evaluating
from .._runs.spec import RunSpec
from ..methods import METHODS
from ..models import Classifier, EnergyModel, LateGate


def with_channel(x: NDArray, trunk: object) -> NDArray:
    layers = trunk.modules() if isinstance(trunk, nn.Module) else ()
    needs_channel = x.ndim == 3 and any(isinstance(layer, nn.Conv2d) for layer in layers)
    return x[:, None] if needs_channel else x


def _freeze_statistics(trunk: nn.Module) -> None:
    """A BatchNorm whose weights are frozen, or whose whole trunk is, keeps its statistics too."""
    for layer in trunk.modules():
        weights = list(layer.parameters()) or list(trunk.parameters())
        is_frozen = weights and not any(weight.requires_grad for weight in weights)
        if getattr(layer, "track_running_stats", False) and is_frozen:
            layer.eval()


def model_around(own: object, shape: Shape, spec: RunSpec) -> EnergyModel:
    if spec.optimiser is None:
        raise InputError(
            f"{spec.method} trains no trunk. Pass your network's outputs as X, with features='raw'."
        )
    if not isinstance(own, nn.Module):
        raise InputError(f"trunk must be a torch.nn.Module, not {type(own).__name__}.")
    try:
        trunk = nn.Sequential(copy.deepcopy(own), nn.Flatten()).to("cpu", torch.float32)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"trunk cannot be copied: {error}") from error
    try:
        with randomness_for(spec.seed, 0), evaluating(trunk), torch.no_grad():
            outputs = trunk(torch.zeros(2, *shape, dtype=torch.float32))
    except (
        RuntimeError,
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        AssertionError,
    ) as error:
        raise InputError(f"trunk cannot take samples of shape {shape}: {error}") from error
    if len(outputs) != 2:
        raise InputError(f"trunk turns 2 samples into {len(outputs)} rows. Keep samples on axis 0.")
    _freeze_statistics(trunk)
    head = LateGate if METHODS[spec.method].family == "ebm" else Classifier
    return head(trunk, outputs.shape[1], spec.seed)


def randomness_for(seed: int, task: int) -> OwnRandomness:
    return OwnRandomness(derived_seed(seed, "own trunk", task))
