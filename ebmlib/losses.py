"""Losses on energies.

Each takes `[batch, candidates]` energies with the true label in column 0, and returns one loss
per sample. The margin losses compare it with one negative, in column 1. Equations are numbered
as in the EBM paper, by Li, Du, van de Ven and Mordatch.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ebmlib._util.parts import Part, Registry, keyword_defaults
from ebmlib._util.validation import Positive

__all__ = ["hinge", "likelihood", "log", "register_loss", "square_exponential", "square_square"]

Loss = Callable[[Tensor], Tensor]


def likelihood(energies: Tensor) -> Tensor:
    """Eq. 4: -log p(true label), with p the Boltzmann distribution over the candidates."""
    return -torch.log_softmax(-energies, dim=1)[:, 0]


def hinge(energies: Tensor, margin: Positive = 1.0) -> Tensor:
    """Zero once the negative lies `margin` above the true label."""
    positive, negative = energies.unbind(1)
    return (margin + positive - negative).relu()


def log(energies: Tensor) -> Tensor:
    """A soft hinge. It equals `likelihood` with one negative."""
    positive, negative = energies.unbind(1)
    return functional.softplus(positive - negative)


def square_square(energies: Tensor, margin: Positive = 1.0) -> Tensor:
    """Pulls the true label's energy to 0 and pushes the negative's above `margin`."""
    positive, negative = energies.unbind(1)
    return positive**2 + (margin - negative).relu() ** 2


def square_exponential(energies: Tensor, gamma: Positive = 2.3) -> Tensor:
    """Pulls the true label's energy to 0 and pushes the negative's up, ever more gently."""
    positive, negative = energies.unbind(1)
    return positive**2 + gamma * torch.exp(-negative)


def _difference(energies: Tensor) -> Tensor:
    """The sleep loss of Singh's 2022 prototype."""
    positive, negative = energies.unbind(1)
    return positive - negative + positive**2 + negative**2


LOSSES = Registry(
    "loss",
    Part("likelihood", likelihood),
    Part("hinge", hinge, keyword_defaults(hinge)),
    Part("log", log),
    Part("square-square", square_square, keyword_defaults(square_square)),
    Part("square-exponential", square_exponential, keyword_defaults(square_exponential)),
    Part("difference", _difference),
)


def register_loss(
    name: str, function: Callable[..., Tensor], settings: Mapping[str, Any] = {}, revision: int = 1
) -> None:
    """Make a loss available as `RunSpec(loss=name)`.

    Args:
        name: What runs call it.
        function: `function(energies, **settings)` returns one loss per sample.
        settings: Its keywords, with their defaults. They become `RunSpec` fields.
        revision: Raise it to mark the loss's stored runs as stale.
    """
    LOSSES.register(Part(name, function, settings, revision))
