"""The book's learner behind scikit-learn's conventions."""

import copy
import inspect
import math
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_random_state
from torch import nn

from .._base.errors import InputError, check_choice
from .._base.host import isolated
from .._base.tensors import Shape, resolve_device
from .._runs.approaches import APPROACHES
from .._runs.spec import RunSpec, approach_of, make_spec
from ..methods import METHODS
from . import saving
from .arrays import as_array, as_features
from .fitting import Fitted, new_learner, train
from .labels import (
    are_bytes,
    as_labels,
    check_classes,
    check_same_kind,
    joined,
    numbered,
    one_hot_width,
)
from .layout import are_text, channels_first, column_names, has_channels_last, say_what_was_assumed
from .scale_checks import check_scale
from .scaling import scaling_for
from .trunks import with_channel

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
        layout: What the axes of a sample are: `channels-first`, `channels-last`, or `features` for
            anything that is no image. By default it follows from the shape.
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
        layout: str | None = None,
    ) -> None:
        self.method, self.random_state, self.objective = method, random_state, objective
        self.iters, self.lr, self.batch_size, self.width = iters, lr, batch_size, width
        self.strength, self.trunk, self.device = strength, trunk, device
        self.features, self.shrinkage, self.mirror = features, shrinkage, mirror
        self.layout = layout

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the later parameters."""
        super().__setstate__(vars(ContinualClassifier()) | state)

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these samples as one task."""
        return self._learn(None, X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn one more task, of new classes, old ones or both.

        `classes` is not needed. A class that it names is in `classes_` at once, with probability 0
        until it has samples. A class that it leaves out is still welcome.
        """
        return self._learn(getattr(self, "_fitted", None), X, y, classes)

    def energy(self, X: Any) -> NDArray[np.float32]:
        """One energy per sample and class, in the order of `classes_`. Lower is likelier."""
        check_is_fitted(self)
        return self._fitted.each_chunk(X, lambda energies: energies)

    def predict(self, X: Any) -> NDArray:
        """The label of lowest energy."""
        check_is_fitted(self)
        lowest = self._fitted.each_chunk(X, lambda energies: energies.argmin(1))
        return self.classes_[lowest]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The softmax of the negated energies. It is not calibrated between tasks."""
        check_is_fitted(self)
        return self._fitted.each_chunk(X, lambda energies: softmax(-energies, axis=1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of correct predictions."""
        check_is_fitted(self)
        fitted = self._fitted
        predicted = fitted.labels[fitted.each_chunk(X, lambda energies: energies.argmin(1))]
        labels = as_labels(y, len(predicted), one_hot=bool(fitted.one_hot))
        check_same_kind(labels, fitted.labels, "y")
        if as_array(y, "y").ndim == 2:
            one_hot_width(y, fitted.one_hot)
        return float(np.average(predicted == labels, weights=sample_weight))

    def _learn(self, earlier: Fitted | None, X: Any, y: Any, classes: Any = None) -> Self:
        device = earlier.learner.device if earlier else resolve_device(self.device)
        with isolated(device):
            given = earlier.conform(X) if earlier else as_features(X)
            x = given if earlier else with_channel(channels_first(given, self.layout), self.trunk)
            spec = self._spec(earlier, x.shape[1:])
            labels = as_labels(y, len(x), one_hot=bool(earlier and earlier.one_hot))
            numbers, arrived = numbered(labels, earlier.arrived if earlier else labels[:0])
            if earlier:
                scaling = earlier.scaling.after(earlier.scaling, x)
                fitted = replace(earlier, learner=copy.deepcopy(earlier.learner), scaling=scaling)
            else:
                fitted = self._started(spec, given.shape[1:], x, device)
                fitted = replace(fitted, columns=column_names(X), as_bytes=are_bytes(y))
            declared = np.array(fitted.declared)
            if classes is not None and len(classes):
                declared = joined(declared, as_labels(list(classes), len(classes), "classes"))
                check_classes(len(np.unique(joined(arrived, declared, "classes"))))
            fitted = replace(
                fitted,
                spec=spec,
                arrived=arrived,
                declared=np.unique(declared).tolist(),
                one_hot=one_hot_width(y, fitted.one_hot),
            )
            check_scale(x, fitted.scaling, is_first=not earlier)
            iters = (
                spec.iters if self.iters else approach_of(spec).iters_for(len(x), spec.batch_size)
            )
            train(fitted, fitted.scaling.apply(x), numbers, iters)
        return self._adopt(fitted)

    def _started(self, spec: RunSpec, given: Shape, x: NDArray, device: torch.device) -> Fitted:
        """Before any training. `given` is the shape in which the samples came."""
        shape, is_own = x.shape[1:], self.trunk is not None
        if not self.layout:
            say_what_was_assumed(given, x, spec.network == "patches" and not self.features, is_own)
        are_images = is_own and x.ndim > 2 and self.layout != "features"
        return Fitted(
            spec,
            new_learner(spec, shape, self.trunk, device),
            scaling_for(spec).after(None, x, shared=are_images),
            shape,
            arrived=np.empty(0),
            columns=None,
            has_own_trunk=is_own,
            layout=self.layout,
            channels_last=has_channels_last(given, self.layout),
        )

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
        if usual := APPROACHES[METHODS[self.method].approach].network_for(
            () if self.layout == "features" else shape
        ):
            settings["network"] = self.features or (earlier.spec.network if earlier else usual)
        elif self.features:
            raise InputError(f"features has no effect with method {self.method}. Leave it out.")
        if earlier and self.layout not in (None, earlier.layout):
            raise InputError("layout has changed since training began. Call `fit` to restart.")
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
        self.classes_, self.n_features_in_ = fitted.labels, math.prod(fitted.shape)
        if fitted.as_bytes:
            self.classes_ = np.char.encode(fitted.labels, "utf-8", "surrogateescape")
        self.__dict__.pop("feature_names_in_", None)
        if are_text(fitted.columns):
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        return self

    def save(self, path: Path | str) -> None:
        """Write a safetensors file from which training goes on exactly. It holds no code."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        del parameters["trunk"], parameters["device"]
        if not isinstance(self.random_state, Integral | None):
            parameters["random_state"] = self._fitted.spec.seed
        with isolated(self._fitted.learner.device):
            saving.save(Path(path).expanduser(), self._fitted, parameters)

    @classmethod
    def load(cls, path: Path | str, trunk: nn.Module | None = None, device: str = "auto") -> Self:
        """Read a saved estimator. If it had your own trunk, pass one of the same architecture."""
        with isolated(where := resolve_device(device)):
            fitted, parameters = saving.load(Path(path).expanduser(), trunk, where)
        for name in parameters:
            check_choice(
                f"parameter in {path}", name, inspect.signature(ContinualClassifier).parameters
            )
        return cls(**parameters, trunk=trunk, device=device)._adopt(fitted)
