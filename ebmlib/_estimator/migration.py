"""Saved models of earlier formats, in the current one. No other code knows those formats."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ebmlib._util.errors import InputError

FORMAT = 3

# What format 1 did not store. It had no backbones, encoded tables or calibration either.
_ADDED_IN_2: dict[str, Any] = {
    "layout": None,
    "channels_last": None,
    "declared": [],
    "one_hot": 0,
    "as_bytes": False,
    "sources": {},
    "reading": {"backbone": None, "digest": None, "columns": None},
}
# Formats 1 and 2 stored the settings as those of a benchmark run.
_OF_RUNS = ("benchmark", "stream", "tasks", "evaluate_on", "fingerprint", "precision", "backbone")
_TENSOR_NAMES = {"low": "scaler:low", "span": "scaler:span", "centre": "scaler:centre"}
_TENSOR_SECTIONS = {"trust": "calibration", "centres": "class_means"}


def migrate(
    path: Path, notes: dict[str, Any], tensors: Mapping[str, Tensor], has_checksum: bool
) -> tuple[dict[str, Any], Mapping[str, Tensor]]:
    """A file's notes and tensors as `saving.save` writes them today."""
    if notes["format"] > FORMAT:
        raise InputError(f"{path} is from a newer ebmlib. Upgrade to read it.")
    if notes["format"] == 1:
        notes = _ADDED_IN_2 | notes
    elif not has_checksum:
        raise ValueError("its checksum is missing")
    if notes["format"] == FORMAT:
        return notes, tensors

    settings = {name: value for name, value in notes["spec"].items() if name not in _OF_RUNS}
    preprocessor = {name: notes[name] for name in ("layout", "columns", "shape", "channels_last")}
    preprocessor["backbone"] = notes["reading"]["backbone"]
    preprocessor["backbone_digest"] = notes["reading"]["digest"]
    preprocessor["table_encoder"] = notes["reading"]["columns"]
    notes = notes | {"format": FORMAT, "settings": settings, "preprocessor": preprocessor}
    return notes, {_renamed(key): tensor for key, tensor in tensors.items()}


def _renamed(key: str) -> str:
    section, colon, name = key.partition(":")
    return _TENSOR_NAMES.get(key) or _TENSOR_SECTIONS.get(section, section) + colon + name
