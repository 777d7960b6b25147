"""Which loss comes next."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from .._base.parts import Count, Part, by_name
from ..losses import Loss


@dataclass(frozen=True)
class Schedule:
    """Cycles of wake steps and sleep steps. With no wake loss, every step is contrastive."""

    contrastive: Loss
    wake: Loss | None = None
    wake_steps: Count = 0
    sleep_steps: Count = 1

    def loss_at(self, step: int) -> Loss:
        if self.wake and step % (self.wake_steps + self.sleep_steps) < self.wake_steps:
            return self.wake
        return self.contrastive


def wake_on_square(energies: Tensor) -> Tensor:
    return energies[:, 0] ** 2


def wake_on_energy(energies: Tensor) -> Tensor:
    return energies[:, 0]


def wake_on_free_energy(energies: Tensor) -> Tensor:
    """The wake loss of Singh's 2022 prototype."""
    positive, free = energies[:, 0], -torch.logsumexp(-energies, dim=1)
    return positive - free + 0.8 * (positive**2 + free**2)


def _reading(name: str, wake: Loss, **prefers: str) -> Part:
    return Part(
        name, partial(Schedule, wake=wake), {"wake_steps": 2, "sleep_steps": 10}, 1, prefers
    )


WAKES = by_name(
    _reading("square", wake_on_square),
    _reading("energy", wake_on_energy),
    _reading("free-energy", wake_on_free_energy, loss="difference"),
)
