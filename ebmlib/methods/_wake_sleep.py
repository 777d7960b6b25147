"""Wake-sleep (Singh et al., 2024), as we reconstruct it from that paper's supplement.

Wake steps lower the true label's energy, and sleep steps take the usual contrastive loss. The
supplement does not print the wake loss, so there are five readings of it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebmlib._training.objective import LossSchedule, Objective
from ebmlib._util.errors import check_choice
from ebmlib._util.parts import Part, by_name, keyword_defaults
from ebmlib._util.tensors import Labels
from ebmlib._util.validation import NonNegativeInt, PositiveInt, checked
from ebmlib.methods._method import Method

_FAKE_LABELS = 10


def _square(energies: Tensor) -> Tensor:
    return energies[:, 0] ** 2


def _energy(energies: Tensor) -> Tensor:
    return energies[:, 0]


def _prototype(energies: Tensor) -> Tensor:
    """The wake loss of Singh's 2022 prototype, whose negative is a fake label."""
    positive, fake = energies.unbind(1)
    return positive - fake + 0.8 * (positive**2 + fake**2)


def _free_energy(energies: Tensor) -> Tensor:
    """Our variant of the prototype's loss, with the free energy in the fake label's place."""
    free_energy = -torch.logsumexp(-energies, dim=1)
    return _prototype(torch.stack([energies[:, 0], free_energy], dim=1))


def _one_fake_label(y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
    return -1 - rng.integers(_FAKE_LABELS, size=len(y))[:, None]


WAKE_LOSSES = {
    "square": _square,
    "energy": _energy,
    "bounded": _energy,  # with a softplus on every energy
    "free-energy": _free_energy,
    "prototype": _prototype,
}


class WakeSleep(LossSchedule):
    """Cycles of wake steps and sleep steps, a `loss_schedule` for the `Trainer`.

    Args:
        wake: The reading: `square`, `energy`, `bounded`, `free-energy` or `prototype`.
        wake_steps: The steps of a cycle that take the wake loss. Each task starts with them.
        sleep_steps: The steps of a cycle that take the trainer's own loss.
    """

    def __init__(
        self, wake: str = "square", wake_steps: NonNegativeInt = 2, sleep_steps: PositiveInt = 10
    ) -> None:
        check_choice("wake", wake, WAKE_LOSSES)
        self.wake_loss = WAKE_LOSSES[wake]
        self.wake_steps = checked("wake_steps", wake_steps, NonNegativeInt)
        self.sleep_steps = checked("sleep_steps", sleep_steps, PositiveInt)
        self.is_bounded = wake == "bounded"
        self.fake_labels = _FAKE_LABELS if wake == "prototype" else 0

    def objective_at(self, step: int, usual: Objective) -> Objective:
        """The objective of this step of a task, counted from 0."""
        if step % (self.wake_steps + self.sleep_steps) >= self.wake_steps:
            return usual
        if self.fake_labels:
            return Objective(self.wake_loss, _one_fake_label, fallback=None)
        return replace(usual, loss=self.wake_loss)


def _first_half(settings: Mapping[str, Any]) -> int:
    return max(settings["iters"] // 2, 1)


def _second_half(settings: Mapping[str, Any]) -> int:
    return settings["iters"] - settings["iters"] // 2


_CYCLE = keyword_defaults(WakeSleep)
_USUAL_READING = _CYCLE.pop("wake")
_PROTOTYPES_SLEEP = {"loss": "difference"}
READINGS = by_name(
    Part("square", partial(WakeSleep, "square"), _CYCLE),
    Part("energy", partial(WakeSleep, "energy"), _CYCLE),
    Part("bounded", partial(WakeSleep, "bounded"), _CYCLE),
    Part("free-energy", partial(WakeSleep, "free-energy"), _CYCLE, implies=_PROTOTYPES_SLEEP),
    Part(
        "prototype",
        partial(WakeSleep, "prototype"),
        {"wake_steps": _first_half, "sleep_steps": _second_half},  # one cycle in each task
        implies=_PROTOTYPES_SLEEP,
    ),
)
METHOD = Method("ws-ebm", family="ebm", implies={"wake": _USUAL_READING})
