"""The `Trainer` and streaming LDA behind scikit-learn's conventions."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ebmlib._estimator import files, saving
from ebmlib._estimator.fitted import Fitted
from ebmlib._estimator.fitting import fit_task
from ebmlib._inputs.arrays import as_array
from ebmlib._inputs.backbones import full_name
from ebmlib._inputs.labels import as_labels, check_same_kind, one_hot_width
from ebmlib._inputs.layout import are_text
from ebmlib._util.errors import InputError, check_choice, listed, warn
from ebmlib._util.isolation import isolated
from ebmlib._util.tensors import resolve_device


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
            1, which is the nearest class mean; or `auto`, to estimate it from the data. By default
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
        self.method = method
        self.random_state = random_state
        self.objective = objective
        self.iters = iters
        self.lr = lr
        self.batch_size = batch_size
        self.width = width
        self.strength = strength
        self.features = features
        self.shrinkage = shrinkage
        self.mirror = mirror
        self.trunk = trunk
        self.device = device
        self.layout = layout
        self.backbone = backbone
        self.encode = encode
        self.calibrate = calibrate
        self.memory = memory
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, and learn these samples as one task."""
        return self._adopt(fit_task(vars(self), None, X, y))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn one more task, of new classes, old ones or both.

        `classes` is not needed. A class that it names is in `classes_` at once, with probability 0
        until it has samples. A class that it leaves out is still welcome.
        """
        return self._adopt(fit_task(vars(self), getattr(self, "_fitted", None), X, y, classes))

    def learn_file(self, path: Path | str, label: str | None = None) -> dict[str, Any]:
        """`partial_fit` on a folder of photos, a table or an .npz, as `ebmlib learn` does.

        `label` names a table's column of labels. Returns the summary that `--json` prints.
        """
        earlier = getattr(self, "_fitted", None)
        fitted, summary = files.fit_file(vars(self), earlier, Path(path).expanduser(), label)
        self._adopt(fitted)
        return summary

    def _map_energies(self, X: Any, function: Callable[[NDArray], NDArray]) -> NDArray:
        check_is_fitted(self)
        with isolated(device := self._fitted.learner.device):
            return self._fitted.map_energies(self._fitted.preprocessor.read(X, device), function)

    def energy(self, X: Any) -> NDArray[np.float32]:
        """One energy per sample and class, in the order of `classes_`. Lower is likelier."""
        return self._map_energies(X, lambda energies: energies)

    def predict(self, X: Any) -> NDArray:
        """The label of lowest energy."""
        lowest = self._map_energies(X, lambda energies: energies.argmin(1))
        return self.classes_[lowest]

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """The softmax of the negated energies. Only `gaussian` with `calibrate` is calibrated."""
        return self._map_energies(X, lambda energies: self._fitted.probabilities(energies))

    def novelty(self, X: Any) -> NDArray:
        """How unlike every class each sample is. Above `novelty_threshold_`, call it unknown."""
        check_is_fitted(self)
        with isolated(device := self._fitted.learner.device):
            return self._fitted.novelty(self._fitted.preprocessor.read(X, device))

    def predict_files(
        self, paths: Path | str | Sequence[Path | str], threshold: float | None = None
    ) -> list[dict[str, Any]]:
        """The rows of `ebmlib predict`, for images and folders, one table or one .npz.

        Each has `input`, `label`, `probability`, `novelty` and `unknown`. A sample is unknown if
        its novelty is above `threshold`, which is `novelty_threshold_` by default.
        """
        check_is_fitted(self)
        given = [paths] if isinstance(paths, str | PathLike) else paths
        if not len(given):
            raise InputError("there is no path to predict for.")
        threshold = self.novelty_threshold_ if threshold is None else threshold
        with isolated(self._fitted.learner.device):
            rows = files.predict_files(
                self._fitted, [Path(path).expanduser() for path in given], threshold
            )
        if threshold is None:
            warn("The model has no threshold for novelty, so `unknown` is empty. Give --threshold.")
        return rows

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of correct predictions."""
        lowest = self._map_energies(X, lambda energies: energies.argmin(1))
        fitted, predicted = self._fitted, self._fitted.labels[lowest]
        labels = as_labels(y, len(predicted), one_hot=bool(fitted.one_hot))
        check_same_kind(labels, fitted.labels, "y")
        if as_array(y, "y").ndim == 2:
            one_hot_width(y, fitted.one_hot)
        return float(np.average(predicted == labels, weights=sample_weight))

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

    def _adopt(self, fitted: Fitted) -> Self:
        """Take on a trained state, and set scikit-learn's attributes from it."""
        self._fitted = fitted
        self.classes_ = fitted.labels
        if fitted.as_bytes:
            self.classes_ = np.char.encode(fitted.labels, "utf-8", "surrogateescape")
        self.n_features_in_ = math.prod(fitted.preprocessor.shape)
        self.novelty_threshold_ = fitted.calibration.threshold if fitted.calibration else None
        self.__dict__.pop("feature_names_in_", None)
        if are_text(fitted.preprocessor.columns):
            self.feature_names_in_ = np.array(fitted.preprocessor.columns, dtype=object)
        return self

    def save(self, path: Path | str) -> None:
        """Write a safetensors file from which training goes on exactly. It holds no code."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        del parameters["trunk"], parameters["device"]
        parameters["backbone"] = self._fitted.preprocessor.backbone
        if not isinstance(self.random_state, Integral | None):
            parameters["random_state"] = self._fitted.settings["seed"]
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
            trained_with, name = fitted.preprocessor.backbone, full_name(backbone)
            if backbone and name != trained_with:
                if not (name and trained_with):
                    raise InputError(f"{path} was trained with backbone {trained_with or 'none'}.")
                fitted = replace(fitted, preprocessor=replace(fitted.preprocessor, backbone=name))
                fitted.preprocessor.load_backbone(where)
                parameters["backbone"] = name
        known = inspect.signature(ContinualClassifier).parameters
        for parameter in parameters:
            check_choice(f"parameter in {path}", parameter, known)
        return cls(**parameters, trunk=trunk, device=device)._adopt(fitted)
