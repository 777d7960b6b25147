"""A fitted estimator as a file of tensors and JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ebmlib._estimator.calibration import Calibration
from ebmlib._estimator.fitted import Fitted
from ebmlib._estimator.fitting import new_learner
from ebmlib._estimator.migration import FORMAT, migrate
from ebmlib._estimator.novelty import ClassMeans
from ebmlib._estimator.settings import resolved
from ebmlib._inputs.preprocessor import Preprocessor
from ebmlib._inputs.scaling import scaler_for
from ebmlib._inputs.table_encoder import TableEncoder
from ebmlib._training.state import flattened, section
from ebmlib._util.errors import InputError
from ebmlib._util.files import read_tensors, write_tensors
from ebmlib._util.tensors import CPU

_PLAIN_FIELDS = ("has_own_trunk", "declared", "one_hot", "as_bytes", "sources")
_ARRAY_FIELDS = {"calibration": Calibration, "class_means": ClassMeans}


def save(path: Path, fitted: Fitted, parameters: dict[str, Any]) -> None:
    """Write the model, and the `parameters` that rebuild its estimator."""
    assert fitted.preprocessor.scaler
    preprocessor = asdict(replace(fitted.preprocessor, scaler=None))
    del preprocessor["scaler"]
    notes = {
        "format": FORMAT,
        "parameters": parameters,
        "settings": fitted.settings,
        "preprocessor": preprocessor,
        "labels": fitted.seen_labels.tolist(),
        "label_type": fitted.seen_labels.dtype.str,
    } | {name: getattr(fitted, name) for name in _PLAIN_FIELDS}
    sections = {"scaler": fitted.preprocessor.scaler.state_dict()}
    for name in _ARRAY_FIELDS:
        if arrays := getattr(fitted, name):
            sections[name] = {key: torch.from_numpy(array) for key, array in vars(arrays).items()}
    text = json.dumps(notes, default=lambda number: number.item())
    write_tensors(path, fitted.learner.state() | flattened(**sections), {"ebmlib": text})


def load(path: Path, trunk: object, device: torch.device) -> tuple[Fitted, dict[str, Any]]:
    """The inverse of `save`. `trunk` is a user's own, of the saved one's architecture."""
    try:
        stored, metadata = read_tensors(path)
        notes, tensors = migrate(
            path, json.loads(metadata["ebmlib"]), stored, "checksum" in metadata
        )
        if notes["has_own_trunk"] and trunk is None:
            raise InputError(
                f"{path} was saved with a trunk of your own. Pass one like it as `trunk`."
            )
        if not notes["has_own_trunk"] and trunk is not None:
            raise InputError(f"{path} was saved without a trunk of your own. Leave out `trunk`.")
        return _rebuilt(notes, tensors, trunk, device), dict(notes["parameters"])
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and trunk is not None:
            raise InputError(f"the weights in {path} do not fit this trunk: {error}") from error
        raise InputError(
            f"{path} is missing, cut off or not a saved estimator, or it is damaged ({error})."
        ) from error


def _rebuilt(
    notes: dict[str, Any], tensors: Mapping[str, Tensor], trunk: object, device: torch.device
) -> Fitted:
    stored = notes["preprocessor"]
    shape = tuple(stored["shape"])
    settings = resolved(notes["settings"], shape, bool(stored["backbone"]))
    scaler = scaler_for(settings["network"])(**section(tensors, "scaler", CPU))
    encoder = TableEncoder(**stored["table_encoder"]) if stored["table_encoder"] else None
    preprocessor = Preprocessor(
        **stored | {"shape": shape, "table_encoder": encoder}, scaler=scaler
    )
    learner = new_learner(settings, shape, trunk, device)
    learner.restore(tensors)

    labels = np.array(notes["labels"], dtype=notes["label_type"])
    is_consistent = (
        labels.tolist() == notes["labels"]
        and len(set(notes["labels"])) == len(labels) == len(learner.seen)
        and torch.stack([scaler.low, scaler.span, scaler.centre]).isfinite().all()
        and (scaler.span >= 0).all()
        and np.broadcast_shapes(scaler.low.shape[1:], shape) == shape
    )
    if not is_consistent:
        raise ValueError("its parts contradict each other")
    fields = {name: notes[name] for name in _PLAIN_FIELDS}
    for name, holder in _ARRAY_FIELDS.items():
        if found := section(tensors, name, CPU):
            fields[name] = holder(**{key: tensor.numpy() for key, tensor in found.items()})
    return Fitted(settings, learner, preprocessor, labels, **fields)
