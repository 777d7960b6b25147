"""The training step that every method with a gradient shares. Start at `Trainer._step`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ebmlib._training.batches import as_batch, as_inputs, batch_loader
from ebmlib._training.cuda_graphs import Graphs
from ebmlib._training.importance import mean_gradient_magnitudes
from ebmlib._training.objective import Fallback, LossSchedule, Objective
from ebmlib._training.optimisers import LossAndGradients, Optimiser, as_optimiser
from ebmlib._training.replay import ReplayBuffer
from ebmlib._training.state import flattened, section
from ebmlib._training.streams import LoadBatch, SingleTaskStream, Stream
from ebmlib._util.errors import DivergedError, InputError, check_type
from ebmlib._util.isolation import isolated
from ebmlib._util.kernels import gradients_of
from ebmlib._util.parts import Part
from ebmlib._util.randomness import (
    PrivateGenerator,
    StepSeeder,
    StepStreams,
    derived_seed,
    random_stream,
)
from ebmlib._util.tensors import Batch, Labels, are_finite, evaluating, resolve_device, to_device
from ebmlib._util.validation import NonNegativeInt, PositiveInt, Seed, checked
from ebmlib.losses import Loss
from ebmlib.methods import Regulariser
from ebmlib.models import EarlyGate, EnergyModel
from ebmlib.models._class_layers import resize_class_layers
from ebmlib.models._growth import ignoring_torch_optimisers

_STATE_FORMAT = 1
_EVALUATION_BATCH = 500


class Trainer:
    """Trains an `EnergyModel` on one task after another.

    Labels are whole numbers from 0, and the model grows when a new one arrives. The defaults are
    the papers' objective, whatever the model: the true label competes with one other label of its
    batch. For an ordinary classifier's cross-entropy, pass `negatives="all-seen"`.

    Args:
        model: It is moved to the device, and trained in place.
        lr: The learning rate of an optimiser that is given by name.
        loss: A name, such as `likelihood` or `hinge`, or a function from `[batch, candidates]`
            energies to `[batch]` losses.
        negatives: Which labels compete with the true one: a name, such as `one-batch` or
            `all-seen`, or a function `(y, seen, rng)` that returns `[batch, k]` labels.
        regulariser: What protects earlier tasks, such as `methods.EWC()`.
        seed: Of the order of samples, the negatives and dropout.
        device: `auto`, `cpu` or `cuda`.
        batch_size: Samples per step of `train_task`.
        optimiser: `adam`, `sgd`, or `methods.BGD()` for Bayesian gradient descent.
        memory: Keep this many samples, and replay as many beside each batch as it has.
        fallback: The negative for a batch of a single class: the most `recent` other label, any
            label `seen`, or a `fake` one that no class has. The model then keeps that one in its
            first row, so use the trainer's `energies` and `predict`, and not the model's.
        loss_schedule: A `methods.WakeSleep`, which changes the loss from step to step.
        task_boundaries: If False, the regulariser consolidates at every step, as on the papers'
            boundary-agnostic stream.
        bfloat16: Compute the energies in mixed precision.
        seed_layers: Draw dropout and PyTorch's other random numbers from `seed`. That slows the
            first steps of each task, so switch it off for a model that draws none.

    Attributes:
        parameters: The model's trainable tensors by name. The mapping is replaced as it grows.
        steps: Steps so far.
        tasks_ended: Task boundaries so far.
        old_classes: The labels seen up to the last boundary.
    """

    def __init__(
        self,
        model: EnergyModel,
        lr: float = 1e-4,
        loss: str | Loss | Part = "likelihood",
        negatives: str | Callable[..., Any] | Part = "one-batch",
        regulariser: Regulariser | None = None,
        seed: int = 0,
        device: str | torch.device = "auto",
        *,
        batch_size: int = 128,
        optimiser: str | Optimiser = "adam",
        memory: int | None = None,
        fallback: Fallback = "recent",
        loss_schedule: LossSchedule | None = None,
        task_boundaries: bool = True,
        bfloat16: bool = False,
        seed_layers: bool = True,
    ) -> None:
        check_type("model", model, EnergyModel)
        self.seed = checked("seed", seed, Seed)
        self.batch_size = checked("batch_size", batch_size, PositiveInt)
        self.objective = Objective.of(loss, negatives, checked("fallback", fallback, Fallback))
        self.regulariser = check_type("regulariser", regulariser or Regulariser(), Regulariser)
        self.optimiser = as_optimiser(optimiser, lr)
        self.loss_schedule = check_type(
            "loss_schedule", loss_schedule or LossSchedule(), LossSchedule
        )
        memory = checked("memory", memory or 0, NonNegativeInt)
        self.replay_buffer = ReplayBuffer(memory, self.seed) if memory else None
        self.task_boundaries, self.bfloat16 = task_boundaries, bfloat16
        self.device = device if isinstance(device, torch.device) else resolve_device(device)
        self.model = model.to(self.device)
        for parameter in model.parameters():  # fused Adam ignores strides
            parameter.data = parameter.data.contiguous()

        self.steps = self.tasks_ended = self._task_start = 0
        self.old_classes: Labels = np.empty(0, dtype=np.int64)
        # The last step at which each label came with new data, or -1.
        self._last_seen: Labels = np.empty(0, dtype=np.int64)
        uses_fake = self.objective.fallback == "fake"
        self._fake_labels = max(int(uses_fake), self.loss_schedule.fake_labels)
        # These names seed random streams, so changing one would change results.
        self._negatives_rngs = StepStreams("negatives")
        self._seeder = StepSeeder("own parts, step") if seed_layers else None
        self._graphs: Graphs | None = None
        self._grow(0)

    # ---- One step

    def step(self, x: Any, y: Any) -> Tensor | None:
        """Learn from one batch of inputs and labels, and return its loss.

        While only one label has been seen there is no negative, unless `fallback` is `fake`. The
        weights then stay as they are, and the loss is None.
        """
        with isolated(self.device):
            self._find_parameters()
            x, y = as_batch(x, y, self._a_weight)
            # The replay buffer tells samples apart by these. Here each one counts as new.
            sample_ids = (self.steps << 24) + np.arange(len(y))
            return self._seeded_step(x, y, sample_ids)

    def _step(self, x: Tensor, y: Labels, sample_ids: Labels) -> Tensor | None:
        """By default there is no replay buffer, and the schedule and the regulariser do nothing."""
        # 1. The batch, with stored samples beside it if there is a replay buffer.
        self.add_labels(y)
        if self.replay_buffer:
            x, y = self.replay_buffer.mix(x, y, sample_ids, self.steps)

        # 2. The negatives: by default, one other label of this batch for each sample.
        objective = self.loss_schedule.objective_at(self.steps - self._task_start, self.objective)
        rng = self._negatives_rngs.take(self.seed, self.steps)
        candidates = objective.candidates(y, self._last_seen, rng)  # [batch, true + negatives]
        if candidates.shape[1] == 1:  # no other label exists yet
            self.steps += 1
            return None

        # 3 to 5 are in `_differentiate`, below. Adam calls it once, and BGD at several weights.
        differentiate = partial(self._differentiate, objective.loss_per_sample, x, candidates)
        if self._graphs:
            differentiate = partial(self._differentiate_by_graph, objective, x, candidates)
        loss, gradients = self.optimiser.gradients(
            self.parameters, differentiate, self.seed, self.steps, len(y)
        )

        # 6. The update. `pull` adds the gradient of a penalty on the weights, such as EWC's.
        with torch.no_grad():
            regularised = self.regulariser.pull(self.parameters, gradients)
            if not self.task_boundaries:
                # Before the update, so that the weights then differ from those just remembered.
                self.regulariser.consolidate(self, [(x, y)])
            self.optimiser.apply(self.parameters, regularised)
            self.regulariser.after_step(self.parameters, gradients)
        self.steps += 1
        return loss

    def _differentiate(
        self, loss_per_sample: Loss, x: Tensor, candidates: Labels
    ) -> LossAndGradients:
        with torch.autocast(x.device.type, torch.bfloat16) if self.bfloat16 else nullcontext():
            # 3. The energies.
            features = self.model.trunk(x)  # [batch, width]
            energies = self.score(features, candidates)  # [batch, true + negatives]

            # 4. The loss. A regulariser such as LwF may add a penalty, and weigh the two.
            loss = loss_per_sample(energies).mean()
            penalty = self.regulariser.penalty(self, x, features)
        weight = self.regulariser.loss_weight(self)
        if weight != 1:
            loss = weight * loss
        if penalty is not None:
            loss = loss + penalty

        # 5. The backward pass. Gradients come back as a list, so there is no `.grad` to clear.
        return loss.detach(), gradients_of(loss, self.parameters.values())

    def score(self, features: Tensor, labels: Labels) -> Tensor:
        """Differentiable energies of these labels, from the trunk's features."""
        energies = self.model.score(features, self.model_labels(labels))
        if self.loss_schedule.is_bounded:  # one reading of wake-sleep keeps energies above zero
            energies = functional.softplus(energies)
        return energies.float() if self.bfloat16 else energies

    # ---- One task

    def train_task(self, data: Any, steps: int | None = None, epochs: int | None = None) -> None:
        """Train on shuffled batches of one task, and then end it.

        Args:
            data: `(x, y)` as tensors or arrays, or a `torch.utils.data.Dataset` of such pairs.
            steps: Take this many steps. As in the papers, a pass drops its last partial batch.
            epochs: Or show every sample this many times. With neither, it is one epoch.
        """
        if steps is not None and epochs is not None:
            raise InputError("give steps or epochs, not both.")
        steps = None if steps is None else checked("steps", steps, PositiveInt)
        epochs = 1 if epochs is None else checked("epochs", epochs, PositiveInt)
        with isolated(self.device):
            self._find_parameters()
            task = self.tasks_ended
            load, size = batch_loader(data, self._a_weight, derived_seed(self.seed, "data", task))
            stream = SingleTaskStream.of(size, self.batch_size, self.seed, task, steps, epochs)
            loss = None
            for loss in self.train_on_stream(stream, load):  # noqa: B007
                pass
            if not self.is_finite(loss):
                raise DivergedError("training diverged. Try a smaller lr, or scale the inputs.")

    def train_on_stream(
        self, stream: Stream, load: LoadBatch, first_step: int = 0
    ) -> Iterator[Tensor | None]:
        """Take the stream's steps, and end a task at each boundary. Yields each step's loss."""
        for step in range(first_step, stream.steps):
            positions = stream.positions(step)
            loss = self._seeded_step(*load(positions, step), stream.sample_ids(positions))
            if (indices := stream.consolidation_indices(step)) is not None:
                self._end_task(load(positions, None) for positions in indices)
            yield loss

    def end_task(self, batches: Iterable[Any] = ()) -> None:
        """Mark a task boundary after calls of `step`. `train_task` does this itself.

        EWC and MAS measure the weights' importance on the task's `batches` of `(x, y)`.
        """
        with isolated(self.device):
            self._find_parameters()
            self._end_task(as_batch(x, y, self._a_weight) for x, y in batches)

    @torch.no_grad()
    def _end_task(self, batches: Iterable[Batch]) -> None:
        seed = derived_seed(self.seed, "own parts, boundary", self.steps)
        with PrivateGenerator(seed) if self._seeder else nullcontext():
            self.regulariser.consolidate(self, batches)
        if self._seeder:
            self._seeder.restart()
        self.tasks_ended += 1
        self._task_start = self.steps
        self.old_classes = self.seen

    def fisher(self, batches: Iterable[Batch]) -> list[Tensor]:
        """The diagonal Fisher information: each weight's mean squared per-sample gradient."""
        rng = random_stream(self.seed, "fisher", self.steps)

        def losses(x: Tensor, y: Labels) -> Tensor:
            candidates = self.objective.candidates(y, self._last_seen, rng)
            energies = self.score(self.model.trunk(x), candidates)
            has_negatives = candidates.shape[1] > 1
            return self.objective.loss_per_sample(energies) if has_negatives else 0 * energies[:, 0]

        return mean_gradient_magnitudes(self.model, losses, batches, self.seen, power=2)

    def is_finite(self, loss: Tensor | None = None) -> bool:
        """Whether the weights, and this loss, are finite. This waits for the device."""
        return are_finite(self.parameters.values()) and (loss is None or are_finite([loss]))

    # ---- Prediction

    def predict(self, x: Any) -> Tensor:
        """Each input's label of lowest energy, among those seen. It is on `x`'s device."""
        energies = self.energies(x)
        labels = to_device(self.seen, self.device)[energies.argmin(dim=1)]
        return labels.to(x.device if torch.is_tensor(x) else "cpu")

    def energies(self, x: Any) -> Tensor:
        """Energies `[samples, seen]`, in evaluation mode and on the trainer's device."""
        seen = self.seen
        if not len(seen):
            raise InputError("the trainer has seen no label yet. Train it, or load its state.")
        with isolated(self.device), torch.no_grad(), evaluating(self.model):
            parts = as_inputs(x, self._a_weight).split(_EVALUATION_BATCH)
            return torch.cat([self.score(self.model.trunk(part), seen) for part in parts])

    # ---- Labels

    @property
    def seen(self) -> Labels:
        """The labels so far, in increasing order."""
        return np.flatnonzero(self._last_seen >= 0)

    @property
    def next_label(self) -> int:
        """The lowest number that lies above every label so far, forgotten ones included."""
        return len(self._last_seen)

    def add_labels(self, y: Labels) -> None:
        """Count these labels as seen, and grow the model if it has no row for one."""
        if (classes := int(y.max()) + 1) > self.next_label:
            self._grow(classes)
        self._last_seen[y] = self.steps

    def forget(self, labels: Labels) -> None:
        """Never predict or replay these labels again. Their weights stay."""
        self._last_seen[labels] = -1
        self.old_classes = np.setdiff1d(self.old_classes, labels)
        if self.replay_buffer:
            self.replay_buffer.forget(labels)

    def model_labels(self, labels: Labels) -> Labels:
        """Fake labels are negative, and a model's start at 0. So with them, all move up."""
        return labels + self._fake_labels if self._fake_labels else labels

    def _grow(self, classes: int) -> None:
        with ignoring_torch_optimisers():
            self.model.grow(classes + self._fake_labels)
        self._last_seen = np.append(self._last_seen, np.full(classes - self.next_label, -1))
        self._find_parameters()

    def _find_parameters(self) -> None:
        """Growing replaces some tensors, and a user may freeze others between calls."""
        named = self.model.named_parameters()
        self.parameters: dict[str, Tensor] = {
            name: tensor for name, tensor in named if tensor.requires_grad
        }
        if not self.parameters:
            raise InputError("the model has no trainable parameter.")

    @property
    def _a_weight(self) -> Tensor:
        """Any one, whose device and type the inputs must have."""
        return next(iter(self.parameters.values()))

    # ---- Saving and resuming

    def state_dict(self) -> dict[str, Tensor]:
        """A copy, on the CPU, of all that training needs to go on exactly. Pass it to `torch.save`.

        It holds the model's weights, and with `memory` the stored samples.
        """
        header = {
            "format": torch.tensor(_STATE_FORMAT),
            "seed": torch.tensor(self.seed),
            "parts": torch.tensor(list(self._stateful_parts().encode()), dtype=torch.uint8),
        }
        return header | {name: tensor.clone() for name, tensor in self.state().items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a `state_dict`. Build the model and this trainer as the saved ones were."""
        before = self.state_dict()
        try:
            self._load(state)
        except (KeyError, RuntimeError, TypeError, ValueError) as error:
            with suppress(ValueError):  # this trainer may have diverged
                self._load(before)
            raise InputError(f"this is not the state of such a trainer: {error}") from error

    def _load(self, state: Mapping[str, Tensor]) -> None:
        if int(state["format"]) > _STATE_FORMAT:
            raise ValueError("it is from a newer ebmlib")
        if (parts := bytes(state["parts"].tolist()).decode()) != self._stateful_parts():
            raise ValueError(f"it has {parts}, and this has {self._stateful_parts()}")
        self.restore(state)
        self.seed = int(state["seed"])
        if self.replay_buffer:
            self.replay_buffer.seed = self.seed

    def _stateful_parts(self) -> str:
        """What a saved trainer must share with the one that loads it."""
        memory = self.replay_buffer.size if self.replay_buffer else 0
        return (
            f"{type(self.optimiser).__name__}, {type(self.regulariser).__name__}, "
            f"memory {memory} and {self._fake_labels} fake labels"
        )

    def state(self) -> dict[str, Tensor]:
        """The tensors of `state_dict`, uncopied. Random numbers follow from the step's number."""
        progress = {
            "counters": torch.tensor([self.steps, self.tasks_ended, self._task_start]),
            "last_met": torch.from_numpy(self._last_seen),
            "old_classes": torch.from_numpy(self.old_classes),
        }
        return flattened(
            model=self.model.state_dict(),
            updater=self.optimiser.state,
            regulariser=self.regulariser.state,
            memory=self.replay_buffer.state() if self.replay_buffer else {},
            learner=progress,
        )

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """The inverse of `state`. Raises `KeyError`, `RuntimeError` or `ValueError` on a misfit."""
        progress = section(state, "learner", torch.device("cpu"))
        self.steps, self.tasks_ended, self._task_start = progress["counters"].tolist()
        self._last_seen = progress["last_met"].numpy()
        self.old_classes = progress["old_classes"].numpy()
        if not 0 <= self._task_start <= self.steps or (self._last_seen > self.steps).any():
            raise ValueError("its counters make no sense")
        classes = self.next_label + self._fake_labels
        with ignoring_torch_optimisers():
            self.model.grow(classes)
            if self.model.classes > classes:  # going back to an earlier state
                resize_class_layers(self.model, classes)
                self.model.classes = classes
            self.model.load_state_dict(section(state, "model", self.device))
        self._find_parameters()
        self.optimiser.state = section(state, "updater", self.device)
        self.regulariser.state = section(state, "regulariser", self.device)
        if self.replay_buffer:
            self.replay_buffer.restore(section(state, "memory", torch.device("cpu")), self.device)
        if self._seeder:
            self._seeder.restart()
        if not self.is_finite():
            raise ValueError("its weights are not finite")

    # ---- What wraps the step

    def _seeded_step(self, x: Tensor, y: Labels, sample_ids: Labels) -> Tensor | None:
        """`_step`, with any dropout drawn from the seed."""
        if self._seeder:
            return self._seeder.call(self.seed, self.steps, self._step, x, y, sample_ids)
        return self._step(x, y, sample_ids)

    def _differentiate_by_graph(
        self, objective: Objective, x: Tensor, candidates: Labels
    ) -> LossAndGradients:
        """`_differentiate`, from a recording of its GPU kernels where there is one."""
        assert self._graphs
        # A new label replaces the class tables, and a boundary the regulariser's tensors.
        state = (self.seen.tobytes(), self.tasks_ended)
        return self._graphs.differentiate(self._differentiate, objective, x, candidates, state)

    @contextmanager
    def cuda_graphs(self) -> Iterator[None]:
        """On a GPU, take gradients from CUDA graphs. Only steps may change the trainer here."""
        # A graph freezes Python's decisions, which is safe for built-in parts alone. It also scores
        # every label of the batch for each sample, which is expensive after an early gate.
        is_suitable = not (self._seeder or self.bfloat16 or isinstance(self.model, EarlyGate))
        if self.device.type == "cuda" and is_suitable:
            self._graphs = Graphs()
        try:
            yield
        finally:
            self._graphs = None
