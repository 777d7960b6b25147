"""What a method is made of."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor

from .._core import Batch, InputError
from .._state import Parameters, Stateful

if TYPE_CHECKING:
    from .._learner import Learner


class Regulariser(Stateful):
    """Holds on to earlier tasks. This base class does nothing; override what you need.

    Keep tensors in `state`, directly or through `slots`, and runs resume exactly.
    """

    def loss_weight(self, learner: Learner) -> float:
        """The factor on the batch's own loss."""
        return 1.0

    def penalty(self, learner: Learner, x: Tensor, features: Tensor) -> Tensor | None:
        """A term to add to this batch's loss. `features` is the trunk's output for `x`."""
        return None

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        """The gradients to apply: the place for a penalty whose gradient has a closed form."""
        return gradients

    def after_step(self, parameters: Parameters, gradients: list[Tensor]) -> None:
        """Called after each update, with the gradients as they were before `pull`."""

    def consolidate(self, learner: Learner, batches: Iterable[Batch]) -> None:
        """Called when a task ends, with its batches; on an agnostic stream, before each update."""


class Quadratic(Regulariser):
    """The penalty `strength * sum(importance * (parameter - anchor) ** 2)`."""

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def importances(self, parameters: Parameters) -> list[Tensor]:
        return self.slots("importance", parameters)

    def anchors(self, parameters: Parameters) -> list[Tensor]:
        return self.slots("anchor", parameters, fill=None)

    def anchor_here(self, parameters: Parameters) -> None:
        for anchor, parameter in zip(self.anchors(parameters), parameters.values(), strict=True):
            anchor.copy_(parameter)

    def pull(self, parameters: Parameters, gradients: list[Tensor]) -> list[Tensor]:
        pulled = []
        for parameter, gradient, importance, anchor in zip(
            parameters.values(),
            gradients,
            self.importances(parameters),
            self.anchors(parameters),
            strict=True,
        ):
            drift = parameter - anchor
            torch.addcmul(gradient, importance, drift, value=2 * self.strength, out=drift)
            pulled.append(drift)
        return pulled


@dataclass(frozen=True)
class Method:
    """A named choice on each axis.

    Args:
        name: What `--method` and `RunSpec.method` call it.
        regulariser: Called with `settings` as keywords.
        settings: The `RunSpec` fields that the regulariser takes, with their defaults.
        family: Whether the default network and objective are the classifier's or the EBM's.
        needs_boundaries: Refuse the boundary-agnostic stream.
        revision: Raise it when the method's results change; its stored runs then count as stale.
    """

    name: str
    regulariser: Callable[..., Regulariser] = Regulariser
    settings: Mapping[str, Any] = field(default_factory=dict)
    family: Literal["classifier", "ebm"] = "classifier"
    needs_boundaries: bool = False
    revision: int = 1


METHODS: dict[str, Method] = {}
RESERVED: set[str] = set()


def register_method(method: Method) -> Method:
    """Make a method available by name, in this process."""
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", method.name):
        raise InputError(f"method name {method.name!r} may hold only letters, digits, - and _.")
    if method.name in RESERVED:
        raise InputError(f"{method.name!r} is a built-in method. Choose another name.")
    METHODS[method.name] = method
    return method
