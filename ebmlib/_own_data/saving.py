"""A fitted estimator as a file of tensors and JSON."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base.errors import InputError
from .._base.files import read_tensors, write_tensors
from .._runs.spec import LEGACY_VALUES, make_spec
from .columns import Columns
from .fitting import Fitted
from .reading import Reading
from .scaling import Scaling, scaling_for
from .training import new_learner
from .trust import Centres, Trust

FORMAT = 2  # 1 has no checksum, and only the first of the notes below
_NOTES = (
    "columns",
    "has_own_trunk",
    "layout",
    "channels_last",
    "declared",
    "one_hot",
    "as_bytes",
    "sources",
)


def save(path: Path, fitted: Fitted, parameters: dict[str, Any]) -> None:
    notes = {
        "format": FORMAT,
        "parameters": parameters,
        "spec": fitted.spec.model_dump(mode="json", exclude_none=True),
        "shape": fitted.shape,
        "labels": fitted.arrived.tolist(),
        "reading": asdict(fitted.reading),
        "label_type": fitted.arrived.dtype.str,
    } | {name: getattr(fitted, name) for name in _NOTES}
    scaling = {name: torch.from_numpy(array) for name, array in vars(fitted.scaling).items()}
    text = json.dumps(notes, default=lambda number: number.item())
    for kept in filter(None, (fitted.trust, fitted.centres)):
        scaling |= kept.tensors()
    write_tensors(path, fitted.learner.state() | scaling, {"ebmlib": text})


def load(path: Path, trunk: object, device: torch.device) -> tuple[Fitted, dict[str, Any]]:
    try:
        tensors, metadata = read_tensors(path)
        notes = json.loads(metadata["ebmlib"])
        if notes["format"] > FORMAT:
            raise InputError(f"{path} is from a newer ebmlib. Upgrade to read it.")
        if notes["format"] != 1 and "checksum" not in metadata:
            raise ValueError("its checksum is missing")
        if notes["has_own_trunk"] != (trunk is not None):
            remedy = "Pass one like it as `trunk`" if trunk is None else "Leave out `trunk`"
            had = "with" if trunk is None else "without"
            raise InputError(f"{path} was saved {had} a trunk of your own. {remedy}.")
        try:
            return _rebuilt(notes, tensors, trunk, device), dict(notes["parameters"])
        except RuntimeError as error:
            if trunk is None:
                raise ValueError(error) from error
            raise InputError(f"the weights in {path} do not fit this trunk: {error}") from error
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(
            f"{path} is missing, cut off or not a saved estimator, or it is damaged ({error})."
        ) from error


def _rebuilt(
    notes: dict, tensors: dict[str, Tensor], trunk: object, device: torch.device
) -> Fitted:
    spec, shape = make_spec(**LEGACY_VALUES | notes["spec"]), tuple(notes["shape"])
    learner = new_learner(spec, shape, trunk, device)
    learner.restore(tensors)
    ranges = [tensors[field.name].numpy().copy() for field in fields(Scaling)]
    scaling = scaling_for(spec)(*ranges)
    arrived = np.array(notes["labels"], dtype=notes["label_type"])
    if not (
        arrived.tolist() == notes["labels"]
        and len(set(notes["labels"])) == len(arrived) == len(learner.seen)
        and np.isfinite(ranges).all()
        and (scaling.span >= 0).all()
        and np.broadcast_shapes(scaling.low.shape[1:], shape) == shape
    ):
        raise ValueError("its parts contradict each other")
    known = {name: notes[name] for name in _NOTES if name in notes}
    reading = Reading(**notes.get("reading", {}))
    if reading.columns:
        reading = replace(reading, columns=Columns(**notes["reading"]["columns"]))
    known |= {"reading": reading, "trust": Trust.among(tensors), "centres": Centres.among(tensors)}
    return Fitted(spec, learner, scaling, shape, arrived, **known)
