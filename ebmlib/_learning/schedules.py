"""Which loss comes next."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from .._base.parts import Count, Part, Whole, by_name
from ..losses import Loss


@dataclass(frozen=True)
class Schedule:
    """Cycles of wake steps and sleep steps. With no wake loss, every step is contrastive."""

    contrastive: Loss
    wake: Loss | None = None
    wake_steps: Whole = 0
    sleep_steps: Count = 1
    fake_labels: int = 0  # if any, a wake step's negative is one of these, which no class uses
    is_bounded: bool = False  # energies pass through a softplus

    def loss_at(self, step: int) -> Loss:
        if self.wake and step % (self.wake_steps + self.sleep_steps) < self.wake_steps:
            return self.wake
        return self.contrastive

    def bound(self, energies: Tensor) -> Tensor:
        return functional.softplus(energies) if self.is_bounded else energies


def wake_on_square(energies: Tensor) -> Tensor:
    return energies[:, 0] ** 2


def wake_on_energy(energies: Tensor) -> Tensor:
    return energies[:, 0]


def _against(positive: Tensor, other: Tensor) -> Tensor:
    return positive - other + 0.8 * (positive**2 + other**2)


def wake_on_fake_label(energies: Tensor) -> Tensor:
    """The wake loss of Singh's 2022 prototype."""
    return _against(*energies.unbind(1))


def wake_on_free_energy(energies: Tensor) -> Tensor:
    """Our variant of it, with the free energy in the fake label's place."""
    return _against(energies[:, 0], -torch.logsumexp(-energies, dim=1))


_CYCLE = {"wake_steps": 2, "sleep_steps": 10}
HALVES = dict.fromkeys(_CYCLE)  # one phase of each, half a task long
_DIFFERENCE = {"loss": "difference"}
WAKES = by_name(
    Part("square", partial(Schedule, wake=wake_on_square), _CYCLE),
    Part("energy", partial(Schedule, wake=wake_on_energy), _CYCLE),
    Part("bounded", partial(Schedule, wake=wake_on_energy, is_bounded=True), _CYCLE),
    Part("free-energy", partial(Schedule, wake=wake_on_free_energy), _CYCLE, prefers=_DIFFERENCE),
    Part(
        "prototype",
        partial(Schedule, wake=wake_on_fake_label, fake_labels=10),
        HALVES,
        prefers=_DIFFERENCE,
    ),
)
