"""A user's .npz file or folder of images, as a data set cut into tasks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import InputError, check_choice, listed, notice
from .._base.tensors import Labels
from .._benchmarks.custom import CUSTOM
from .._data.datasets import VALIDATION_SHARE, Dataset, hold_out
from .._runs.approaches import APPROACHES
from .._runs.spec import RunSpec, check_tasks, make_spec
from ..methods import METHODS
from . import image_folders, npz_files
from .image_folders import SPLITS, natural
from .labels import check_classes, check_same_kind
from .layout import channels_first, say_what_was_assumed
from .scale_checks import check_scale
from .scaling import scaling_for

_TEST_SHARE = 0.2


def _numbered(labels: NDArray, classes: NDArray, path: Path) -> Labels:
    check_same_kind(labels, classes, f"the test set of {path}")
    if len(unknown := np.setdiff1d(labels, classes)):
        raise InputError(f"{path} has class {unknown[0].item()!r} in its test set only.")
    order = np.argsort(classes)
    return order[np.searchsorted(classes[order], labels)]


def read(path: Path, layout: str | None = None) -> Dataset:
    """Unscaled samples. Classes are numbered in their natural order."""
    if not path.exists():
        raise InputError(f"{path} does not exist. {npz_files.SUPPORTED}")
    splits = image_folders.read(path) if path.is_dir() else npz_files.read(path)
    if path.is_dir() and layout == "channels-last":
        raise InputError("the layout of image files is known. Leave it out.")
    given = splits["train"][0].shape[1:]
    if not path.is_dir():
        splits = {name: (channels_first(x, layout), y) for name, (x, y) in splits.items()}
    x, labels = splits["train"]
    classes = np.unique(labels)
    if classes.dtype.kind == "U":
        classes = np.array(sorted(classes, key=natural))
    check_classes(len(classes))
    if len(classes) < 2:
        raise InputError(f"{path} has only the class {classes[0].item()!r}. It needs at least two.")
    y = _numbered(labels, classes, path)
    scored_on = next((name for name in SPLITS.values() if name != "train" and name in splits), None)
    if scored_on:
        test = splits[scored_on]
        x_test, y_test = test[0], _numbered(test[1], classes, path)
        if x_test[0].squeeze().shape != x[0].squeeze().shape:
            raise InputError(
                f"{path} has training features of shape {x.shape[1:]}, "
                f"but test features of shape {x_test.shape[1:]}."
            )
    else:
        held = hold_out(y, _TEST_SHARE)
        x, y, x_test, y_test = x[~held], y[~held], x[held], y[held]
    names = npz_files.class_names(path, classes)
    counts = [np.bincount(part, minlength=len(names)).tolist() for part in (y, y_test)]
    as_read = {
        "classes": names,
        "counts": {"train": counts[0], "test": counts[1]},
        "splits": {name: len(splits[name][1]) for name in SPLITS.values() if name in splits},
        "scored_on": f"the {scored_on} split" if scored_on else "a fifth of each class, held out",
        "size": given,
    }
    return Dataset(x, y, x_test.reshape(len(x_test), *x.shape[1:]), y_test, names, as_read)


def prepare(
    path: Path | str, layout: str | None = None, /, **settings: Any
) -> tuple[RunSpec, Dataset]:
    """The spec of a run on this data, and the data scaled as the estimator would."""
    if not settings.get("tasks"):
        raise InputError("your own data needs a number of tasks: add --tasks N.")
    if fixed := settings.keys() & {"benchmark", "fingerprint"}:
        raise InputError(f"{min(fixed)} follows from your data. Leave it out.")
    settings |= {"benchmark": "custom", "fingerprint": ""}
    check_choice("method", method := settings.get("method", "ebm"), METHODS)
    approach = APPROACHES[METHODS[method].approach]
    # Refuse bad settings before reading. Images take every setting that other samples do.
    make_spec(**{"network": approach.network_for((32, 32))} | settings)
    data = read(path := Path(path).expanduser(), layout)
    spec = make_spec(
        **{"network": approach.network_for(() if layout == "features" else data.x_train.shape[1:])}
        | settings
    )
    if not (layout or path.is_dir() or settings.get("network")):
        say_what_was_assumed(data.as_read["size"], data.x_train, spec.network == "patches", False)
    if spec.network != "patches":
        size = data.x_train[0].size
        data = replace(
            data, x_train=data.x_train.reshape(-1, size), x_test=data.x_test.reshape(-1, size)
        )
    check_tasks(spec, len(data.classes))
    order = np.array(spec.class_order or range(len(data.classes)))
    y_scored = data.y_test
    if spec.evaluate_on == "validation":
        y_scored = data.y_train[hold_out(data.y_train, VALIDATION_SHARE)]
    scaling, largest = None, 0
    for task in (order[group] for group in CUSTOM.groups(len(order), spec.tasks)):
        if not np.isin(y_scored, task).any():
            raise InputError(
                f"{path} has no sample of class {data.classes[task[0]]!r} left to test on. "
                "Add samples, or use fewer tasks."
            )
        x = data.x_train[np.isin(data.y_train, task)]
        scaling, is_first = scaling_for(spec).after(scaling, x), scaling is None
        check_scale(x, scaling, is_first, f"the task of class {data.classes[task[0]]!r} in {path}")
        largest = max(largest, len(x))
    assert scaling is not None
    if untested := [data.classes[label] for label in np.setdiff1d(order, y_scored)]:
        notice(
            f"{path} has no sample to score for {listed(untested)}. The accuracy leaves them out."
        )
    data = replace(data, x_train=scaling.apply(data.x_train), x_test=scaling.apply(data.x_test))
    usual_iters = approach.iters_for(largest, spec.batch_size)
    iters = spec.iters if settings.get("iters") else usual_iters
    return spec.model_copy(update={"fingerprint": data.fingerprint(), "iters": iters}), data
