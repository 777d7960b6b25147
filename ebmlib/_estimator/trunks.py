"""A user's own network in place of ours."""

import copy

import torch
from torch import nn

from ebmlib._config.defaults import Settings
from ebmlib._util.errors import InputError
from ebmlib._util.randomness import PrivateGenerator, derived_seed
from ebmlib._util.tensors import Shape, evaluating
from ebmlib.methods import METHODS
from ebmlib.models import Classifier, EnergyModel, LateGate


def needs_channel_axis(trunk: object, shape: Shape) -> bool:
    """Whether these are grey images with no channel axis, for a trunk with convolutions."""
    layers = trunk.modules() if isinstance(trunk, nn.Module) else ()
    return len(shape) == 2 and any(isinstance(layer, nn.Conv2d) for layer in layers)


def _freeze_statistics(trunk: nn.Module) -> None:
    """A BatchNorm whose weights are frozen, or whose whole trunk is, keeps its statistics too."""
    for layer in trunk.modules():
        weights = list(layer.parameters()) or list(trunk.parameters())
        is_frozen = weights and not any(weight.requires_grad for weight in weights)
        if getattr(layer, "track_running_stats", False) and is_frozen:
            layer.eval()


def model_around(own: object, shape: Shape, settings: Settings) -> EnergyModel:
    """A copy of the user's trunk, under the head that the method's family has."""
    method, seed = METHODS[settings["method"]], settings["seed"]
    if not method.uses_gradients:
        raise InputError(
            f"{method.name} trains no trunk. Pass your network's outputs as X, with features='raw'."
        )
    if not isinstance(own, nn.Module):
        raise InputError(f"trunk must be a torch.nn.Module, not {type(own).__name__}.")
    try:
        trunk = nn.Sequential(copy.deepcopy(own), nn.Flatten()).to("cpu", torch.float32)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"trunk cannot be copied: {error}") from error
    try:
        with generator_for(seed, 0), evaluating(trunk), torch.no_grad():
            outputs = trunk(torch.zeros(2, *shape, dtype=torch.float32))
    except Exception as error:  # a user's code may raise anything
        raise InputError(f"trunk cannot take samples of shape {shape}: {error}") from error
    if len(outputs) != 2:
        raise InputError(f"trunk turns 2 samples into {len(outputs)} rows. Keep samples on axis 0.")
    _freeze_statistics(trunk)
    head = LateGate if method.family == "ebm" else Classifier
    return head(trunk, outputs.shape[1], seed)


def generator_for(seed: int, task: int) -> PrivateGenerator:
    """Where the trunk's dropout draws from, during one call."""
    return PrivateGenerator(derived_seed(seed, "own trunk", task))
