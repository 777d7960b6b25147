"""What the runner and the estimator ask of a learner, whether it takes gradients or sums."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, Self

import torch
from torch import Tensor, nn

from .._base.tensors import Batch, Labels
from .gaussian import GaussianLearner


class Learner(Protocol):
    steps: int
    tasks_ended: int
    device: torch.device
    shared: Sequence[str]  # the parameters that belong to no one class, for task vectors

    @property
    def sums(self) -> GaussianLearner | None:
        """Its class means and scatter, if it keeps them."""

    @property
    def parameters(self) -> Mapping[str, Tensor]:
        """What the stream changes."""

    @property
    def seen(self) -> Labels:
        """The labels met so far, in increasing order."""

    def meet(self, y: Labels) -> None:
        """Make room for these labels."""

    def forget(self, labels: Labels) -> None:
        """Take these labels out of `seen`, and erase what can be erased of them."""

    @property
    def next_label(self) -> int:
        """The lowest number that no class has had."""

    def step(self, x: Tensor, y: Labels, identities: Labels | None = None) -> Tensor | None:
        """Learn from one batch. Returns its loss, if there is one.

        `identities` tell a sample that comes again from a new one.
        """

    def end_task(self, batches: Iterable[Batch]) -> None:
        """Mark a boundary. `batches` is a last look at the task that ends."""

    def energies(self, x: Tensor) -> Tensor:
        """Energies `[samples, seen]` for prediction. Changes nothing."""

    def state(self) -> dict[str, Tensor]:
        """All that training needs to go on exactly. Random streams follow from `steps`."""

    def restore(self, state: Mapping[str, Tensor]) -> None: ...

    def for_prediction(self) -> Self:
        """A twin on the same weights whose `energies` writes to nothing that this one holds."""

    def fork(self) -> Self:
        """A twin whose training leaves this one as it is."""

    def to_module(self) -> nn.Module:
        """`energies` as a module of its own."""

    def get_ready(self) -> None:
        """Do now whatever the first prediction would have to."""


@torch.no_grad()
def is_finite(learner: Learner, loss: Tensor | None) -> bool:
    """Whether `loss` and every weight are finite. This waits for the device."""
    tensors = [*learner.parameters.values(), *([] if loss is None else [loss])]
    return bool(torch.stack([tensor.sum() for tensor in tensors]).isfinite().all())
