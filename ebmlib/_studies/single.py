"""`ebmlib.run`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from .._base.errors import InputError
from .._base.host import isolated
from .._base.tensors import resolve_device
from .._benchmarks.custom import CUSTOM
from .._own_data.modules import Scorer
from .._runs.runner import Training, run_on
from .._runs.spec import RunSpec
from .._runs.store import Store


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

    @classmethod
    def of(cls, training: Training, loss: Tensor | None) -> "Progress":
        steps, iters = training.learner.steps, training.spec.iters
        ended = [] if steps % iters or training.record.diverged else training.record.accuracy_matrix
        return cls(
            *(steps, (steps - 1) // iters, None if loss is None else loss.item()),
            list(ended[-1]) if ended else None,
            getattr(training.learner, "model", None),
        )


def _settings_for_own_data(spec: RunSpec) -> dict[str, Any]:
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
    own, trained = None, list[Training]()
    if data is not None:
        from .._own_data.readers import Source  # scikit-learn and pandas take seconds to import

        source = Source(data, layout, label, device, threads)
        spec, own = source.prepare(**_settings_for_own_data(spec))
    elif label or layout:
        raise InputError("label and layout describe your own data. Use them with `data`.")

    def watch(training: Training, loss: Tensor | None) -> None:
        trained[:] = [training]
        if callback:
            callback(Progress.of(training, loss))

    is_watched = bool(callback or return_model)
    how = (device, threads, Store(store), recompute or is_watched, probes, progress)
    record = run_on(spec, own, *how, watch=watch if is_watched else None)
    if not return_model or record.diverged:
        return (record, None) if return_model else record
    learner, names = trained[0].learner, trained[0].data.class_names
    with isolated(resolve_device(device), threads):
        if own:
            return record, own.module(spec, learner)
        is_renumbered = len(names) > len(set(names))  # each task has labels of its own
        labels = np.arange(len(names)) if is_renumbered else np.array(names, dtype=np.int64)
        return record, Scorer(learner, labels[learner.seen])
