"""`ebmlib.run`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, nn

from ebmlib._estimator.export import Scorer
from ebmlib._experiments.benchmarks.custom import CUSTOM
from ebmlib._experiments.runner import find_or_train
from ebmlib._experiments.spec import RunSpec
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import TrainingRun
from ebmlib._util.errors import InputError
from ebmlib._util.isolation import isolated
from ebmlib._util.tensors import resolve_device
from ebmlib.trainer import Trainer

if TYPE_CHECKING:
    from ebmlib._experiments.own_data import OwnData


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each step.

    Attributes:
        step: Steps so far, over all tasks.
        task: The step's task, from 0.
        loss: The batch's loss, or None where there is none.
        accuracies: After a task's last step, the Class-IL accuracy on each task; otherwise None.
        model: The `EnergyModel` in training, to look at and not to change. `gaussian` has none.
    """

    step: int
    task: int
    loss: float | None
    accuracies: list[float] | None
    model: nn.Module | None


def _progress(training: TrainingRun, loss: Tensor | None) -> Progress:
    learner, record, iters = training.learner, training.record, training.spec.iters
    has_new_row = learner.steps % iters == 0 and not record.diverged
    return Progress(
        step=learner.steps,
        task=(learner.steps - 1) // iters,
        loss=None if loss is None else loss.item(),
        accuracies=list(record.accuracy_matrix[-1]) if has_new_row else None,
        model=learner.model if isinstance(learner, Trainer) else None,
    )


def _settings_for_own_data(spec: RunSpec) -> dict[str, Any]:
    """What the user stated, so that the rest can take the defaults for their data."""
    stated = {name: getattr(spec, name) for name in spec.model_fields_set - {"fingerprint"}}
    if (benchmark := stated.pop("benchmark", CUSTOM.name)) != CUSTOM.name:
        raise InputError(
            f"the spec names benchmark {benchmark!r}, and there is data too. Keep one."
        )
    return stated | {"tasks": spec.tasks}


def run(
    spec: RunSpec,
    data: Any = None,
    callback: Callable[[Progress], object] | None = None,
    *,
    device: str = "auto",
    threads: int = 1,
    store: Path | str | None = None,
    recompute: bool = False,
    probes: Collection[str] = (),
    progress: bool = True,
    return_model: bool = False,
    label: str | None = None,
    layout: str | None = None,
) -> Any:
    """Return the stored `Record` of `spec`, or train it and store it. An interrupted run resumes.

    Args:
        spec: What to run.
        data: Your own, in the benchmark's place: a path, `(x, y)`, `(x, y, x_test, y_test)`, or a
            dictionary with an .npz's keys. What the spec leaves unset takes the defaults for it.
        callback: Called after each step with a `Progress`. A stored run is trained again for it.
        device: `auto`, `cpu` or `cuda`.
        threads: CPU threads. Another number may round differently; published runs use one.
        store: The folder for new runs. By default `EBMLIB_STORE`, or the user's cache folder.
        recompute: Train even if a finished run is stored.
        probes: Extra measurements: `loss`, `curves`, `confusion`, `landscape`, `fisher`,
            `interference`, `offsets`; for `gaussian`, `shrinkages` instead of `loss`, `fisher` and
            `interference`.
        progress: Show a bar, if standard error is a terminal.
        return_model: Return `(record, model)`, with the model as `ContinualClassifier.to_module`
            gives it, or None if the run diverged. Stores keep no weights, so this always trains.
        label: The column of labels, if `data` is a table.
        layout: What the axes of your samples are, as for `ContinualClassifier`.
    """
    if not isinstance(spec, RunSpec):
        raise InputError(f"spec must be a RunSpec, not {type(spec).__name__}.")
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function, not {callback!r}.")
    own = None
    if data is not None:
        from ebmlib._experiments.own_data import DataSource  # pandas takes seconds to import

        source = DataSource(data, layout, label, device, threads)
        spec, own = source.prepare(**_settings_for_own_data(spec))
    elif label or layout:
        raise InputError("label and layout describe your own data. Use them with `data`.")

    latest: list[TrainingRun] = []

    def after_step(training: TrainingRun, loss: Tensor | None) -> None:
        latest[:] = [training]
        if callback:
            callback(_progress(training, loss))

    must_train = bool(callback or return_model)
    record = find_or_train(
        spec,
        own,
        Store(store),
        device=device,
        threads=threads,
        recompute=recompute or must_train,
        probes=probes,
        progress=progress,
        callback=after_step if must_train else None,
    )
    if not return_model:
        return record
    with isolated(resolve_device(device), threads):
        return record, None if record.diverged else _as_module(latest[0], own)


def _as_module(training: TrainingRun, own: "OwnData | None") -> Scorer:
    """The trained learner, with the data's labels and, for a user's data, its preprocessing."""
    learner, names = training.learner, training.data.class_names
    if own is None:
        is_renumbered = len(names) > len(set(names))  # each task has labels of its own
        labels = np.arange(len(names)) if is_renumbered else np.array(names, dtype=np.int64)
        return Scorer(learner, labels[learner.seen])
    labels = own.labels[list(training.spec.class_order or range(len(own.labels)))]
    front, preprocess = own.preprocessor.to_module(), own.preprocessor.module_input
    return Scorer(learner, labels[learner.seen], front=front, preprocess=preprocess)
