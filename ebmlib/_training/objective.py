"""What a step minimises: which labels compete, and the loss on their energies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from torch import Tensor

from ebmlib._training import guards
from ebmlib._util.parts import Part, Registry
from ebmlib._util.tensors import Labels
from ebmlib.losses import LOSSES, Loss
from ebmlib.negatives import NEGATIVES, ONE_NEGATIVE_NAMES, Strategy, one_other

Fallback = Literal["recent", "seen", "fake"]
FAKE_LABEL = -1  # labels below zero belong to no class


@dataclass(frozen=True)
class Objective:
    """A loss, a strategy for negatives, and the EBM paper's way out of a batch with one class.

    Such a batch holds no other label. Its `fallback` is the most `recent` other label, any label
    `seen` so far, or a `fake` one. A strategy that looks beyond the batch needs none.
    """

    loss: Loss
    negatives: Strategy
    fallback: Fallback | None

    @classmethod
    def of(cls, loss: Any, negatives: Any, fallback: Fallback | None) -> Self:
        """Each may be a name, a function or a `Part`. A user's results are checked."""
        loss_name, loss_function, is_our_loss = _resolved(LOSSES, loss)
        name, strategy, is_our_strategy = _resolved(NEGATIVES, negatives)
        if not is_our_loss:
            loss_function = guards.CheckedLoss(f"loss {loss_name!r}", loss_function)
        if not is_our_strategy:
            strategy = guards.CheckedNegatives(f"negatives {name!r}", strategy)
        gives_one = is_our_strategy and name in ONE_NEGATIVE_NAMES
        takes_many = is_our_loss and loss_name == "likelihood"
        if not (gives_one or takes_many):
            guards.check_compatible(loss_name, loss_function, name, strategy)
            if is_our_loss:  # a later batch may give more negatives than the one that was tried
                title = f"loss {loss_name!r} on negatives {name!r}"
                loss_function = guards.CheckedLoss(title, loss_function)
        needs_fallback = strategy is not NEGATIVES["all-seen"].make
        return cls(loss_function, strategy, fallback if needs_fallback else None)

    def candidates(self, y: Labels, last_seen: Labels, rng: np.random.Generator) -> Labels:
        """`[batch, 1 + negatives]` labels, with the true one first.

        `last_seen` has the last step at which each label occurred, or -1.
        """
        seen = (last_seen >= 0).nonzero()[0]
        if self.fallback and (y == y[0]).all():
            negatives = self._for_a_single_class(y, seen, last_seen, rng)
        else:
            negatives = self.negatives(y, seen, rng)
        return np.concatenate([y[:, None], negatives], axis=1)

    def _for_a_single_class(
        self, y: Labels, seen: Labels, last_seen: Labels, rng: np.random.Generator
    ) -> Labels:
        if self.fallback == "fake":
            return np.full((len(y), 1), FAKE_LABEL)
        others = seen[seen != y[0]]
        if not len(others):
            return np.empty((len(y), 0), dtype=np.int64)
        if self.fallback == "seen":
            return one_other(y, seen, rng)
        most_recent = others[last_seen[others].argmax()]  # on a tie, the lowest label
        return np.full((len(y), 1), most_recent)

    def loss_per_sample(self, energies: Tensor) -> Tensor:
        """`[batch]` losses, from the candidates' energies."""
        if hasattr(self.negatives, "select"):  # a strategy that chooses after scoring
            energies = self.negatives.select(energies)
        return self.loss(energies)


def _resolved(registry: Registry, choice: Any) -> tuple[str, Callable, bool]:
    """The name, the function, and whether it is a built-in part."""
    if callable(choice):
        return getattr(choice, "__name__", type(choice).__name__), choice, False
    part = choice if isinstance(choice, Part) else registry.lookup(choice)
    return part.name, part.bind(), part.is_built_in


class LossSchedule:
    """Lets a method change the objective from step to step. This base class never does.

    Attributes:
        fake_labels: How many labels below zero its objectives use.
        is_bounded: Whether every energy passes through a softplus, which keeps it above zero.
    """

    fake_labels = 0
    is_bounded = False

    def objective_at(self, step: int, usual: Objective) -> Objective:
        """The objective of this step of a task, counted from 0."""
        return usual
