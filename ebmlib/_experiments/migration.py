"""Records and checkpoints of earlier formats, in the current ones. No other code knows those."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ebmlib._util.errors import EbmlibError

RECORD_FORMAT = 2
CHECKPOINT_FORMAT = 2

# The copies of the weights that an optimiser and a regulariser kept in format 1's release.
_OPTIMISER_COPIES = {"adam": 2, "bgd": 1}
_REGULARISER_COPIES = {"ewc": 2, "online-ewc": 2, "mas": 2, "si": 3, "lwf": 1}


def checksum(fields: Mapping[str, Any]) -> str:
    """Of a record's JSON, without the checksum itself."""
    covered = {name: value for name, value in fields.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def migrate_record(fields: dict[str, Any], source: object = "the record") -> dict[str, Any]:
    """A record's JSON as it is written today. Format 1 had no checksum and no `state_bytes`."""
    _refuse_newer(source, fields.get("format"), RECORD_FORMAT)
    if fields.get("format") != 1 or "checksum" in fields:
        return fields
    size = fields.get("state_bytes") or _counted_bytes(fields["spec"], fields["parameters"])
    fields = fields | {"format": RECORD_FORMAT, "state_bytes": size}
    return fields | {"checksum": checksum(fields)}


def _counted_bytes(spec: Mapping[str, Any], parameters: int) -> int:
    """The learner's state from its parameters. This leaves out buffers and fixed features."""
    if spec["method"] == "gaussian":
        return 8 * parameters
    copies = 1 + _OPTIMISER_COPIES.get(spec["optimiser"], 0)
    copies += _REGULARISER_COPIES.get(spec["method"], 0)
    return copies * parameters * (8 if spec["precision"] == "float64" else 4)


def migrate_checkpoint(notes: Mapping[str, str], source: object) -> dict[str, Any]:
    """The JSON of a checkpoint's record. Its tensors are the same in every format so far."""
    _refuse_newer(source, int(notes["format"]), CHECKPOINT_FORMAT)
    if notes["format"] != "1" and "checksum" not in notes:  # format 1 had none
        raise ValueError("its checksum is missing")
    return json.loads(notes["record"])


def _refuse_newer(source: object, found: object, known: int) -> None:
    if isinstance(found, int) and found > known:
        raise EbmlibError(f"{source} has format {found}, from a newer ebmlib. Upgrade to read it.")
