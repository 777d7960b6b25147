"""A run in progress: a learner on a benchmark's stream, and what is measured along the way."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ebmlib import metrics
from ebmlib._config.build import Learner, build_learner, dtype_of
from ebmlib._experiments.benchmarks.benchmark import Setup
from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.datasets.tasks import TaskData, cut
from ebmlib._experiments.evaluation import evaluate
from ebmlib._experiments.probes import PROBES
from ebmlib._experiments.record import Record, pack, provenance
from ebmlib._experiments.spec import (
    RunSpec,
    benchmark_of,
    describe,
    revisions,
    task_groups,
    uses_gradients,
)
from ebmlib._experiments.store import Store
from ebmlib._training.streams import AgnosticStream, AwareStream, OnePassStream, Stream
from ebmlib._util.errors import log
from ebmlib._util.machine import check_memory
from ebmlib._util.randomness import random_stream
from ebmlib._util.tensors import Batch, Labels
from ebmlib.methods import METHODS
from ebmlib.models._class_layers import shared_parameters
from ebmlib.trainer import Trainer

CHECKPOINT_SECONDS = 120.0
_STEPS_BETWEEN_CHECKS = 100  # looking at the weights makes a GPU wait, so do it rarely

Callback = Callable[["TrainingRun", Tensor | None], None]  # called after each step, with its loss


class OutOfTimeError(Exception):
    """The deadline has passed. The run's checkpoint is stored."""


def _check_size(spec: RunSpec, data: Dataset) -> None:
    """Refuse tasks or batches that would not fit in memory."""
    samples, classes = len(data.y_train), len(data.classes)
    if benchmark_of(spec).repeats_classes:
        samples, classes = samples * spec.tasks, classes * spec.tasks
    tables = 64 * samples + 100 * spec.tasks * (spec.tasks + classes)
    check_memory(tables, f"{spec.tasks:,} tasks", "Use fewer.")
    # Only the agnostic stream draws with replacement, so elsewhere a task bounds its batches.
    has_replacement = spec.stream == "agnostic" and uses_gradients(spec)
    rows = spec.batch_size if has_replacement else min(spec.batch_size, samples // spec.tasks)
    size = 16 * rows * (data.x_train[0].size + min(spec.width or 0, 10_000))
    check_memory(size, f"a batch of {rows:,}", "Use a smaller batch_size.")


def in_tasks(spec: RunSpec, data: Dataset, device: torch.device) -> TaskData:
    """The data, cut into the spec's tasks."""
    benchmark, classes = benchmark_of(spec), len(data.classes)
    return cut(
        data,
        np.array(spec.class_order or range(classes)),
        task_groups(spec, classes),
        benchmark.preparation(Setup(spec.seed, spec.tasks, dtype_of(spec.precision), device)),
        device,
        relabels=benchmark.repeats_classes and not spec.shared_labels,
        validation=spec.evaluate_on == "validation",
    )


def _stream_for(spec: RunSpec, bounds: Labels) -> Stream:
    schedule, is_gradual = (
        (bounds, spec.iters, spec.batch_size, spec.seed),
        spec.stream == "agnostic",
    )
    if not uses_gradients(spec):
        return OnePassStream(*schedule, gradual=is_gradual)
    if is_gradual:
        return AgnosticStream(*schedule)
    return AwareStream(*schedule, cumulative=METHODS[spec.method].keeps_data)


class TrainingRun:
    """The learner trains. This class gives it batches, fills in the record, and checkpoints."""

    def __init__(
        self, spec: RunSpec, data: Dataset, device: torch.device, probes: Collection[str] = ()
    ) -> None:
        _check_size(spec, data)
        self.spec, self.data = spec, in_tasks(spec, data, device)
        self.stream = _stream_for(spec, self.data.train.bounds)
        self.learner = self._new_learner(device)
        self.record = Record(
            spec=spec,
            revisions=revisions(spec),
            provenance=provenance(device),
            task_sizes=[len(task) for task in self.data.task_classes] if spec.first_task else None,
            probes={name: [] for name in sorted(probes)},
        )
        self._augments = benchmark_of(spec).augments
        self._losses: list[Tensor] = []  # since the `loss` probe was last taken
        # Task vectors span the weights that all classes share.
        learner = self.learner
        self._shared = shared_parameters(learner.model) if isinstance(learner, Trainer) else []
        self._vectors = {"task_start": self._shared_weights()} if self._shared else {}

    def _new_learner(self, device: torch.device) -> Learner:
        defaults = benchmark_of(self.spec).defaults
        return build_learner(dict(self.spec), defaults, self.data.input_shape, device)

    def load(self, positions: Labels, step: int | None) -> Batch:
        """Training samples. Those of a step are augmented, where the benchmark does so."""
        if step is None or not self._augments:
            return self.data.train.batch(positions)
        return self.data.train.batch(positions, random_stream(self.spec.seed, "augmentation", step))

    def steps(self) -> Iterator[Tensor | None]:
        """Take the steps that are left, one at a time, and measure nothing. Yields each loss."""
        return self.learner.train_on_stream(self.stream, self.load, self.learner.steps)

    def finish(
        self,
        store: Store | None = None,
        progress: bool = False,
        deadline: float = math.inf,
        callback: Callback | None = None,
    ) -> Record:
        """Train to the end. With a store, start from its checkpoint and keep one there."""
        if store:
            self._resume(store)
        spec, learner, record = self.spec, self.learner, self.record
        bar = tqdm(
            desc=f"{spec.benchmark} {spec.method}",
            total=self.stream.steps,
            initial=learner.steps,
            unit="step",
            leave=False,
            disable=None if progress else True,
        )
        # A callback sees the model, and might change what a CUDA graph has frozen.
        graphs = learner.cuda_graphs() if isinstance(learner, Trainer) and not callback else None
        saved_at = time.monotonic()
        with bar, graphs or nullcontext():
            for loss in self._timed_steps():
                task, task_ends = (learner.steps - 1) // spec.iters, learner.steps % spec.iters == 0
                self._probe(task, loss)
                if task_ends:
                    self._evaluate(task, bar)
                if callback:
                    callback(self, loss)
                if record.diverged:
                    break
                is_late = time.time() > deadline
                is_due = task_ends or is_late or time.monotonic() - saved_at > CHECKPOINT_SECONDS
                if store and is_due and learner.steps < self.stream.steps:
                    self._save_checkpoint(store)
                    saved_at = time.monotonic()
                    if is_late:
                        raise OutOfTimeError
                bar.update()
        record.parameters = sum(tensor.numel() for tensor in learner.parameters.values())
        record.state_bytes = sum(tensor.nbytes for tensor in learner.state().values())
        record.train_seconds = round(record.train_seconds, 3)
        return record

    def _timed_steps(self) -> Iterator[Tensor | None]:
        """`steps`, with their time added to the record. They stop if training diverges."""
        spec, learner, record = self.spec, self.learner, self.record
        started = time.perf_counter()
        for loss in self.steps():
            if learner.steps % spec.iters == 0 or learner.steps % _STEPS_BETWEEN_CHECKS == 0:
                record.diverged = not learner.is_finite(loss)
            is_last = learner.steps == self.stream.steps
            if is_last and not record.diverged and not isinstance(learner, Trainer):
                learner.solved()  # part of the price of a model that can predict
            record.train_seconds += time.perf_counter() - started
            if record.diverged:
                task = len(record.accuracy_matrix) + 1
                log.warning("%s diverged in task %d.", describe(spec), task)
                return
            yield loss
            started = time.perf_counter()

    def _probe(self, task: int, loss: Tensor | None) -> None:
        """Take each probe that is due."""
        if "loss" in self.record.probes and loss is not None:
            self._losses.append(loss)
        for name, measurements in self.record.probes.items():
            probe = PROBES[name]
            if not probe.is_due(self.learner.steps, self.spec.iters, self.spec.tasks):
                continue
            if probe.measure:
                measurements.append(pack(probe.measure(self.learner, self.data, task)))
            elif self._losses:
                mean = torch.stack(self._losses).double().mean().item()
                measurements.append(pack(np.array([self.learner.steps, mean])))
                self._losses = []

    def _evaluate(self, task: int, bar: tqdm) -> None:
        """Add the row of a task that has just ended to the record."""
        record = self.record
        found = evaluate(self.learner, self.data, task, self.spec.evaluation_limit)
        if not math.isfinite(found.entropy):  # finite weights can still overflow the energies
            record.diverged = True
            return
        record.accuracy_matrix.append(found.class_il.tolist())
        record.task_il_matrix.append(found.task_il.tolist())
        record.predicted_counts.append(found.predicted_counts.tolist())
        record.entropy.append(round(found.entropy, 6))
        if self._shared:
            self._compare_task_vectors(task)

        sizes = record.task_sizes and record.task_sizes[: task + 1]
        so_far = metrics.average_accuracy([found.class_il[: task + 1]], sizes)
        summary = f"{so_far:.2f}% after task {task + 1}"
        if bar.disable:
            log.info("%s of %d", summary, self.spec.tasks)
        else:
            bar.set_postfix_str(summary)

    def _compare_task_vectors(self, task: int) -> None:
        """A task vector is how far the shared weights moved during that task."""
        weights = self._shared_weights()
        vector = weights - self._vectors["task_start"]
        if task:
            cosine = metrics.cosine(self._vectors["task_vector"], vector)
            self.record.task_cosines.append(round(cosine, 6))
        self._vectors = {"task_start": weights, "task_vector": vector}

    def _shared_weights(self) -> Tensor:
        parameters = self.learner.parameters
        return torch.cat([parameters[name].detach().flatten() for name in self._shared]).cpu()

    def _save_checkpoint(self, store: Store) -> None:
        tensors = self.learner.state() | self._vectors
        if self._losses:
            tensors["losses"] = torch.stack(self._losses)
        store.save_checkpoint(self.record, tensors)

    def _resume(self, store: Store) -> None:
        """Go on from the store's checkpoint, if it has a sound one."""
        spec, wanted = self.spec, self.record.probes
        under_way = [name for name in wanted if not PROBES[name].only_at_the_end]
        if not (checkpoint := store.load_checkpoint(spec, under_way)):
            return
        record, tensors = checkpoint
        try:
            self.learner.restore(tensors)
            # The learner's own keys all have a section, as in `model:`.
            vectors = {name: tensors[name].clone() for name in tensors if ":" not in name}
            is_whole = vectors.keys() >= self._vectors.keys()
            if not is_whole or self.learner.steps // spec.iters != len(record.accuracy_matrix):
                raise ValueError("it contradicts its record")
        except (RuntimeError, ValueError, KeyError):
            store.discard_checkpoint(spec)
            self.learner = self._new_learner(self.learner.device)
            return
        self._losses = list(vectors.pop("losses", torch.empty(0)).to(self.learner.device))
        self.record, self._vectors = record, vectors
        record.probes = dict(sorted((wanted | record.probes).items()))
        log.warning("Resuming %s at step %d.", describe(spec), self.learner.steps)
