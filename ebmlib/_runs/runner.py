"""From a spec to a record: train, measure, checkpoint, store."""

import math
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from .. import metrics
from .._base.errors import log
from .._base.host import check_threads, isolated
from .._base.machine import check_memory
from .._base.randomness import random_stream
from .._base.tensors import resolve_device
from .._benchmarks.benchmark import Setup
from .._data.datasets import Dataset
from .._data.tasks import TaskData, cut
from .._learning.learner import GradientLearner
from .._learning.protocol import Learner, is_finite
from .approaches import dtype_of
from .evaluation import evaluate
from .probes import PROBES, check_probe
from .record import FORMAT, Record, pack, provenance
from .spec import RunSpec, approach_of, benchmark_of, describe, revisions, task_groups
from .store import Store

CHECKPOINT_SECONDS = 120.0
_STEPS_BETWEEN_CHECKS = 100  # looking at the weights makes a GPU wait, so do it rarely


Watch = Callable[["Training", Tensor | None], None]  # called after each step, with its loss


class OutOfTimeError(Exception):
    """The deadline has passed. The run's checkpoint is stored."""


def _check_size(spec: RunSpec, data: Dataset) -> None:
    samples, classes = len(data.y_train), len(data.classes)
    if benchmark_of(spec).repeats_classes:
        samples, classes = samples * spec.tasks, classes * spec.tasks
    tables = 64 * samples + 100 * spec.tasks * (spec.tasks + classes)
    check_memory(tables, f"{spec.tasks:,} tasks", "Use fewer.")
    # Only the agnostic stream draws with replacement, so elsewhere a task bounds its batches.
    drawn = spec.stream == "agnostic" and spec.optimiser
    rows = spec.batch_size if drawn else min(spec.batch_size, samples // spec.tasks)
    size = 16 * rows * (data.x_train[0].size + min(spec.width or 0, 10_000))
    check_memory(size, f"a batch of {rows:,}", "Use a smaller batch_size.")


def in_tasks(spec: RunSpec, data: Dataset, device: torch.device) -> TaskData:
    benchmark, classes = benchmark_of(spec), len(data.classes)
    return cut(
        data,
        np.array(spec.class_order or range(classes)),
        task_groups(spec, classes),
        benchmark.preparation(Setup(spec.seed, spec.tasks, dtype_of(spec), device)),
        device,
        relabels=benchmark.repeats_classes and not spec.shared_labels,
        validation=spec.evaluate_on == "validation",
    )


class Training:
    """A run in progress."""

    def __init__(
        self, spec: RunSpec, data: Dataset, device: torch.device, probes: Collection[str] = ()
    ) -> None:
        _check_size(spec, data)
        self.spec, self.data = spec, in_tasks(spec, data, device)
        self.stream = approach_of(spec).stream(spec, self.data.train.bounds)
        self.learner: Learner = approach_of(spec).learner(spec, self.data.input_shape, device)
        self.record = Record(
            spec=spec,
            revisions=revisions(spec),
            provenance=provenance(device),
            task_sizes=[len(task) for task in self.data.task_classes] if spec.first_task else None,
            probes={name: [] for name in sorted(probes)},
        )
        self._vectors = {"task_start": self._shared_weights()} if self.learner.shared else {}
        self.watch: Watch | None = None
        self._losses: list[Tensor] = []  # since the `loss` probe was last taken

    def step(self) -> Tensor | None:
        step = self.learner.steps
        augments = benchmark_of(self.spec).augments
        augment = random_stream(self.spec.seed, "augmentation", step) if augments else None
        positions = self.stream.positions(step)
        return self.learner.step(*self.data.train.batch(positions, augment), positions)

    def finish(
        self, store: Store | None = None, progress: bool = False, deadline: float = math.inf
    ) -> Record:
        """Train to the end. With a store, start from its checkpoint and keep one there."""
        if store:
            self._resume(store)
        spec, learner, record = self.spec, self.learner, self.record
        total, saved_at = spec.tasks * spec.iters, time.monotonic()
        bar = tqdm(
            desc=f"{spec.benchmark} {spec.method}",
            total=total,
            initial=learner.steps,
            unit="step",
            leave=False,
            disable=None if progress else True,
        )
        with bar, self._replaying():
            while learner.steps < total and not record.diverged:
                task = learner.steps // spec.iters
                loss = self._timed_step(task)
                if record.diverged:
                    log.warning("%s diverged in task %d.", describe(spec), task + 1)
                    break
                self._probe(task, loss)
                task_ends = learner.steps % spec.iters == 0
                if task_ends:
                    self._measure(task, bar)
                if self.watch:
                    self.watch(self, loss)
                is_late = time.time() > deadline
                is_due = task_ends or is_late or time.monotonic() - saved_at > CHECKPOINT_SECONDS
                if store and is_due and learner.steps < total and not record.diverged:
                    store.save_checkpoint(record, learner.state() | self._vectors | self._pending())
                    saved_at = time.monotonic()
                    if is_late:
                        raise OutOfTimeError
                bar.update()
        record.parameters = sum(tensor.numel() for tensor in learner.parameters.values())
        record.state_bytes = sum(tensor.nbytes for tensor in learner.state().values())
        record.train_seconds = round(record.train_seconds, 3)
        return record

    def _replaying(self) -> AbstractContextManager[None]:
        if isinstance(self.learner, GradientLearner) and not self.watch:
            return self.learner.unwatched()
        return nullcontext()

    def _probe(self, task: int, loss: Tensor | None) -> None:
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

    def _pending(self) -> dict[str, Tensor]:
        return {"losses": torch.stack(self._losses)} if self._losses else {}

    def _timed_step(self, task: int) -> Tensor | None:
        spec, learner, started = self.spec, self.learner, time.perf_counter()
        loss = self.step()
        task_ends = learner.steps % spec.iters == 0
        if task_ends or learner.steps % _STEPS_BETWEEN_CHECKS == 0:
            self.record.diverged = not is_finite(learner, loss)
        if learner.steps == spec.iters * spec.tasks:
            if not self.record.diverged:
                learner.get_ready()  # part of the price of a model that can predict
        elif task_ends and (look := self.stream.last_look(task)) is not None:
            learner.end_task(self.data.train.batches(look, spec.batch_size))
        self.record.train_seconds += time.perf_counter() - started
        return loss

    def _measure(self, task: int, bar: tqdm) -> None:
        record = self.record
        found = evaluate(self.learner, self.data, task, self.spec.evaluation_limit)
        if not math.isfinite(found.entropy):  # finite weights can still overflow the energies
            record.diverged = True
            return
        record.accuracy_matrix.append(found.class_il.tolist())
        record.task_il_matrix.append(found.task_il.tolist())
        record.predicted_counts.append(found.predicted_counts.tolist())
        record.entropy.append(round(found.entropy, 6))

        if self.learner.shared:
            self._compare_task_vectors(task)

        sizes = record.task_sizes and record.task_sizes[: task + 1]
        so_far = metrics.average_accuracy([found.class_il[: task + 1]], sizes)
        summary = f"{so_far:.2f}% after task {task + 1}"
        if bar.disable:
            log.info("%s of %d", summary, self.spec.tasks)
        else:
            bar.set_postfix_str(summary)

    def _compare_task_vectors(self, task: int) -> None:
        weights = self._shared_weights()
        vector = weights - self._vectors["task_start"]
        if task:
            cosine = metrics.cosine(self._vectors["task_vector"], vector)
            self.record.task_cosines.append(round(cosine, 6))
        self._vectors = {"task_start": weights, "task_vector": vector}

    def _shared_weights(self) -> Tensor:
        parameters = self.learner.parameters
        return torch.cat(
            [parameters[name].detach().flatten() for name in self.learner.shared]
        ).cpu()

    def _resume(self, store: Store) -> None:
        spec, wanted = self.spec, self.record.probes
        under_way = [name for name in wanted if not PROBES[name].only_at_the_end]
        if not (checkpoint := store.load_checkpoint(spec, under_way)):
            return
        record, tensors = checkpoint
        try:
            self.learner.restore(tensors)
            vectors = {name: tensors[name].clone() for name in tensors if ":" not in name}
            is_whole = vectors.keys() >= self._vectors.keys()
            if not is_whole or self.learner.steps // spec.iters != len(record.accuracy_matrix):
                raise ValueError("it contradicts its record")
        except (RuntimeError, ValueError, KeyError):
            store.discard_checkpoint(spec)
            self.learner = approach_of(spec).learner(
                spec, self.data.input_shape, self.learner.device
            )
            return
        self._losses = list(vectors.pop("losses", torch.empty(0)).to(self.learner.device))
        self.record, self._vectors = record, vectors
        record.format, record.probes = FORMAT, dict(sorted((wanted | record.probes).items()))
        log.warning("Resuming %s at step %d.", describe(spec), self.learner.steps)


def _with_its_data(spec: RunSpec, device: torch.device) -> tuple[RunSpec, Dataset]:
    data, fingerprint = benchmark_of(spec).bound(spec)(
        **{"device": device} if spec.backbone else {}
    )
    if not fingerprint.startswith(spec.fingerprint):
        log.warning(
            "Your %s has fingerprint %s, not %s. Its runs are stored apart and may differ.",
            *(spec.benchmark, fingerprint, spec.fingerprint),
        )
    return spec.model_copy(update={"fingerprint": fingerprint}), data


def run_on(
    spec: RunSpec,
    data: Dataset | None,
    device: str,
    threads: int,
    store: Store,
    recompute: bool = False,
    probes: Collection[str] = (),
    progress: bool = True,
    deadline: float = math.inf,
    watch: Watch | None = None,
) -> Record:
    where = resolve_device(device)
    check_threads(threads)
    probes = [probes] if isinstance(probes, str) else probes
    for name in probes:
        check_probe(name, spec)

    def stored() -> Record | None:
        record = None if recompute else store.find(spec, probes)
        if record:
            log.info("This run is already stored. Add --recompute to train it again.")
        return record

    if record := stored():
        return record
    store.check_writable()
    with isolated(where, threads):
        if data is None:
            spec, data = _with_its_data(spec, where)
        with store.claim(spec):
            if record := stored():  # another process may have finished it while we waited
                return record
            # Replacing a record must not lose the probes that it held.
            earlier = store.find(spec)
            wanted = {*probes, *(earlier.probes if earlier else ())}
            if store.state(spec) == "stale":
                log.warning(
                    "The stored run is from before a part's code or revision changed. Training "
                    "again."
                )
            training = Training(spec, data, where, wanted)
            training.watch = watch
            record = training.finish(store, progress, deadline)
            store.save(record)
    return record
