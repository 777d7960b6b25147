"""A user's folder, file or arrays, as a data set cut into tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.errors import InputError, check_choice, listed, notice
from .._base.host import isolated
from .._base.parts import NETWORKS
from .._base.tensors import Labels, resolve_device
from .._data.backbones import full_name
from .._data.datasets import VALIDATION_SHARE, Dataset, hold_out
from .._learning.protocol import Learner
from .._runs.approaches import APPROACHES
from .._runs.spec import RunSpec, check_tasks, make_spec, task_groups
from ..methods import METHODS
from . import image_folders, npz_files, table_files
from .fitting import Fitted
from .image_folders import SPLITS, Splits, natural
from .labels import check_classes, check_same_kind, say_if_alike
from .layout import channels_first, has_channels_last, say_what_was_assumed
from .modules import Scorer
from .reading import Reading
from .scale_checks import check_scale
from .scaling import Scaling, scaling_for

_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnData(Dataset):
    """It remembers how it was made, so that a trained model can take new samples."""

    labels: NDArray
    reading: Reading
    shape: tuple[int, ...]
    channels_last: bool
    scaling: Scaling | None = None

    def module(self, spec: RunSpec, learner: Learner) -> Scorer:
        assert self.scaling
        arrived = self.labels[list(spec.class_order or range(len(self.labels)))][learner.seen]
        scaling = self.scaling
        if self.x_train.shape[1:] != self.shape:  # training took flat rows
            scaling = type(scaling)(
                *(part.reshape(1, *self.shape) for part in vars(scaling).values())
            )
        given = {"channels_last": self.channels_last, "reading": self.reading}
        return Fitted(spec, learner, scaling, self.shape, arrived, None, False, **given).to_module()  # type: ignore[arg-type]


def _numbered(labels: NDArray, classes: NDArray, name: str) -> Labels:
    check_same_kind(labels, classes, f"the test set of {name}")
    if len(unknown := np.setdiff1d(labels, classes)):
        raise InputError(f"{name} has class {unknown[0].item()!r} in its test set only.")
    order = np.argsort(classes)
    return order[np.searchsorted(classes[order], labels)]


def _keyed(arrays: Any) -> Mapping[str, Any]:
    if isinstance(arrays, Mapping):
        return arrays
    if not isinstance(arrays, list | tuple) or len(arrays) not in (2, 4):
        raise InputError(
            "data must be a path, (x, y), (x, y, x_test, y_test), or a dictionary of those."
        )
    keys = ("x", "y", "x_test", "y_test")
    return dict(zip(keys, arrays, strict=False))


class Source:
    """Read once for each backbone, however many methods use it."""

    def __init__(
        self,
        data: Any,
        layout: str | None = None,
        label: str | None = None,
        device: str = "cpu",
        threads: int = 1,
    ) -> None:
        self.path = Path(data).expanduser() if isinstance(data, str | PathLike) else None
        self.data, self.name, self.layout, self.label = (
            data,
            str(self.path or "data"),
            layout,
            label,
        )
        self.device, self.threads = resolve_device(device), threads
        self.is_folder = bool(self.path and self.path.is_dir())
        self._read: dict[str | None, OwnData] = {}

    def _splits(self, backbone: str | None) -> tuple[Splits, Reading]:
        path = self.path
        if path and not path.exists():
            raise InputError(f"{path} does not exist. {npz_files.SUPPORTED}")
        if self.is_folder and self.layout == "channels-last":
            raise InputError("the layout of image files is known. Leave it out.")
        is_table = table_files.is_table(path) if path else isinstance(self.data, pd.DataFrame)
        if is_table:
            table = table_files.read(path) if path else self.data
            frame, labels = table_files.split_label(table, self.label, self.name)
            reading = Reading.of(frame, backbone, True, self.device).after(frame)
            return {"train": (reading.apply(frame, self.device), np.array(labels))}, reading
        if self.label:
            raise InputError(
                f"{self.name} is no table, so it has no column {self.label!r}. Leave out --label."
            )
        splits: Mapping[str, tuple[Any, Any]]
        if not path:
            splits = npz_files.splits_of(_keyed(self.data), self.name, are_photos=bool(backbone))
        elif not self.is_folder:
            splits = npz_files.read(path)
        elif backbone:
            files = image_folders.labelled_files(path)
            splits = {
                name: ([x for x, _ in files[name]], [y for _, y in files[name]]) for name in files
            }
        else:
            splits = image_folders.read(path)
        reading = Reading.of(None, backbone, False, self.device)
        return {
            name: (reading.apply(x, self.device, self.layout), np.asarray(y))
            for name, (x, y) in splits.items()
        }, reading

    def read(self, backbone: str | None = None) -> OwnData:
        """Unscaled samples. Classes are numbered in their natural order."""
        with isolated(self.device, self.threads):
            (splits, reading), name = self._splits(backbone), self.name
        given, is_arranged = splits["train"][0].shape[1:], self.is_folder or bool(backbone)
        if not is_arranged:
            splits = {
                split: (channels_first(x, self.layout), y) for split, (x, y) in splits.items()
            }
        x, labels = splits["train"]
        classes = np.unique(labels)
        if classes.dtype.kind == "U":
            classes = np.array(sorted(classes, key=natural))
        check_classes(len(classes))
        if len(classes) < 2:
            raise InputError(
                f"{name} has only the class {classes[0].item()!r}. It needs at least two."
            )
        y = _numbered(labels, classes, name)
        scored_on = next(
            (split for split in SPLITS.values() if split != "train" and split in splits), None
        )
        if scored_on:
            test = splits[scored_on]
            x_test, y_test = test[0], _numbered(test[1], classes, name)
            if x_test[0].squeeze().shape != x[0].squeeze().shape:
                raise InputError(
                    f"{name} has training features of shape {x.shape[1:]}, "
                    f"but test features of shape {x_test.shape[1:]}."
                )
        else:
            held = hold_out(y, _TEST_SHARE)
            x, y, x_test, y_test = x[~held], y[~held], x[held], y[held]
        names = npz_files.class_names(None if reading.columns else self.path, classes)
        say_if_alike(names, "classes")
        counts = [np.bincount(part, minlength=len(names)).tolist() for part in (y, y_test)]
        as_read: dict[str, Any] = {
            "classes": names,
            "counts": {"train": counts[0], "test": counts[1]},
            "splits": {
                split: len(splits[split][1]) for split in SPLITS.values() if split in splits
            },
            "scored_on": f"the {scored_on} split"
            if scored_on
            else "a fifth of each class, held out",
            "size": given,
        }
        if columns := reading.columns:
            as_read["columns"] = columns.by_kind
            as_read["size"] = (len(columns.medians) + len(columns.values),)
        return OwnData(
            *(x, y, x_test.reshape(len(x_test), *x.shape[1:]), y_test, names, as_read),
            labels=classes,
            reading=reading,
            shape=x.shape[1:],
            channels_last=not is_arranged and has_channels_last(given, self.layout),
        )

    def prepare(self, /, **settings: Any) -> tuple[RunSpec, OwnData]:
        """The spec of a run on this data, and the data scaled as the estimator would."""
        if not settings.get("tasks"):
            raise InputError("your own data needs a number of tasks: add --tasks N.")
        if fixed := settings.keys() & {"benchmark", "fingerprint"}:
            raise InputError(f"{min(fixed)} follows from your data. Leave it out.")
        settings |= {"benchmark": "custom"}
        check_choice("method", method := settings.get("method", "ebm"), METHODS)
        approach, backbone = (
            APPROACHES[METHODS[method].approach],
            full_name(settings.get("backbone")),
        )

        def spec_for(shape: tuple[int, ...]) -> RunSpec:
            return make_spec(
                **{"network": None if backbone else approach.network_for(shape)} | settings
            )

        spec_for((32, 32))  # refuse bad settings before reading; images take all that others do
        if backbone not in self._read:
            self._read[backbone] = self.read(backbone)
        data = self._read[backbone]
        spec = spec_for(() if self.layout == "features" else data.shape)
        if not (self.layout or self.is_folder or settings.get("network")):
            say_what_was_assumed(
                data.as_read["size"], data.x_train, spec.network == "patches", False
            )
        if spec.network != "patches" and spec.network not in NETWORKS.own:
            size = data.x_train[0].size
            data = replace(
                data, x_train=data.x_train.reshape(-1, size), x_test=data.x_test.reshape(-1, size)
            )
        check_tasks(spec, len(data.classes))
        scaling, largest = self._scaling(spec, data)
        data = replace(
            data,
            x_train=scaling.apply(data.x_train),
            x_test=scaling.apply(data.x_test),
            scaling=scaling,
        )
        iters = (
            spec.iters if settings.get("iters") else approach.iters_for(largest, spec.batch_size)
        )
        return spec.model_copy(update={"fingerprint": data.fingerprint(), "iters": iters}), data

    def _scaling(self, spec: RunSpec, data: OwnData) -> tuple[Scaling, int]:
        """After all tasks, in their order; and the size of the largest."""
        order, y_scored = np.array(spec.class_order or range(len(data.classes))), data.y_test
        if spec.evaluate_on == "validation":
            y_scored = data.y_train[hold_out(data.y_train, VALIDATION_SHARE)]
        scaling, largest, name = None, 0, self.name
        for task in (order[group] for group in task_groups(spec, len(order))):
            first = data.classes[task[0]]
            if not np.isin(y_scored, task).any():
                raise InputError(
                    f"{name} has no sample of class {first!r} left to test on. Add samples, or use "
                    "fewer tasks."
                )
            x = data.x_train[np.isin(data.y_train, task)]
            scaling, is_first = (
                scaling_for(spec).after(scaling, x, shared=x.ndim > 2),
                scaling is None,
            )
            if not spec.backbone:
                numeric = data.as_read.get("columns", {}).get("numbers")
                check_scale(x, scaling, is_first, f"the task of class {first!r} in {name}", numeric)
            largest = max(largest, len(x))
        if untested := [data.classes[label] for label in np.setdiff1d(order, y_scored)]:
            notice(
                f"{name} has no sample to score for {listed(untested)}. The accuracy leaves them "
                "out."
            )
        assert scaling
        return scaling, largest
