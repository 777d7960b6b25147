"""What a user's part returns is checked, so that a mistake is named where it is made."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebmlib._util.errors import InputError, warn
from ebmlib._util.randomness import PrivateGenerator
from ebmlib._util.tensors import Labels, Shape, evaluating, on_host
from ebmlib.models import EnergyModel


@dataclass(frozen=True)
class Guard:
    """Calls a user's function. Whatever goes wrong in it is reported under the part's name."""

    name: str
    function: Callable[..., Any]

    def call(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except Exception as error:
            shapes = " and ".join(str(list(x.shape)) for x in arguments if hasattr(x, "shape"))
            given = f" on arguments of shape {shapes}" if shapes else ""
            raise InputError(
                f"{self.name} failed{given}: {type(error).__name__}: {error}"
            ) from error

    def check_tensor(self, found: Any, shape: Shape, wanted: str) -> Tensor:
        if not torch.is_tensor(found) or found.shape != shape:
            what = f"shape {list(found.shape)}" if torch.is_tensor(found) else type(found).__name__
            raise InputError(
                f"{self.name} returned {what}. It must return a tensor of shape {list(shape)}: "
                f"{wanted}."
            )
        return found


class CheckedLoss(Guard):
    """A loss that must give one differentiable number per sample."""

    def __call__(self, energies: Tensor) -> Tensor:
        losses = self.check_tensor(self.call(energies), (len(energies),), "one loss per sample")
        if energies.requires_grad and not losses.requires_grad:
            raise InputError(
                f"{self.name} has no gradient. Compute it from the energies, in PyTorch."
            )
        return losses


class CheckedNegatives(Guard):
    """A strategy that must give each sample some labels that are seen, and not its own."""

    def __call__(self, y: Labels, seen: Labels, rng: np.random.Generator) -> Labels:
        returned = self.call(y.copy(), seen.copy(), rng)
        try:
            found = on_host(returned)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name} returned no table of whole numbers.") from error
        if found.ndim != 2 or len(found) != len(y) or not found.size:
            raise InputError(
                f"{self.name} returned shape {list(found.shape)}. It must return [{len(y)}, k]: "
                "k negatives for each sample, and at least one."
            )
        if (is_true := found == y[:, None]).any():
            label = found[is_true][0]
            raise InputError(f"{self.name} returned the true label, {label}, as its own negative.")
        if len(unseen := np.setdiff1d(found, seen)):
            raise InputError(f"{self.name} returned label {unseen[0]}, which is unseen so far.")
        return found


def checked_network(
    name: str, build: Callable[..., Any], shape: Shape, width: int, seed: int
) -> EnergyModel:
    """A user's network, built twice: one model is tried out, and the other is returned."""
    guard = Guard(f"network {name!r}", build)
    with PrivateGenerator(seed):
        model, trial = guard.call(shape, width, seed), guard.call(shape, width, seed)
        if not isinstance(model, EnergyModel):
            raise InputError(
                f"{guard.name} must build an EnergyModel, not a {type(model).__name__}."
            )
        if model is trial:
            raise InputError(f"{guard.name} must build a new model at each call.")
        Guard(guard.name, trial.float().grow).call(2)
        score = Guard(guard.name, lambda x, labels: trial.score(trial.trunk(x), labels))
        with evaluating(trial), torch.no_grad():
            for labels in (np.arange(2), np.array([[0, 1], [1, 0], [0, 1]])):
                found = score.call(torch.zeros(3, *shape, dtype=torch.float32), labels)
                guard.check_tensor(found, (3, 2), "an energy for each sample and candidate")
    return model


def _negatives_per_sample(draw: Callable[..., Any]) -> int:
    """In a batch of four classes. A strategy that fails here is named at its first real batch."""
    with suppress(InputError):
        return draw(np.arange(16) % 4, np.arange(4), np.random.default_rng(0)).shape[1]
    return 1


def check_compatible(
    name: str, loss: Callable[[Tensor], Tensor], negatives: str, strategy: Callable[..., Any]
) -> None:
    """Refuse a loss for one negative, if the strategy gives several."""
    many = _negatives_per_sample(strategy)
    if many == 1:
        return

    def gradient(columns: int) -> Tensor:
        energies = torch.randn(64, columns, dtype=torch.float32).requires_grad_()
        return torch.autograd.grad(loss(energies).sum(), energies)[0]

    with PrivateGenerator(0), torch.enable_grad():
        try:
            is_used = gradient(1 + many).any(0)
        except ValueError as error:
            gradient(2)  # it may fail for another reason
            raise InputError(
                f"loss {name!r} compares one negative, and negatives {negatives!r} gives several."
            ) from error
    if is_used[1] and not is_used[2:].any():
        warn(f"Loss {name!r} uses only the first of the labels that negatives {negatives!r} gives.")
