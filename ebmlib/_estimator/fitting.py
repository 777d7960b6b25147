"""One call of `fit` or `partial_fit`: from the user's samples to a new `Fitted`."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ebmlib._config.build import Learner, build_learner
from ebmlib._config.defaults import OWN_DATA, Settings, own_data_iters
from ebmlib._estimator.calibration import Calibration
from ebmlib._estimator.fitted import Fitted
from ebmlib._estimator.settings import Parameters, first_settings, later_settings
from ebmlib._estimator.trunks import generator_for, model_around, needs_channel_axis
from ebmlib._inputs.backbones import full_name
from ebmlib._inputs.labels import (
    are_bytes,
    as_labels,
    check_classes,
    joined,
    numbered,
    one_hot_width,
)
from ebmlib._inputs.layout import warn_of_guessed_layout
from ebmlib._inputs.photos import are_paths
from ebmlib._inputs.preprocessor import Preprocessor
from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib._util.errors import DivergedError, InputError
from ebmlib._util.isolation import isolated
from ebmlib._util.tensors import Labels, Shape, resolve_device


def new_learner(settings: Settings, shape: Shape, trunk: object, device: torch.device) -> Learner:
    """A `Trainer`, around the user's trunk if there is one; or a `StreamingLDA`."""
    model = None if trunk is None else model_around(trunk, shape, settings)
    learner = build_learner(settings, OWN_DATA, shape, device, model)
    if isinstance(learner, StreamingLDA):
        learner.is_interactive = True
    return learner


def fit_task(
    parameters: Parameters, earlier: Fitted | None, X: Any, y: Any, classes: Any = None
) -> Fitted:
    """The model after one more task. `earlier` stays as it is."""
    device = earlier.learner.device if earlier else resolve_device(parameters["device"])
    with isolated(device):
        if earlier:
            fitted, x = _continued(parameters, earlier, X)
        else:
            fitted, x = _started(parameters, X, device)
        fitted, numbers = _with_labels(fitted, y, len(x), classes)
        are_images = fitted.has_own_trunk and x.ndim > 2 and parameters["layout"] != "features"
        preprocessor = fitted.preprocessor.with_scale_of(x, fitted.settings["network"], are_images)
        fitted = replace(fitted, preprocessor=preprocessor)
        _train(fitted, preprocessor.scale(x), numbers, has_iters=bool(parameters["iters"]))
        return fitted.calibrated(x, numbers) if fitted.calibration else fitted


def _started(parameters: Parameters, X: Any, device: torch.device) -> tuple[Fitted, NDArray]:
    """An untrained model for samples like these, and the samples."""
    layout, trunk, encode = parameters["layout"], parameters["trunk"], parameters["encode"]
    backbone = full_name(parameters["backbone"])
    if are_paths(X):  # refuse bad settings before a long read
        first_settings(parameters, (32, 32))
    preprocessor, x = Preprocessor.start(X, device, layout, backbone, encode)
    settings = first_settings(parameters, preprocessor.shape)
    if not layout and not are_paths(X):
        assumed_patches = settings["network"] == "patches" and not parameters["features"]
        warn_of_guessed_layout(preprocessor.given_shape, x, assumed_patches, trunk is not None)
    if needs_channel_axis(trunk, preprocessor.shape):
        preprocessor, x = replace(preprocessor, shape=(1, *preprocessor.shape)), x[:, None]

    calibrate = parameters["calibrate"]
    if calibrate is None:
        calibrate = backbone or encode or settings.get("shrinkage") == "auto"
    fitted = Fitted(
        settings,
        new_learner(settings, preprocessor.shape, trunk, device),
        preprocessor,
        seen_labels=np.empty(0),
        has_own_trunk=trunk is not None,
        calibration=Calibration() if calibrate else None,
    )
    return fitted, x


def _continued(parameters: Parameters, earlier: Fitted, X: Any) -> tuple[Fitted, NDArray]:
    """A copy of the model to train on, and the samples."""
    settings, preprocessor = (
        later_settings(parameters, earlier),
        earlier.preprocessor.with_values_of(X),
    )
    x = preprocessor.read(X, earlier.learner.device)
    learner = earlier.copy_of_learner()
    return replace(earlier, settings=settings, preprocessor=preprocessor, learner=learner), x


def _with_labels(fitted: Fitted, y: Any, samples: int, classes: Any) -> tuple[Fitted, Labels]:
    """The model with this call's classes, and the learner's number for each sample's label."""
    is_first = not len(fitted.seen_labels)
    labels = as_labels(y, samples, one_hot=bool(fitted.one_hot))
    places, seen_labels = numbered(labels, fitted.seen_labels)
    # A forgotten class's number is never used again.
    unused = fitted.learner.next_label + np.arange(len(seen_labels))
    numbers = np.append(fitted.learner.seen, unused)[places]

    declared = np.array(fitted.declared)
    if classes is not None and len(classes):
        declared = joined(declared, as_labels(list(classes), len(classes), "classes"))
        check_classes(len(np.unique(joined(seen_labels, declared, "classes"))))
    fitted = replace(
        fitted,
        seen_labels=seen_labels,
        declared=np.unique(declared).tolist(),
        one_hot=one_hot_width(y, fitted.one_hot),
        as_bytes=are_bytes(y) if is_first else fitted.as_bytes,
    )
    return fitted, numbers


def _train(fitted: Fitted, x: NDArray, y: Labels, has_iters: bool) -> None:
    learner, settings = fitted.learner, fitted.settings
    learner.add_labels(y)  # a rare class counts as seen even if no batch holds it
    if isinstance(learner, StreamingLDA):
        learner.train_task(x, y, settings["batch_size"], settings["seed"])
        if not learner.is_finite():
            raise InputError("X is too far outside the first call's range. The model is as it was.")
        return
    learner.batch_size = settings["batch_size"]
    steps = settings["iters"] if has_iters else own_data_iters(len(y), learner.batch_size, True)
    generator = generator_for(learner.seed, learner.tasks_ended)
    try:
        with generator if fitted.has_own_trunk else nullcontext():
            learner.train_task((x, y), steps)
    except DivergedError as error:
        raise InputError(
            "training diverged, and the model is as it was. Try a smaller lr."
        ) from error
