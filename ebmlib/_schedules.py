"""Which loss comes next."""

from dataclasses import dataclass

from .losses import Loss


@dataclass(frozen=True)
class Schedule:
    """Cycles of wake steps and sleep steps. With no wake loss, every step is contrastive."""

    contrastive: Loss
    wake: Loss | None = None
    wake_steps: int = 0
    sleep_steps: int = 1

    def loss_at(self, step: int) -> Loss:
        if self.wake and step % (self.wake_steps + self.sleep_steps) < self.wake_steps:
            return self.wake
        return self.contrastive
