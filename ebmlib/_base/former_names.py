"""Where the classes of version 0.1.0 are now, so that objects pickled with it still open."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

_SHELL = "_own_data.former:Shell"


def _moved(home: str, *names: str) -> dict[str, str]:
    return {name: f"{home}:{name.lstrip('_')}" for name in names}


_HOMES: dict[str, dict[str, str]] = {
    "_closed_form": dict.fromkeys(("_classifier", "_gated"), _SHELL),
    "_core": _moved("_base.errors", "EbmlibError", "InputError"),
    "_estimator": _moved("_own_data.estimator", "ContinualClassifier"),
    "_features": _moved("_learning.features", "Raw", "RandomReLU", "Patches"),
    "_fitting": {"Fitted": "_own_data.former:FormerFitted"},
    "_gaussian": _moved("_learning.gaussian", "GaussianLearner"),
    "_kernels": _moved("_base.kernels", "Linear", "Conv"),
    "_learner": {"Learner": _SHELL},
    "_record": _moved("_runs.record", "Record"),
    "_scaling": {
        name: f"_own_data.scaling:{name}" for name in ("Scaling", "_Frozen", "_Linear", "_Pictures")
    },
    "_schedules": {"Schedule": _SHELL},
    "_spec": _moved("_runs.spec", "RunSpec"),
    "_updaters": _moved("_learning.updaters", "SGD", "Adam", "BGD"),
    "methods._base": _moved("methods._regulariser", "Regulariser", "Quadratic")
    | _moved("methods._method", "Method"),
    "losses": dict.fromkeys(("_wake_on_square", "_wake_on_energy", "_wake_on_free_energy"), _SHELL),
    "models": _moved("_base.class_layers", "_ClassTable", "_ClassLinear")
    | {"_normal": "_base.class_layers:normal_row"},
}


def former_names(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def find(name: str) -> Any:
        if name not in _HOMES[module]:
            raise AttributeError(f"module 'ebmlib.{module}' has no attribute {name!r}")
        home, _, present = _HOMES[module][name].partition(":")
        return getattr(import_module(f"ebmlib.{home}"), present)

    return find


def add_former_modules() -> None:
    for name in _HOMES.keys() - {"losses", "models"}:
        module = sys.modules[f"ebmlib.{name}"] = ModuleType(f"ebmlib.{name}")
        vars(module)["__getattr__"] = former_names(name)
