"""The book's learner behind scikit-learn's conventions."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._base.errors import InputError, check_choice, listed
from .._base.host import isolated
from .._base.tensors import Shape, resolve_device
from .._data.backbones import full_name
from .._runs.spec import RunSpec, approach_of
from . import calibration, saving
from .arrays import as_array, as_features
from .fitting import Fitted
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
from .parameters import spec_for
from .reading import Reading, are_paths
from .scale_checks import check_scale
from .scaling import scaling_for
from .training import new_learner, train
from .trunks import with_channel
from .trust import Trust


class ContinualClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that takes new classes at any call of `partial_fit`.

    It stores no samples, unless you set `memory`. Once fitted it has `classes_` (the labels so far,
    sorted), `n_features_in_`, `novelty_threshold_` (None unless calibrated), and after a data frame
    with named columns, `feature_names_in_`.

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
            1, which is the nearest class mean; or `auto`, to estimate it from the sums. By default
            0.01, and `auto` with a backbone.
        mirror: For patches: treat an image and its mirror image alike.
        layout: What the axes of a sample are: `channels-first`, `channels-last`, or `features` for
            anything that is no image. By default it follows from the shape.
        trunk: Your own `torch.nn.Module` from inputs to features. A copy of it is trained.
        device: `auto`, `cpu` or `cuda`.
        backbone: A frozen, pretrained network that reads the images first: a name in timm or a
            folder, and perhaps `@` and a size in pixels. X is then paths, PIL images or pixels.
        encode: X is a data frame that may hold text and gaps, to be encoded.
        calibrate: Learn `novelty_threshold_` and, for `gaussian`, a temperature for the
            probabilities. By default on with a backbone, `encode` or shrinkage `auto`.
        memory: Keep this many samples, and replay them. **A saved model then holds them.**
        settings: Other fields of `RunSpec`, such as `loss`, or those of your own parts.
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
        shrinkage: float | str | None = None,
        mirror: bool | None = None,
        trunk: nn.Module | None = None,
        device: str = "auto",
        layout: str | None = None,
        backbone: str | None = None,
        encode: bool = False,
        calibrate: bool | None = None,
        memory: int | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.random_state, self.objective = method, random_state, objective
        self.iters, self.lr, self.batch_size, self.width = iters, lr, batch_size, width
        self.strength, self.trunk, self.device = strength, trunk, device
        self.features, self.shrinkage, self.mirror = features, shrinkage, mirror
        self.layout, self.backbone, self.encode = layout, backbone, encode
        self.calibrate, self.memory, self.settings = calibrate, memory, settings

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the later parameters."""
        super().__setstate__(vars(ContinualClassifier()) | state)
        if "_fitted" in state:
            self._adopt(self._fitted)

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these samples as one task."""
        return self._learn(None, X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn one more task, of new classes, old ones or both.

        `classes` is not needed. A class that it names is in `classes_` at once, with probability 0
        until it has samples. A class that it leaves out is still welcome.
        """
        return self._learn(getattr(self, "_fitted", None), X, y, classes)

    def _each_chunk(self, X: Any, result: Callable[[NDArray], NDArray]) -> NDArray:
        check_is_fitted(self)
        return self._fitted.each_chunk(self._fitted.read(X), result)

    def energy(self, X: Any) -> NDArray[np.float32]:
        """One energy per sample and class, in the order of `classes_`. Lower is likelier."""
        return self._each_chunk(X, lambda energies: energies)

    def predict(self, X: Any) -> NDArray:
        """The label of lowest energy."""
        lowest = self._each_chunk(X, lambda energies: energies.argmin(1))
        return self.classes_[lowest]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The softmax of the negated energies. Only `gaussian` with `calibrate` is calibrated."""
        return self._each_chunk(X, lambda energies: self._fitted.probabilities(energies))

    def novelty(self, X: Any) -> NDArray:
        """How unlike every class each sample is. Above `novelty_threshold_`, call it unknown."""
        check_is_fitted(self)
        return calibration.novelty(self._fitted, self._fitted.read(X))

    def forget(self, classes: Any) -> Self:
        """Never predict this class, or these, again. A later call may teach them anew."""
        check_is_fitted(self)
        wanted = np.array(classes, dtype=object).ravel().tolist()
        known = dict(zip(self.classes_.tolist(), self._fitted.labels.tolist(), strict=True))
        if unknown := [label for label in wanted if label not in known]:
            raise InputError(
                f"the model has no class {listed(unknown)}. It has {listed(known, 20)}."
            )
        with isolated(self._fitted.learner.device):
            return self._adopt(self._fitted.without([known[label] for label in wanted]))

    def to_module(self) -> nn.Module:
        """A copy as a plain module on the CPU, from a batch to scores in the order of `classes_`.

        Their softmax is `predict_proba`. It takes samples as the first call gave them. For photos
        or an encoded table, its `preprocess(X)` makes the batch.
        """
        check_is_fitted(self)
        with isolated(self._fitted.learner.device):
            return self._fitted.to_module()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of correct predictions."""
        lowest = self._each_chunk(X, lambda energies: energies.argmin(1))
        fitted, predicted = self._fitted, self._fitted.labels[lowest]
        labels = as_labels(y, len(predicted), one_hot=bool(fitted.one_hot))
        check_same_kind(labels, fitted.labels, "y")
        if as_array(y, "y").ndim == 2:
            one_hot_width(y, fitted.one_hot)
        return float(np.average(predicted == labels, weights=sample_weight))

    def _learn(self, earlier: Fitted | None, X: Any, y: Any, classes: Any = None) -> Self:
        device = earlier.learner.device if earlier else resolve_device(self.device)
        with isolated(device):
            if are_paths(X):  # refuse bad settings before a long read
                spec_for(self, earlier, (32, 32))
            if earlier:
                earlier = replace(earlier, reading=earlier.reading.after(X))
                reading, x = earlier.reading, earlier.conform(earlier.read(X))
            else:
                reading = Reading.of(X, full_name(self.backbone), self.encode, device).after(X)
                given = as_features(read := reading.apply(X, device, self.layout))
                layout = self.layout if read is X or not reading.backbone else None
                layout = layout or ("channels-first" if read is not X and given.ndim == 4 else None)
                x = with_channel(channels_first(given, layout), self.trunk)
            spec = spec_for(self, earlier, x.shape[1:])
            labels = as_labels(y, len(x), one_hot=bool(earlier and earlier.one_hot))
            numbers, arrived = numbered(labels, earlier.arrived if earlier else labels[:0])
            if earlier:
                scaling = earlier.scaling.after(earlier.scaling, x)
                fitted = replace(earlier, learner=earlier.learner.fork(), scaling=scaling)
                unused = fitted.learner.next_label + np.arange(len(arrived))
                numbers = np.append(fitted.learner.seen, unused)[numbers]
            else:
                fitted = self._started(spec, given.shape[1:], x, layout, device)
                fitted = replace(
                    fitted, columns=column_names(read), as_bytes=are_bytes(y), reading=reading
                )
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
            if not reading.backbone:
                numeric = list(reading.columns.medians) if reading.columns else None
                check_scale(x, fitted.scaling, not earlier, numeric=numeric)
            iters = (
                spec.iters if self.iters else approach_of(spec).iters_for(len(x), spec.batch_size)
            )
            train(fitted, fitted.scaling.apply(x), numbers, iters)
            if fitted.trust:
                fitted = calibration.calibrated(fitted, x, numbers)
        return self._adopt(fitted)

    def _started(
        self, spec: RunSpec, given: Shape, x: NDArray, layout: str | None, device: torch.device
    ) -> Fitted:
        """Before any training. `given` is the shape in which the samples came."""
        shape, is_own = x.shape[1:], self.trunk is not None
        if not layout:
            say_what_was_assumed(given, x, spec.network == "patches" and not self.features, is_own)
        are_images = is_own and x.ndim > 2 and self.layout != "features"
        usually = spec.backbone or self.encode or spec.shrinkage == "auto"
        return Fitted(
            spec,
            new_learner(spec, shape, self.trunk, device),
            scaling_for(spec).after(None, x, shared=are_images),
            shape,
            arrived=np.empty(0),
            columns=None,
            has_own_trunk=is_own,
            layout=self.layout,
            channels_last=has_channels_last(given, layout),
            trust=Trust() if (usually if self.calibrate is None else self.calibrate) else None,
        )

    def _adopt(self, fitted: Fitted) -> Self:
        self._fitted = fitted
        self.classes_, self.n_features_in_ = fitted.labels, math.prod(fitted.shape)
        if fitted.as_bytes:
            self.classes_ = np.char.encode(fitted.labels, "utf-8", "surrogateescape")
        self.novelty_threshold_ = fitted.trust.threshold if fitted.trust else None
        self.__dict__.pop("feature_names_in_", None)
        if are_text(fitted.columns):
            self.feature_names_in_ = np.array(fitted.columns, dtype=object)
        return self

    def save(self, path: Path | str) -> None:
        """Write a safetensors file from which training goes on exactly. It holds no code."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        del parameters["trunk"], parameters["device"]
        parameters["backbone"] = self._fitted.spec.backbone
        if not isinstance(self.random_state, Integral | None):
            parameters["random_state"] = self._fitted.spec.seed
        with isolated(self._fitted.learner.device):
            saving.save(Path(path).expanduser(), self._fitted, parameters)

    @classmethod
    def load(
        cls,
        path: Path | str,
        trunk: nn.Module | None = None,
        device: str = "auto",
        backbone: str | None = None,
    ) -> Self:
        """Read a saved estimator. If it had your own trunk, pass one of the same architecture.

        `backbone` says where its backbone is now. Other weights are refused.
        """
        with isolated(where := resolve_device(device)):
            fitted, parameters = saving.load(Path(path).expanduser(), trunk, where)
            if backbone and (name := full_name(backbone)) != fitted.spec.backbone:
                if not (name and fitted.spec.backbone):
                    raise InputError(
                        f"{path} was trained with backbone {fitted.spec.backbone or 'none'}."
                    )
                spec = fitted.spec.model_copy(update={"backbone": name})
                fitted = replace(fitted, spec=spec, reading=replace(fitted.reading, backbone=name))
                fitted.reading.network(where)
                parameters["backbone"] = name
        for name in parameters:
            check_choice(
                f"parameter in {path}", name, inspect.signature(ContinualClassifier).parameters
            )
        return cls(**parameters, trunk=trunk, device=device)._adopt(fitted)


def fitted_of(model: ContinualClassifier) -> Fitted:
    return model._fitted


def with_fitted(model: ContinualClassifier, fitted: Fitted) -> ContinualClassifier:
    return model._adopt(fitted)
