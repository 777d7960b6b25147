"""The book's learner behind scikit-learn's conventions."""

import copy
import json
import math
import warnings
from dataclasses import fields, replace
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

from .._base.errors import InputError, check_choice
from .._base.files import read_tensors, write_tensors
from .._base.tensors import resolve_device, to_device
from .._runs.approaches import APPROACHES
from .._runs.spec import LEGACY_VALUES, RunSpec, approach_of, make_spec
from ..methods import METHODS
from .arrays import as_features, as_labels, check_same_kind, chunks
from .fitting import Fitted, column_names, conform, for_trunk, new_learner, numbered, train
from .scaling import Scaling, scaling_for

FORMAT = 1
# These shape what a fitted model keeps, so only `fit` can change them.
_SETTINGS = ("method", "objective", "lr", "width", "strength", "shrinkage", "mirror", "network")


class ContinualClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that takes new classes at any call of `partial_fit`, and stores no samples.

    Once fitted it has `classes_` (the labels so far, sorted), `n_features_in_`, and after a data
    frame with named columns, `feature_names_in_`.

    Args:
        method: `ebm`, `gaussian`, or any other method but `joint`.
        random_state: An integer makes training repeatable.
        objective: `softmax` or `ebm`; by default the method's own.
        iters: Optimiser steps per call. By default 200, or three passes if that is more.
            `gaussian` always makes one pass.
        lr: The learning rate. By default 0.003, and 1 for `bgd`.
        batch_size: Samples per step. By default 128, and 1,000 for `gaussian`.
        width: Units per hidden layer, by default 400. For `gaussian`, 2,048 random features or
            256 patch filters.
        strength: Of the regulariser, for the methods that have one.
        features: For `gaussian`: `patches`, `random-relu` or `raw`. By default patches for images
            of at least 12 pixels a side, and otherwise random ReLUs.
        shrinkage: For `gaussian`: how far the covariance moves towards a sphere, above 0 and up to
            1, which is the nearest class mean. By default 0.01.
        mirror: For patches: treat an image and its mirror image alike.
        trunk: Your own `torch.nn.Module` from inputs to features. A copy of it is trained.
        device: `auto`, `cpu` or `cuda`.
    """

    def __init__(
        self,
        method: str = "ebm",
        random_state: Any = None,
        *,
        objective: str | None = None,
        iters: int | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        width: int | None = None,
        strength: float | None = None,
        features: str | None = None,
        shrinkage: float | None = None,
        mirror: bool | None = None,
        trunk: nn.Module | None = None,
        device: str = "auto",
    ) -> None:
        self.method, self.random_state, self.objective = method, random_state, objective
        self.iters, self.lr, self.batch_size, self.width = iters, lr, batch_size, width
        self.strength, self.trunk, self.device = strength, trunk, device
        self.features, self.shrinkage, self.mirror = features, shrinkage, mirror

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these samples as one task."""
        return self._learn(None, X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn one more task, of new classes, old ones or both. `classes` is not needed."""
        return self._learn(getattr(self, "_fitted", None), X, y)

    def energy(self, X: Any) -> NDArray[np.float32]:
        """One energy per sample and class, in the order of `classes_`. Lower is likelier."""
        check_is_fitted(self)
        fitted, x = self._fitted, conform(X, self._fitted)
        device, order = fitted.learner.device, np.argsort(fitted.arrived)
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

    def _learn(self, earlier: Fitted | None, X: Any, y: Any) -> Self:
        x = conform(X, earlier) if earlier else for_trunk(as_features(X), self.trunk)
        spec = self._spec(earlier, x.shape[1:])
        labels = as_labels(y, len(x))
        if (y.shape if hasattr(y, "shape") else np.asarray(y).shape)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        numbers, arrived = numbered(labels, earlier.arrived if earlier else labels[:0])

        if earlier:
            scaling, learner = (
                earlier.scaling.after(earlier.scaling, x),
                copy.deepcopy(earlier.learner),
            )
            fitted = replace(earlier, spec=spec, learner=learner, scaling=scaling, arrived=arrived)
        else:
            shape, is_own = x.shape[1:], self.trunk is not None
            scaling = scaling_for(spec).after(None, x, shared=is_own and x.ndim > 2)
            learner = new_learner(spec, shape, self.trunk, resolve_device(self.device))
            fitted = Fitted(spec, learner, scaling, shape, arrived, column_names(X), is_own)
        iters = spec.iters if self.iters else approach_of(spec).iters_for(len(x), spec.batch_size)
        train(fitted, scaling.apply(x), numbers, iters)
        return self._adopt(fitted)

    def _spec(self, earlier: Fitted | None, shape: tuple[int, ...]) -> RunSpec:
        check_choice("method", self.method, METHODS)
        if METHODS[self.method].keeps_data:
            raise InputError(
                f"{self.method} needs all the data at once: call `fit` with method 'cls'."
            )
        if earlier or isinstance(self.random_state, Integral):
            seed = earlier.spec.seed if earlier else self.random_state
        else:
            seed = check_random_state(self.random_state).randint(2**31)
        settings = {name: getattr(self, name, None) for name in (*_SETTINGS, "iters", "batch_size")}
        if usual := APPROACHES[METHODS[self.method].approach].network_for(shape):
            settings["network"] = self.features or (earlier.spec.network if earlier else usual)
        elif self.features:
            raise InputError(f"features has no effect with method {self.method}. Leave it out.")
        for name in _SETTINGS:
            if earlier and settings[name] not in (None, getattr(earlier.spec, name)):
                name = "features" if name == "network" else name
                raise InputError(f"{name} has changed since training began. Call `fit` to restart.")
        spec = make_spec(benchmark="custom", tasks=1, fingerprint="", seed=seed, **settings)
        if earlier is None:
            return spec
        return earlier.spec.model_copy(update={"iters": spec.iters, "batch_size": spec.batch_size})

    def _adopt(self, fitted: Fitted) -> Self:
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
        write_tensors(Path(path).expanduser(), fitted.learner.state() | scaling, {"ebmlib": text})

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
            spec, shape = make_spec(**LEGACY_VALUES | notes["spec"]), tuple(notes["shape"])
            learner = new_learner(spec, shape, trunk, resolve_device(device))
            learner.restore(tensors)
            ranges = (tensors[field.name].numpy().copy() for field in fields(Scaling))
            scaling = scaling_for(spec)(*ranges)
            arrived = np.array(notes["labels"], dtype=notes["label_type"])
            fitted = Fitted(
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
