"""A user's folder, file or arrays, as a benchmark's data set."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebmlib._config.defaults import own_data_defaults, own_data_iters
from ebmlib._experiments.datasets.dataset import VALIDATION_SHARE, Dataset, hold_out
from ebmlib._experiments.spec import RunSpec, check_tasks, make_spec, task_groups, uses_gradients
from ebmlib._inputs.backbones import full_name
from ebmlib._inputs.image_folders import SPLITS, Splits, natural_key
from ebmlib._inputs.labels import check_classes, check_same_kind, warn_if_alike
from ebmlib._inputs.layout import warn_of_guessed_layout
from ebmlib._inputs.loading import LabelledData, from_memory, load
from ebmlib._inputs.preprocessor import Preprocessor
from ebmlib._util.errors import InputError, listed, warn
from ebmlib._util.isolation import isolated
from ebmlib._util.tensors import Labels, Shape, resolve_device
from ebmlib.methods import METHODS
from ebmlib.models._networks import NETWORKS

_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnData(Dataset):
    """It remembers how it was made, so that a trained model can take new samples.

    Attributes:
        labels: The user's label for each class.
        summary: What was read, for the user to check.
    """

    labels: NDArray
    preprocessor: Preprocessor
    summary: dict[str, Any]


class DataSource:
    """A user's `data`. It is read once for each backbone, however many methods use it."""

    def __init__(
        self,
        data: Any,
        layout: str | None = None,
        label: str | None = None,
        device: str = "cpu",
        threads: int = 1,
    ) -> None:
        self.data, self.layout, self.label = data, layout, label
        self.path = Path(data).expanduser() if isinstance(data, str | PathLike) else None
        self.name = str(self.path or "data")
        self.device, self.threads = resolve_device(device), threads
        self._is_folder = bool(self.path and self.path.is_dir())
        self._by_backbone: dict[str | None, OwnData] = {}

    def prepare(self, /, **settings: Any) -> tuple[RunSpec, OwnData]:
        """The spec of a run on this data, and the data scaled as the estimator would."""
        if not settings.get("tasks"):
            raise InputError("your own data needs a number of tasks: add --tasks N.")
        if fixed := settings.keys() & {"benchmark", "fingerprint"}:
            raise InputError(f"{min(fixed)} follows from your data. Leave it out.")
        # Refuse bad settings before a long read. Images take every setting that other data does.
        backbone = _spec_for(settings, (32, 32)).backbone
        if backbone not in self._by_backbone:
            self._by_backbone[backbone] = self.read(backbone)
        data = self._by_backbone[backbone]
        spec = _spec_for(settings, () if self.layout == "features" else data.preprocessor.shape)
        if not (self.layout or self._is_folder or settings.get("network")):
            given = data.preprocessor.given_shape
            warn_of_guessed_layout(given, data.x_train, spec.network == "patches", False)
        check_tasks(spec, len(data.classes))

        order = np.array(spec.class_order or range(len(data.classes)))
        tasks = [order[group] for group in task_groups(spec, len(order))]
        self._check_testable(spec, data, tasks)
        data = self._scaled(spec, data, tasks)
        changes: dict[str, Any] = {"fingerprint": data.fingerprint()}
        if not settings.get("iters"):
            largest = max(int(np.isin(data.y_train, task).sum()) for task in tasks)
            changes["iters"] = own_data_iters(largest, spec.batch_size, uses_gradients(spec))
        return spec.model_copy(update=changes), data

    def read(self, backbone: str | None = None) -> OwnData:
        """Unscaled samples. Classes are numbered in their natural order."""
        if self._is_folder and self.layout == "channels-last":
            raise InputError("the layout of image files is known. Leave it out.")
        with isolated(self.device, self.threads):
            if self.path:
                loaded = load(self.path, self.label)
            else:
                loaded = from_memory(self.data, self.label, are_photos=bool(backbone))
            preprocessor, splits = self._decoded(loaded, backbone)
        x, labels = splits["train"]
        classes = self._classes(labels)
        y = self._numbered(labels, classes)
        present = [split for split in dict.fromkeys(SPLITS.values()) if split in splits]
        if others := present[1:]:
            x_test, y_test = splits[others[0]][0], self._numbered(splits[others[0]][1], classes)
        else:
            held = hold_out(y, _TEST_SHARE)
            x, y, x_test, y_test = x[~held], y[~held], x[held], y[held]
        names = loaded.class_names(classes)
        warn_if_alike(names, "classes")

        summary: dict[str, Any] = {
            "classes": names,
            "counts": {
                "train": np.bincount(y, minlength=len(names)).tolist(),
                "test": np.bincount(y_test, minlength=len(names)).tolist(),
            },
            "splits": {split: len(splits[split][1]) for split in present},
            "scored_on": f"the {others[0]} split" if others else "a fifth of each class, held out",
            "size": preprocessor.given_shape,
        }
        if encoder := preprocessor.table_encoder:
            summary["columns"] = encoder.by_kind
            summary["size"] = (len(encoder.medians) + len(encoder.values),)
        return OwnData(
            x, y, x_test, y_test, names, labels=classes, preprocessor=preprocessor, summary=summary
        )

    def _decoded(self, loaded: LabelledData, backbone: str | None) -> tuple[Preprocessor, Splits]:
        """Each split as numbers, in the shape of the training split."""
        X, _ = loaded.splits["train"]
        is_table = loaded.kind == "table"
        preprocessor, x = Preprocessor.start(X, self.device, self.layout, backbone, is_table)
        inputs = {"train": x}
        for split in loaded.splits.keys() - {"train"}:
            decoded = preprocessor.decode(loaded.splits[split][0], self.device)
            try:
                inputs[split] = preprocessor.arrange(decoded)
            except InputError as error:
                raise InputError(
                    f"{self.name} has training features of shape {preprocessor.given_shape}, "
                    f"but {split} features of shape {np.shape(decoded)[1:]}."
                ) from error
        if loaded.kind == "photos" and not backbone:
            if x.dtype == np.uint8 and 0 < np.ptp(x) < 4:
                warn(f"The images of {self.name} are all but blank at 8 bits. Pass an .npz.")
            if all((image == image[0]).all() for images in inputs.values() for image in images):
                inputs = {split: images[:, :1] for split, images in inputs.items()}  # all are grey
                preprocessor = replace(preprocessor, shape=inputs["train"].shape[1:])
        labels = {split: np.array(y.tolist()) for split, (_, y) in loaded.splits.items()}
        return preprocessor, {split: (inputs[split], labels[split]) for split in inputs}

    def _classes(self, labels: NDArray) -> NDArray:
        classes = np.unique(labels)
        if classes.dtype.kind == "U":
            classes = np.array(sorted(classes, key=natural_key))
        check_classes(len(classes))
        if len(classes) < 2:
            raise InputError(
                f"{self.name} has only the class {classes[0].item()!r}. It needs at least two."
            )
        return classes

    def _numbered(self, labels: NDArray, classes: NDArray) -> Labels:
        """Each label's place among the classes of the training split."""
        check_same_kind(labels, classes, f"the test set of {self.name}")
        if len(unknown := np.setdiff1d(labels, classes)):
            raise InputError(f"{self.name} has class {unknown[0].item()!r} in its test set only.")
        order = np.argsort(classes)
        return order[np.searchsorted(classes[order], labels)]

    def _check_testable(self, spec: RunSpec, data: OwnData, tasks: list[Labels]) -> None:
        """Refuse a task with no sample to score, and warn of a class with none."""
        scored = data.y_test
        if spec.evaluate_on == "validation":
            scored = data.y_train[hold_out(data.y_train, VALIDATION_SHARE)]
        for task in tasks:
            if not np.isin(scored, task).any():
                raise InputError(
                    f"{self.name} has no sample of class {data.classes[task[0]]!r} left to test "
                    "on. Add samples, or use fewer tasks."
                )
        if untested := [data.classes[c] for c in np.setdiff1d(np.concatenate(tasks), scored)]:
            warn(
                f"{self.name} has no sample to score for {listed(untested)}. The accuracy leaves "
                "them out."
            )

    def _scaled(self, spec: RunSpec, data: OwnData, tasks: list[Labels]) -> OwnData:
        """With the scale that the tasks give in their order. Dense networks get flat rows."""
        keeps_shape = spec.network == "patches" or spec.network in NETWORKS.users_parts
        preprocessor = data.preprocessor
        for task in tasks:
            x = data.x_train[np.isin(data.y_train, task)]
            name = f"the task of class {data.classes[task[0]]!r} in {self.name}"
            per_channel = keeps_shape and x.ndim > 2
            preprocessor = preprocessor.with_scale_of(x, spec.network, per_channel, name)
        train, test = preprocessor.scale(data.x_train), preprocessor.scale(data.x_test)
        if not keeps_shape:
            train, test = train.reshape(len(train), -1), test.reshape(len(test), -1)
        return replace(data, x_train=train, x_test=test, preprocessor=preprocessor)


def _spec_for(settings: dict[str, Any], shape: Shape) -> RunSpec:
    """The default features of `gaussian` depend on the shape of the samples."""
    if not METHODS.lookup(settings.get("method", "ebm")).uses_gradients:
        defaults = own_data_defaults(shape, bool(full_name(settings.get("backbone"))))
        settings = {"network": (defaults.gaussian or {})["network"]} | settings
    return make_spec(benchmark="custom", **settings)
