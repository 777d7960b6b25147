"""The estimator's parameters as a spec, checked against those that training began with."""

from numbers import Integral
from typing import Any

from sklearn.utils.validation import check_random_state

from .._base.errors import InputError, check_choice
from .._data.backbones import full_name
from .._runs.approaches import APPROACHES
from .._runs.spec import RunSpec, make_spec
from ..methods import METHODS
from .fitting import Fitted

_SETTINGS = (
    "method",
    "objective",
    "lr",
    "width",
    "strength",
    "shrinkage",
    "mirror",
    "memory",
    "backbone",
)
_PER_CALL = (
    "iters",
    "batch_size",
)  # only `fit` can change the rest, which shape what a model keeps
_OF_RUNS = {"benchmark", "stream", "seed", "tasks", "first_task", "class_order", "fingerprint"}
_OF_RUNS |= {"evaluate_on", "evaluation_limit", "precision"}


def spec_for(model: Any, earlier: Fitted | None, shape: tuple[int, ...]) -> RunSpec:
    check_choice("method", model.method, METHODS)
    if METHODS[model.method].keeps_data:
        raise InputError(
            f"{model.method} needs all the data at once: call `fit` with method 'cls'."
        )
    if earlier or isinstance(model.random_state, Integral):
        seed = earlier.spec.seed if earlier else model.random_state
    else:
        seed = check_random_state(model.random_state).randint(2**31)
    settings = {name: getattr(model, name) for name in (*_SETTINGS, *_PER_CALL)}
    for name, value in (model.settings or {}).items():
        if name in _OF_RUNS or name in settings:
            raise InputError(f"settings cannot hold {name}: it is a parameter, or for runs alone.")
        settings[name] = value
    if "network" in settings and (model.trunk is not None or model.features):
        raise InputError("settings name a network, and there is a trunk or features too. Keep one.")
    approach = APPROACHES[METHODS[model.method].approach]
    if usual := approach.network_for(() if model.layout == "features" else shape):
        usual = earlier.spec.network if earlier else None if full_name(model.backbone) else usual
        settings.setdefault("network", model.features or usual)
    elif model.features:
        raise InputError(f"features has no effect with method {model.method}. Leave it out.")
    if earlier is None:
        return make_spec(benchmark="custom", tasks=1, seed=seed, **settings)

    # The method comes first, since the other settings may not suit a new one.
    kept = {
        "layout": earlier.layout,
        "calibrate": bool(earlier.trust),
        "method": earlier.spec.method,
    }
    changed = [name for name in kept if getattr(model, name) not in (None, kept[name])]
    if not changed:
        spec = make_spec(benchmark="custom", tasks=1, seed=seed, **settings)
        stated = [name for name in settings if settings[name] is not None and name not in _PER_CALL]
        changed = [
            name for name in stated if getattr(spec, name) != getattr(earlier.spec, name, None)
        ]
    if changed:
        name = "features" if changed[0] == "network" and model.features else changed[0]
        raise InputError(f"{name} has changed since training began. Call `fit` to restart.")
    return earlier.spec.model_copy(update={name: getattr(spec, name) for name in _PER_CALL})
