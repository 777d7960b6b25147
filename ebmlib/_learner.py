"""The one training step that every method shares."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from . import _closed_form, negatives
from ._core import Batch, Labels, evaluating, random_stream, to_device
from ._importance import Power, gradient_magnitudes
from ._schedules import Schedule
from ._updaters import Updater
from .losses import Loss, likelihood
from .methods import Regulariser
from .models import EnergyModel

_EVALUATION_BATCH = 500


class Learner:
    """A model and one choice on each axis. It sees batches and, at most, where tasks end.

    Attributes:
        model: The `EnergyModel`.
        parameters: Its trainable tensors by name. The mapping is replaced when classes arrive.
        steps: Optimiser steps so far.
        tasks_ended: Boundaries so far.
        old_classes: The labels seen up to the last boundary.
    """

    def __init__(
        self,
        model: EnergyModel,
        *,
        strategy: str,
        fallback: str | None,
        schedule: Schedule,
        regulariser: Regulariser,
        updater: Updater,
        seed: int,
        agnostic: bool = False,
        bfloat16: bool = False,
    ) -> None:
        self.model, self.regulariser, self.updater = model, regulariser, updater
        self._strategy, self._fallback, self._schedule = strategy, fallback, schedule
        self._seed, self._agnostic, self._bfloat16 = seed, agnostic, bfloat16
        self.steps = self.tasks_ended = self._task_start = 0
        self.old_classes: Labels = np.empty(0, dtype=np.int64)
        self._last_met: Labels = np.empty(0, dtype=np.int64)
        has_penalty = type(regulariser).penalty is not Regulariser.penalty
        needs_autograd = has_penalty or bfloat16 or strategy == "most-offending"
        self._closed_form = None if needs_autograd else _closed_form.find(model)
        self._grow(0)

    def step(self, x: Tensor, y: Labels) -> Tensor | None:
        """Learn from one batch. Returns its loss, or None if no other label exists to contrast."""
        self._meet(y)
        candidates = self._candidates(y, random_stream(self._seed, "negatives", self.steps))
        if candidates.shape[1] == 1:
            self.steps += 1
            return None
        loss_of = self._schedule.loss_at(self.steps - self._task_start)
        losses = []

        def differentiate() -> list[Tensor]:
            loss, gradients = self._differentiate(loss_of, x, candidates)
            losses.append(loss)
            return gradients

        with torch.no_grad():
            gradients = self.updater.gradients(self.parameters, differentiate, self.steps, len(y))
            pulled = self.regulariser.pull(self.parameters, gradients)
            if self._agnostic:
                # After the update, the anchor would equal the weights and never pull at all.
                self.regulariser.consolidate(self, [(x, y)])
            self.updater.apply(self.parameters, pulled)
            self.regulariser.after_step(self.parameters, gradients)
        self.steps += 1
        return losses[-1]

    @torch.no_grad()
    def end_task(self, batches: Iterable[Batch]) -> None:
        """Mark a boundary. `batches` is a last look at the task that ends."""
        self.regulariser.consolidate(self, batches)
        self.tasks_ended += 1
        self._task_start = self.steps
        self.old_classes = self.seen

    @torch.no_grad()
    def is_finite(self, loss: Tensor | None) -> bool:
        """Whether `loss` and every weight are finite. This waits for the device."""
        tensors = [*self.parameters.values(), *([] if loss is None else [loss])]
        return bool(torch.stack([tensor.sum() for tensor in tensors]).isfinite().all())

    @property
    def seen(self) -> Labels:
        """The labels met so far, in increasing order."""
        return np.flatnonzero(self._last_met >= 0)

    @torch.no_grad()
    def energies(self, x: Tensor) -> Tensor:
        """Energies `[samples, seen]` for prediction. Changes nothing."""
        rows = self.rows(self.seen)
        with evaluating(self.model):
            return torch.cat([self.model.energy(part, rows) for part in x.split(_EVALUATION_BATCH)])

    def rows(self, labels: Labels) -> Labels:
        """The model's numbers for these labels. A fake label, if used, takes number 0."""
        return labels - negatives.FAKE if self._fallback == "fake" else labels

    def score(self, features: Tensor, labels: Labels) -> Tensor:
        """Differentiable energies from the trunk's features."""
        energies = self.model.score(features, self.rows(labels))
        return energies.float() if self._bfloat16 else energies

    def fisher(self, batches: Iterable[Batch]) -> list[Tensor]:
        """Eq. 8: the mean squared per-sample gradient of the loss, for each parameter."""
        rng = random_stream(self._seed, "fisher", self.steps)

        def losses(x: Tensor, y: Labels) -> Tensor:
            candidates = self._candidates(y, rng)
            loss_of = self._schedule.contrastive if candidates.shape[1] > 1 else likelihood
            return self._losses(loss_of, self.model.trunk(x), candidates)

        return self.mean_gradient_magnitude(losses, batches, power=2)

    def mean_gradient_magnitude(
        self, per_sample: Callable[[Tensor, Labels], Tensor], batches: Iterable[Batch], power: Power
    ) -> list[Tensor]:
        """The mean over samples of `|gradient of per_sample| ** power`, for each parameter."""
        totals = [torch.zeros_like(parameter) for parameter in self.parameters.values()]
        samples = 0
        for x, y in batches:
            known = np.isin(y, self.seen)  # a short task may not have reached every class
            if not known.all():
                x, y = x.index_select(0, to_device(known.nonzero()[0], x.device)), y[known]
            if not len(y):
                continue
            sums = gradient_magnitudes(self.model, partial(per_sample, x, y), power)
            for total, part in zip(totals, sums, strict=True):
                total += part
            samples += len(y)
        return [total.div_(max(samples, 1)) for total in totals]

    def _differentiate(
        self, loss_of: Loss, x: Tensor, candidates: Labels
    ) -> tuple[Tensor, list[Tensor]]:
        weights = list(self.parameters.values())
        if self._closed_form and loss_of is likelihood:
            return self._closed_form(weights, x, self.rows(candidates))
        with torch.enable_grad():
            with torch.autocast(x.device.type, torch.bfloat16) if self._bfloat16 else nullcontext():
                features = self.model.trunk(x)
                loss = self._losses(loss_of, features, candidates).mean()
                penalty = self.regulariser.penalty(self, x, features)
            if penalty is not None:
                loss = self.regulariser.loss_weight(self) * loss + penalty
            return loss.detach(), list(torch.autograd.grad(loss, weights, materialize_grads=True))

    def _candidates(self, y: Labels, rng: np.random.Generator) -> Labels:
        others = negatives._draw(self._strategy, self._fallback, y, self._last_met, rng)
        return np.concatenate([y[:, None], others], axis=1)

    def _losses(self, loss_of: Loss, features: Tensor, candidates: Labels) -> Tensor:
        energies = self.score(features, candidates)
        if self._strategy == "most-offending" and candidates.shape[1] > 2:
            energies = torch.stack([energies[:, 0], energies[:, 1:].min(dim=1).values], dim=1)
        return loss_of(energies)

    def _meet(self, y: Labels) -> None:
        if y.max() >= len(self._last_met):
            self._grow(int(y.max()) + 1)
        self._last_met[y] = self.steps

    def _grow(self, classes: int) -> None:
        self._last_met = np.append(self._last_met, np.full(classes - len(self._last_met), -1))
        self.model.grow(classes + (self._fallback == "fake"))
        self.parameters: dict[str, Tensor] = {
            name: tensor for name, tensor in self.model.named_parameters() if tensor.requires_grad
        }

    def _state(self) -> dict[str, Tensor]:
        """Views of all that training needs to go on exactly. Random streams follow from `steps`."""
        parts: dict[str, Mapping[str, Tensor]] = {
            "model": self.model.state_dict(),
            "updater": self.updater.state,
            "regulariser": self.regulariser.state,
            "learner": {
                "counters": torch.tensor([self.steps, self.tasks_ended, self._task_start]),
                "last_met": torch.from_numpy(self._last_met),
                "old_classes": torch.from_numpy(self.old_classes),
            },
        }
        return {
            f"{part}:{name}": tensor.detach().cpu()
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def _restore(self, state: Mapping[str, Tensor]) -> None:
        def part(name: str) -> dict[str, Tensor]:
            prefix = f"{name}:"
            return {
                key.removeprefix(prefix): tensor.clone()
                for key, tensor in state.items()
                if key.startswith(prefix)
            }

        own = part("learner")
        self._grow(len(own["last_met"]))
        self.model.load_state_dict(part("model"))
        self.steps, self.tasks_ended, self._task_start = own["counters"].tolist()
        self._last_met, self.old_classes = own["last_met"].numpy(), own["old_classes"].numpy()
        device = next(self.model.parameters()).device
        for name, holder in (("updater", self.updater), ("regulariser", self.regulariser)):
            holder.state = {key: tensor.to(device) for key, tensor in part(name).items()}
