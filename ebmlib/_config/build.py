"""Resolved settings to a model and its learner."""

from collections.abc import Mapping
from typing import Any

import torch

from ebmlib._config.defaults import Defaults
from ebmlib._config.resolve import chosen_parts
from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib._training.guards import checked_network
from ebmlib._util.tensors import Shape
from ebmlib.methods import METHODS
from ebmlib.models import EnergyModel
from ebmlib.trainer import Trainer

# The two have the same methods to train, to give energies, and to save and restore their state.
Learner = Trainer | StreamingLDA


def dtype_of(precision: str | None) -> torch.dtype:
    """That of the weights and inputs. With bfloat16 they stay in float32."""
    return torch.float64 if precision == "float64" else torch.float32


def build_model(settings: Mapping[str, Any], defaults: Defaults, shape: Shape) -> EnergyModel:
    """The network for samples of this shape."""
    network = chosen_parts(settings, defaults)["network"].with_settings(settings)
    arguments = (shape, settings["width"], settings["seed"])
    if network.is_built_in:
        return network.bind()(*arguments)
    return checked_network(network.name, network.bind(), *arguments)


def build_learner(
    settings: Mapping[str, Any],
    defaults: Defaults,
    shape: Shape,
    device: torch.device,
    model: EnergyModel | None = None,
) -> Learner:
    """The learner for samples of this shape. A `model` takes the place of the settings' network."""
    chosen = chosen_parts(settings, defaults)
    parts = {kind: part.with_settings(settings) for kind, part in chosen.items()}
    dtype = dtype_of(settings.get("precision"))
    if not METHODS[settings["method"]].uses_gradients:
        features = parts["network"].bind()(shape, settings["seed"])
        return parts["method"].bind()(features, device=device, dtype=dtype)
    if model is None:
        model = build_model(settings, defaults, shape)
    return Trainer(
        model.to(dtype),
        loss=parts["loss"],
        negatives=parts["negatives"],
        regulariser=parts["method"].bind()(),
        seed=settings["seed"],
        device=device,
        batch_size=settings["batch_size"],
        optimiser=parts["optimiser"].bind()(),
        memory=settings["memory"],
        fallback=settings.get("fallback") or "recent",
        loss_schedule=parts["wake"].bind()() if "wake" in parts else None,
        task_boundaries=settings.get("stream") != "agnostic",
        bfloat16=settings.get("precision") == "bfloat16",
        seed_layers=not all(part.is_built_in for part in parts.values()),
    )
