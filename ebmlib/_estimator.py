"""The book's learner behind scikit-learn's conventions."""

import copy
import json
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, check_random_state
from torch import nn

from ._arrays import as_features, as_labels, check_classes, check_same_kind, chunks
from ._assembly import build_learner, build_model
from ._core import InputError, Labels, evaluating, random_stream, resolve_device, to_device
from ._files import read_tensors, write_tensors
from ._kernels import training_settings
from ._learner import Learner
from ._protocol import iters_for
from ._scaling import Scaling
from ._spec import _LEGACY_VALUES, RunSpec, make_spec
from ._streams import AwareStream
from .methods import METHODS
from .models import Classifier, LateGate

FORMAT = 1
# These shape what a fitted model keeps, so only `fit` can change them.
_SETTINGS = ("method", "objective", "lr", "width", "strength")


@dataclass(frozen=True, eq=False)
class _Fitted:
    """All that training leaves. A call builds a new one, so a failed call changes nothing."""

    spec: RunSpec
    learner: Learner
    scaling: Scaling
    shape: tuple[int, ...]
    arrived: NDArray  # the user's labels; the learner numbers them by their place here
    columns: list[str] | None
    has_own_trunk: bool


class ContinualClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that takes new classes at any call of `partial_fit`, and stores no samples.

    Args:
        method: `ebm`, or any other method but `joint`.
        random_state: An integer makes training repeatable.
        objective: `softmax` or `ebm`; by default the method's own.
        iters: Optimiser steps per call. By default 200, or three passes if that is more.
        lr: The learning rate. By default 0.003, and 1 for `bgd`.
        batch_size: Samples per step.
        width: Units per hidden layer of the default network.
        strength: Of the regulariser, for the methods that have one.
        trunk: Your own `torch.nn.Module` from inputs to features. A copy of it is trained.
        device: `auto`, `cpu` or `cuda`.

    Attributes:
        classes_: The labels seen so far, sorted.
        n_features_in_: Values per sample.
        feature_names_in_: The columns of the first data frame, if they are strings.
    """

    def __init__(
        self,
        method: str = "ebm",
        random_state: Any = None,
        *,
        objective: str | None = None,
        iters: int | None = None,
        lr: float | None = None,
        batch_size: int = 128,
        width: int = 400,
        strength: float | None = None,
        trunk: nn.Module | None = None,
        device: str = "auto",
    ) -> None:
        self.method, self.random_state, self.objective = method, random_state, objective
        self.iters, self.lr, self.batch_size, self.width = iters, lr, batch_size, width
        self.strength, self.trunk, self.device = strength, trunk, device

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these samples as one task."""
        return self._learn(None, X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn one more task, of new classes, old ones or both. `classes` is not needed."""
        return self._learn(getattr(self, "_fitted", None), X, y)

    def energy(self, X: Any) -> NDArray[np.float32]:
        """One energy per sample and class, in the order of `classes_`. Lower is likelier."""
        check_is_fitted(self)
        fitted, x = self._fitted, _conform(X, self._fitted)
        device, order = _device_of(fitted.learner), np.argsort(fitted.arrived)
        parts = (to_device(fitted.scaling.apply(x[rows]), device) for rows in chunks(x))
        return np.concatenate([fitted.learner.energies(p).cpu().numpy()[:, order] for p in parts])

    def predict(self, X: Any) -> NDArray:
        """The label of lowest energy."""
        lowest = self.energy(X).argmin(1)
        return self.classes_[lowest]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The softmax of the negated energies. It is not calibrated between tasks."""
        return softmax(-self.energy(X), axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of correct predictions."""
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        check_same_kind(labels, self.classes_, "y")
        return float(np.average(predicted == labels, weights=sample_weight))

    def _learn(self, earlier: _Fitted | None, X: Any, y: Any) -> Self:
        spec = self._spec(earlier)
        x = _conform(X, earlier) if earlier else _for_trunk(as_features(X), self.trunk)
        labels = as_labels(y, len(x))
        if (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        numbers, arrived = _numbered(labels, earlier.arrived if earlier else labels[:0])

        has_own_trunk = earlier.has_own_trunk if earlier else self.trunk is not None
        scaling = Scaling.after(
            earlier.scaling if earlier else None, x, has_own_trunk and x.ndim > 2
        )
        if earlier:
            learner = copy.deepcopy(earlier.learner)
            fitted = replace(earlier, spec=spec, learner=learner, scaling=scaling, arrived=arrived)
        else:
            learner = self._new_learner(spec, x.shape[1:])
            fitted = _Fitted(
                spec, learner, scaling, x.shape[1:], arrived, _columns(X), has_own_trunk
            )
        iters = spec.iters if self.iters else iters_for(len(x), spec.batch_size)
        _train(fitted, scaling.apply(x), numbers, iters)
        return self._adopt(fitted)

    def _spec(self, earlier: _Fitted | None) -> RunSpec:
        if self.method == "joint":
            raise InputError("joint needs all the data at once: call `fit` with method 'cls'.")
        if earlier or isinstance(self.random_state, Integral):
            seed = earlier.spec.seed if earlier else self.random_state
        else:
            seed = check_random_state(self.random_state).randint(2**31)
        settings = {name: getattr(self, name) for name in (*_SETTINGS, "iters", "batch_size")}
        spec = make_spec(benchmark="custom", tasks=1, fingerprint="", seed=seed, **settings)
        if earlier is None:
            return spec
        for name in _SETTINGS:
            if settings[name] not in (None, getattr(earlier.spec, name)):
                raise InputError(f"{name} has changed since training began. Call `fit` to restart.")
        return earlier.spec.model_copy(update={"iters": spec.iters, "batch_size": spec.batch_size})

    def _new_learner(self, spec: RunSpec, shape: tuple[int, ...]) -> Learner:
        device = resolve_device(self.device)
        if self.trunk is None:
            return build_learner(spec, build_model(spec, shape), device)
        if not isinstance(self.trunk, nn.Module):
            raise InputError(f"trunk must be a torch.nn.Module, not {type(self.trunk).__name__}.")
        trunk = nn.Sequential(copy.deepcopy(self.trunk), nn.Flatten()).to("cpu", torch.float32)
        try:
            with _seeded(spec.seed, 0, device), evaluating(trunk), torch.no_grad():
                width = trunk(torch.zeros(2, *shape)).shape[1]
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"trunk cannot take samples of shape {shape}: {error}") from error
        head = LateGate if METHODS[spec.method].family == "ebm" else Classifier
        return build_learner(spec, head(trunk, width, spec.seed), device)

    def _adopt(self, fitted: _Fitted) -> Self:
        self._fitted = fitted
        self.classes_, self.n_features_in_ = np.sort(fitted.arrived), math.prod(fitted.shape)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.columns:
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        return self

    def save(self, path: Path | str) -> None:
        """Write a safetensors file from which training goes on exactly. It holds no code."""
        check_is_fitted(self)
        fitted, parameters = self._fitted, self.get_params(deep=False)
        del parameters["trunk"], parameters["device"]
        if not isinstance(self.random_state, Integral | None):
            parameters["random_state"] = fitted.spec.seed
        notes = {
            "format": FORMAT,
            "parameters": parameters,
            "spec": fitted.spec.model_dump(mode="json", exclude_none=True),
            "shape": fitted.shape,
            "labels": fitted.arrived.tolist(),
            "label_type": fitted.arrived.dtype.str,
            "columns": fitted.columns,
            "has_own_trunk": fitted.has_own_trunk,
        }
        scaling = {name: torch.tensor(array) for name, array in vars(fitted.scaling).items()}
        text = json.dumps(notes, default=lambda number: number.item())
        write_tensors(Path(path).expanduser(), fitted.learner._state() | scaling, {"ebmlib": text})

    @classmethod
    def load(cls, path: Path | str, trunk: nn.Module | None = None, device: str = "auto") -> Self:
        """Read a saved estimator. If it had your own trunk, pass one of the same architecture."""
        try:
            tensors, metadata = read_tensors(Path(path).expanduser())
            notes = json.loads(metadata["ebmlib"])
            if notes["format"] > FORMAT:
                raise InputError(f"{path} is from a newer ebmlib. Upgrade to read it.")
            if notes["has_own_trunk"] != (trunk is not None):
                remedy = "Pass one like it as `trunk`" if trunk is None else "Leave out `trunk`"
                had = "with" if trunk is None else "without"
                raise InputError(f"{path} was saved {had} a trunk of your own. {remedy}.")
            estimator = cls(**notes["parameters"], trunk=trunk, device=device)
            spec, shape = make_spec(**_LEGACY_VALUES | notes["spec"]), tuple(notes["shape"])
            learner = estimator._new_learner(spec, shape)
            learner._restore(tensors)
            scaling = Scaling(*(tensors[field.name].numpy().copy() for field in fields(Scaling)))
            arrived = np.array(notes["labels"], dtype=notes["label_type"])
            fitted = _Fitted(
                spec, learner, scaling, shape, arrived, notes["columns"], trunk is not None
            )
        except InputError:
            raise
        except RuntimeError as error:
            raise InputError(f"the weights in {path} do not fit this trunk: {error}") from error
        except (OSError, safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} is missing, cut off or not a saved estimator ({error})."
            ) from error
        return estimator._adopt(fitted)


def _columns(X: Any) -> list[str] | None:
    columns = list(getattr(X, "columns", ()))
    return columns if columns and all(isinstance(name, str) for name in columns) else None


def _for_trunk(x: NDArray, trunk: object) -> NDArray:
    layers = trunk.modules() if isinstance(trunk, nn.Module) else ()
    needs_channel = x.ndim == 3 and any(isinstance(layer, nn.Conv2d) for layer in layers)
    return x[:, None] if needs_channel else x


def _conform(X: Any, fitted: _Fitted) -> NDArray:
    """The samples in the shape of the first call's."""
    x, columns, expected = as_features(X), _columns(X), math.prod(fitted.shape)
    if columns and fitted.columns and columns != fitted.columns:
        if sorted(columns) != sorted(fitted.columns) or len(set(columns)) < len(columns):
            odd = sorted(set(columns) ^ set(fitted.columns))[:5]
            raise InputError(f"the columns of X are not the training features: check {odd}.")
        place = {name: number for number, name in enumerate(columns)}
        x = x[:, [place[name] for name in fitted.columns]]
    if x[0].size != expected:
        raise InputError(
            f"X has {x[0].size} features, but ContinualClassifier is expecting {expected} "
            "features as input."
        )
    sides = [[side for side in shape if side > 1] for shape in (x.shape[1:], fitted.shape)]
    if sides[0] != sides[1] and min(map(len, sides)) > 1:
        raise InputError(f"X has samples of shape {x.shape[1:]}, but training had {fitted.shape}.")
    return x.reshape(len(x), *fitted.shape)


def _numbered(labels: NDArray, earlier: NDArray) -> tuple[Labels, NDArray]:
    """Number labels by first appearance, so that what they are called cannot matter."""
    if len(earlier):
        check_same_kind(labels, earlier, "y")
    distinct, first, inverse = np.unique(
        np.concatenate([earlier, labels]), return_index=True, return_inverse=True
    )
    check_classes(len(distinct))
    order = np.argsort(first)
    return np.argsort(order)[inverse[len(earlier) :]], distinct[order]


def _device_of(learner: Learner) -> torch.device:
    return next(learner.model.parameters()).device


@contextmanager
def _seeded(seed: int, task: int, device: torch.device) -> Iterator[None]:
    """A user's trunk may draw from the global stream, as dropout does. Borrow it, seeded."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        state = int(random_stream(seed, "own trunk", task).integers(2**63))
        torch.default_generator.manual_seed(state)
        if device.type == "cuda":
            torch.cuda.manual_seed(state)
        yield


def _train(fitted: _Fitted, x: NDArray, y: Labels, iters: int) -> None:
    learner, spec = fitted.learner, fitted.spec
    if len(y) == 1:  # BatchNorm refuses a batch of one
        x, y = x.repeat(2, axis=0), y.repeat(2)
    device, task = _device_of(learner), learner.tasks_ended
    seed = int(random_stream(spec.seed, "call", task).integers(2**63))
    stream = AwareStream(np.array([0, len(y)]), iters, spec.batch_size, seed)

    def batch(rows: Labels) -> tuple[torch.Tensor, Labels]:
        return to_device(x[rows], device), y[rows]

    learner._meet(y)  # a rare class counts as seen even if no batch holds it
    with training_settings(torch.get_num_threads()), _seeded(spec.seed, task, device):
        for step in range(iters):
            loss = learner.step(*batch(stream.positions(step)))
        if not learner.is_finite(loss):
            raise InputError("training diverged, and the model is as it was. Try a smaller lr.")
        look = stream.last_look(0)
        learner.end_task(map(batch, np.array_split(look, math.ceil(len(look) / spec.batch_size))))
