"""The estimator's parameters as a learner's settings, checked against those of its first call."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from sklearn.utils.validation import check_random_state

from ebmlib._config.defaults import Settings, own_data_defaults
from ebmlib._config.resolve import (
    check_all_apply,
    check_combination,
    check_names,
    resolve,
    stated,
)
from ebmlib._estimator.fitted import Fitted
from ebmlib._inputs.backbones import full_name
from ebmlib._util.errors import InputError
from ebmlib._util.tensors import Shape
from ebmlib.methods import METHODS

Parameters = Mapping[str, Any]  # the arguments of `ContinualClassifier`, by name

# Only `fit` can change the other settings, which shape what a model keeps.
_PER_CALL = ("iters", "batch_size")
_SAME_NAME = ("method", "objective", "lr", "width", "strength", "shrinkage", "mirror", "memory")
_NOT_IN_SETTINGS = {
    *(*_SAME_NAME, *_PER_CALL, "backbone", "seed"),
    *("benchmark", "stream", "tasks", "first_task", "class_order", "fingerprint"),
    *("evaluate_on", "evaluation_limit", "precision"),
}


def resolved(given: Mapping[str, Any], shape: Shape, has_backbone: bool) -> Settings:
    """Every setting's value, with the defaults for a user's samples of this shape."""
    given = stated(given)
    check_names(given)
    settings = resolve(given, own_data_defaults(shape, has_backbone), "your data")
    check_all_apply(given, settings, "your data")
    check_combination(settings)
    return settings


def _given(parameters: Parameters) -> Settings:
    """The parameters that are settings of the learner, under the settings' names."""
    method = METHODS.lookup(parameters["method"])
    if method.keeps_data:
        raise InputError(f"{method.name} needs all the data at once: call `fit` with method 'cls'.")
    others, features = dict(parameters["settings"] or {}), parameters["features"]
    if misplaced := others.keys() & _NOT_IN_SETTINGS:
        raise InputError(
            f"settings cannot hold {min(misplaced)}: it is a parameter, or for runs alone."
        )
    if "network" in others and (parameters["trunk"] is not None or features):
        raise InputError("settings name a network, and there is a trunk or features too. Keep one.")
    if features and method.uses_gradients:
        raise InputError(f"features has no effect with method {method.name}. Leave it out.")
    given = {name: parameters[name] for name in (*_SAME_NAME, *_PER_CALL)}
    return stated(given | {"network": features} | others)


def first_settings(parameters: Parameters, shape: Shape) -> Settings:
    """For a first call, on samples of this shape."""
    seed = parameters["random_state"]
    if not isinstance(seed, Integral):
        seed = check_random_state(seed).randint(2**31)
    shape = () if parameters["layout"] == "features" else shape
    has_backbone = bool(full_name(parameters["backbone"]))
    return resolved(_given(parameters) | {"seed": seed}, shape, has_backbone)


def later_settings(parameters: Parameters, earlier: Fitted) -> Settings:
    """For a later call. A parameter that contradicts the first call's is refused."""
    given, preprocessor = _given(parameters), earlier.preprocessor
    # These come first, since the other settings may not suit a new method.
    for name, first in (
        ("layout", preprocessor.layout),
        ("calibrate", earlier.calibration is not None),
        ("method", earlier.settings["method"]),
    ):
        if parameters[name] not in (None, first):
            raise _changed(name)
    if parameters["backbone"] and full_name(parameters["backbone"]) != preprocessor.backbone:
        raise _changed("backbone")
    network = {"network": earlier.settings["network"]}
    settings = resolved(network | given, (), bool(preprocessor.backbone))
    for name in given:
        if name not in _PER_CALL and settings[name] != earlier.settings.get(name):
            raise _changed("features" if name == "network" and parameters["features"] else name)
    return earlier.settings | {name: settings[name] for name in _PER_CALL}


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} has changed since training began. Keep it as it was, or start a new model."
    )
