"""What a source of data chooses where the user does not. Each benchmark has its own."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ebmlib._lda.features import FEATURES, is_image
from ebmlib._util.parts import Part
from ebmlib._util.tensors import Shape
from ebmlib.models._networks import DENSE

Settings = dict[str, Any]  # a run's or an estimator's, by name


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """The defaults that depend on the data. `resolve` ranks them against all others.

    Attributes:
        iters: Optimiser steps per task.
        width: Units per hidden layer.
        networks: The built-in networks that suit the data.
        ebm_network: The one for the EBM's family of methods.
        one_negative: The negatives of the EBM's objective.
        gradient: Any other defaults for the methods that take gradients, such as `lr`.
        features: The fixed features that `gaussian` may use.
        gaussian: That method's defaults, or None where it does not apply.
        tuned: Given the choices so far, the values that a validation search found for them.
    """

    iters: int
    width: int
    networks: Mapping[str, Part] = field(default_factory=lambda: DENSE)
    ebm_network: str = "gated"
    one_negative: str = "one-batch"
    gradient: Mapping[str, Any] = field(default_factory=dict)
    features: Mapping[str, Part] = field(default_factory=lambda: FEATURES)
    gaussian: Mapping[str, Any] | None = None
    tuned: Callable[[Settings], Settings] | None = None


# Chosen on validation splits of digits, MNIST and blobs.
OWN_DATA = Defaults(
    iters=200,
    width=400,
    gradient={"lr": 3e-3, "fallback": "fake"},
    gaussian={"network": "random-relu"},
)
OWN_DATA_ON_BACKBONE = replace(OWN_DATA, gaussian={"network": "raw", "shrinkage": "auto"})


def own_data_defaults(shape: Shape, has_backbone: bool) -> Defaults:
    """For a user's samples of this shape. Only images have patches."""
    if has_backbone:
        return OWN_DATA_ON_BACKBONE
    return replace(OWN_DATA, gaussian={"network": "patches"}) if is_image(shape) else OWN_DATA


def own_data_iters(samples: int, batch_size: int, uses_gradients: bool) -> int:
    """Steps for a user's task: three passes, and enough for a small one. LDA makes one pass."""
    if uses_gradients:
        return max(OWN_DATA.iters, math.ceil(3 * samples / batch_size))
    return math.ceil(samples / batch_size)
