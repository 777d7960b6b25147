"""The one training step that every method shares."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from .._base.growth import unfollowed
from .._base.randomness import OwnRandomness, derived_seed, random_stream
from .._base.tensors import Batch, Labels, distinct, evaluating, to_device
from ..losses import Loss, likelihood
from ..methods import Regulariser
from ..models import EnergyModel
from . import closed_form
from .closed_form import ClosedForm
from .contrast import Contrast
from .cuda_graphs import Graphs
from .deep_gates import EarlyGate
from .importance import Power, gradient_magnitudes
from .protocol import is_finite
from .replay import Reservoir
from .schedules import Schedule
from .updaters import Updater

_EVALUATION_BATCH = 500
_WATCHED_STEPS = 24  # of each task; if a user's parts draw nothing in these, watching stops


class _Energies(nn.Module):
    def __init__(self, network: EnergyModel, rows: Labels, is_bounded: bool) -> None:
        super().__init__()
        self.network, self.rows = network, rows
        self.bound = nn.Softplus() if is_bounded else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.bound(self.network.energy(x, self.rows))


class GradientLearner:
    """A model and one choice on each axis. It sees batches and, at most, where tasks end.

    Attributes:
        model: The `EnergyModel`.
        parameters: Its trainable tensors by name. The mapping is replaced when classes arrive.
        steps: Optimiser steps so far.
        tasks_ended: Boundaries so far.
        old_classes: The labels seen up to the last boundary.
    """

    sums = None
    _graphs: Graphs | None = None

    def __init__(
        self,
        model: EnergyModel,
        *,
        contrast: Contrast,
        schedule: Schedule,
        regulariser: Regulariser,
        updater: Updater,
        seed: int,
        agnostic: bool = False,
        bfloat16: bool = False,
        memory: int | None = None,
        has_own_parts: bool = False,
    ) -> None:
        self.model, self.regulariser, self.updater = model, regulariser, updater
        self._contrast, self._schedule = contrast, schedule
        self.seed, self._agnostic, self._bfloat16 = seed, agnostic, bfloat16
        self._reservoir = Reservoir(memory, seed) if memory else None
        self._has_own_parts, self._quiet_steps = has_own_parts, 0
        self._fakes = max(int(contrast.fallback == "fake"), schedule.fake_labels)
        self.steps = self.tasks_ended = self._task_start = 0
        self.old_classes: Labels = np.empty(0, dtype=np.int64)
        self._last_met: Labels = np.empty(0, dtype=np.int64)
        for tensor in model.parameters():  # fused Adam ignores strides
            tensor.data = tensor.data.contiguous()
        self.device = next(model.parameters()).device
        # Per-class tables are still empty, which tells them from the shared weights.
        self.shared: Sequence[str] = [
            name for name, tensor in model.named_parameters() if tensor.numel()
        ]
        self._grow(0)

    def step(self, x: Tensor, y: Labels, identities: Labels | None = None) -> Tensor | None:
        """Learn from one batch. Returns its loss, or None if no other label exists to contrast."""
        self.meet(y)
        if self._reservoir:
            fresh = (self.steps << 24) + np.arange(len(y))
            x, y = self._reservoir.mix(
                x, y, fresh if identities is None else identities, self.steps
            )
        if not self._has_own_parts or self._quiet_steps >= _WATCHED_STEPS:
            return self._step(x, y)
        with self._own_randomness("step") as randomness:
            loss = self._step(x, y)
        self._quiet_steps = -(2**62) if randomness.has_drawn else self._quiet_steps + 1
        return loss

    def _own_randomness(self, name: str) -> OwnRandomness:
        return OwnRandomness(derived_seed(self.seed, f"own parts, {name}", self.steps))

    def _step(self, x: Tensor, y: Labels) -> Tensor | None:
        rng, schedule = random_stream(self.seed, "negatives", self.steps), self._schedule
        loss_of = schedule.loss_at(self.steps - self._task_start)
        if schedule.fake_labels and loss_of is schedule.wake:
            candidates = np.column_stack([y, -1 - rng.integers(schedule.fake_labels, size=len(y))])
        else:
            candidates = self._candidates(y, rng)
        if candidates.shape[1] == 1:
            self.steps += 1
            return None
        losses = []

        def differentiate() -> list[Tensor]:
            loss, gradients = self._differentiate(loss_of, x, candidates)
            losses.append(loss)
            return gradients

        with torch.no_grad():
            gradients = self.updater.gradients(
                self.parameters, differentiate, self.seed, self.steps, len(y)
            )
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
        with self._own_randomness("boundary") if self._has_own_parts else nullcontext():
            self.regulariser.consolidate(self, batches)
        self._quiet_steps = 0
        self.tasks_ended += 1
        self._task_start = self.steps
        self.old_classes = self.seen

    @property
    def seen(self) -> Labels:
        return np.flatnonzero(self._last_met >= 0)

    @torch.no_grad()
    def energies(self, x: Tensor) -> Tensor:
        rows = self.rows(self.seen)
        with evaluating(self.model):
            parts = [self.model.energy(part, rows) for part in x.split(_EVALUATION_BATCH)]
        return self._schedule.bound(torch.cat(parts))

    def for_prediction(self) -> Self:
        twin, weights = copy.copy(self), self.model.state_dict(keep_vars=True).values()
        twin.model = copy.deepcopy(self.model, {id(tensor): tensor for tensor in weights}).eval()
        return twin

    def fork(self) -> Self:
        return copy.deepcopy(self)

    @property
    def next_label(self) -> int:
        return len(self._last_met)

    def forget(self, labels: Labels) -> None:
        self._last_met[labels] = -1
        self.old_classes = np.setdiff1d(self.old_classes, labels)
        if self._reservoir:
            self._reservoir.forget(labels)

    def to_module(self) -> nn.Module:
        return _Energies(copy.deepcopy(self.model), self.rows(self.seen), self._schedule.is_bounded)

    def get_ready(self) -> None:
        pass

    def rows(self, labels: Labels) -> Labels:
        """The model's numbers for these labels. Fake labels, if used, come first."""
        return labels + self._fakes if self._fakes else labels

    def score(self, features: Tensor, labels: Labels) -> Tensor:
        """Differentiable energies from the trunk's features."""
        energies = self._schedule.bound(self.model.score(features, self.rows(labels)))
        return energies.float() if self._bfloat16 else energies

    def fisher(self, batches: Iterable[Batch]) -> list[Tensor]:
        """Eq. 8: the mean squared per-sample gradient of the loss, for each parameter."""
        rng = random_stream(self.seed, "fisher", self.steps)

        def losses(x: Tensor, y: Labels) -> Tensor:
            candidates = self._candidates(y, rng)
            loss_of = self._schedule.contrastive if candidates.shape[1] > 1 else likelihood
            return self._losses(loss_of, self.score(self.model.trunk(x), candidates))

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

    def _closed_form(self) -> ClosedForm | None:
        """Asked at every step, since a hook can be added at any."""
        is_plain = not (self._bfloat16 or self._contrast.hardest_only or self._schedule.is_bounded)
        hooks = ("penalty", "loss_weight")
        if is_plain and all(closed_form.is_as_in(Regulariser, self.regulariser, h) for h in hooks):
            return closed_form.find(self.model)
        return None

    def _differentiate(
        self, loss_of: Loss, x: Tensor, candidates: Labels
    ) -> tuple[Tensor, list[Tensor]]:
        if self._graphs and (replayed := self._from_graph(self._graphs, loss_of, x, candidates)):
            return replayed
        if loss_of is likelihood and (by_hand := self._closed_form()):
            return by_hand(list(self.parameters.values()), x, self.rows(candidates))
        return self._by_autograd(loss_of, x, partial(self.score, labels=candidates))

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Nothing but `step` and `end_task` changes the learner here, so a GPU may replay steps."""
        has_penalty = not closed_form.is_as_in(Regulariser, self.regulariser, "penalty")
        varies = self._has_own_parts or self._bfloat16 or (self._agnostic and has_penalty)
        # A graph scores every label at hand for each sample, which is dear after an early gate.
        if self.device.type == "cuda" and not varies and not isinstance(self.model, EarlyGate):
            self._graphs = Graphs()
        try:
            yield
        finally:
            self._graphs = None

    def _from_graph(
        self, graphs: Graphs, loss_of: Loss, x: Tensor, candidates: Labels
    ) -> tuple[Tensor, list[Tensor]] | None:
        present, columns = distinct(self.rows(candidates))

        def differentiate(x: Tensor, columns: Tensor) -> tuple[Tensor, list[Tensor]]:
            labels = np.tile(present - self._fakes, (len(x), 1))
            return self._by_autograd(
                loss_of, x, lambda features: self.score(features, labels).gather(1, columns)
            )

        # A new label replaces the class tables, and a boundary the regulariser's tensors.
        key = (loss_of, present.tobytes(), self.seen.tobytes(), self.tasks_ended)
        return graphs.replay(key, differentiate, x, to_device(columns, x.device))

    def _by_autograd(
        self, loss_of: Loss, x: Tensor, score: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        weights = list(self.parameters.values())
        with torch.enable_grad():
            with torch.autocast(x.device.type, torch.bfloat16) if self._bfloat16 else nullcontext():
                features = self.model.trunk(x)
                loss = self._losses(loss_of, score(features)).mean()
                penalty = self.regulariser.penalty(self, x, features)
            loss = self.regulariser.loss_weight(self) * loss + (0 if penalty is None else penalty)
            return loss.detach(), list(torch.autograd.grad(loss, weights, materialize_grads=True))

    def _candidates(self, y: Labels, rng: np.random.Generator) -> Labels:
        return self._contrast.candidates(y, self._last_met, rng)

    def _losses(self, loss_of: Loss, energies: Tensor) -> Tensor:
        if self._contrast.hardest_only and energies.shape[1] > 2:
            energies = torch.stack([energies[:, 0], energies[:, 1:].min(dim=1).values], dim=1)
        return loss_of(energies)

    def meet(self, y: Labels) -> None:
        if y.max() >= len(self._last_met):
            self._grow(int(y.max()) + 1)
        self._last_met[y] = self.steps

    def _grow(self, classes: int) -> None:
        self._last_met = np.append(self._last_met, np.full(classes - len(self._last_met), -1))
        with unfollowed():
            self.model.grow(classes + self._fakes)
        self.parameters: dict[str, Tensor] = {
            name: tensor for name, tensor in self.model.named_parameters() if tensor.requires_grad
        }

    def state(self) -> dict[str, Tensor]:
        parts: dict[str, Mapping[str, Tensor]] = {
            "model": self.model.state_dict(),
            "updater": self.updater.state,
            "regulariser": self.regulariser.state,
            "memory": self._reservoir.state() if self._reservoir else {},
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

    def restore(self, state: Mapping[str, Tensor]) -> None:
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
        if not 0 <= self._task_start <= self.steps >= own["last_met"].numpy().max(initial=0):
            raise ValueError("its counters make no sense")
        self._last_met, self.old_classes = own["last_met"].numpy(), own["old_classes"].numpy()
        for name, holder in (("updater", self.updater), ("regulariser", self.regulariser)):
            holder.state = {key: tensor.to(self.device) for key, tensor in part(name).items()}
        if self._reservoir:
            self._reservoir.restore(part("memory"), self.device)
        if not is_finite(self, None):
            raise ValueError("its weights are not finite")
