"""The result of a run, and its JSON form."""

import base64
import io
import json
import platform
import zlib
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, Field, computed_field, field_validator, model_validator

from ebmlib import metrics
from ebmlib._experiments.migration import RECORD_FORMAT, checksum, migrate_record
from ebmlib._experiments.spec import RunSpec, stored_spec
from ebmlib._util.errors import InputError
from ebmlib._util.machine import instructions, processor
from ebmlib._util.paths import ROOT, git


class Record(BaseModel):
    """What a run measured. Lists have one entry per finished task; accuracies are in percent.

    Attributes:
        spec: The run's settings.
        diverged: The loss or the weights stopped being finite. The run ended there, and its
            `accuracy`, `bwt` and `forgetting` are None.
        accuracy_matrix: Class-IL accuracy after task i (row) on task j (column).
        task_il_matrix: The same, choosing only among task j's classes.
        predicted_counts: How often each label was predicted on the tasks so far.
        entropy: Mean Shannon entropy of p(y | x) on the tasks so far, in nats.
        task_cosines: Cosine between consecutive task vectors, over the weights all classes share.
        parameters: Trainable parameters at the end; for `gaussian`, the means and the scatter.
        train_seconds: Time in training steps and consolidation, without evaluation.
        state_bytes: All that the learner keeps in order to go on, stored samples included.
        task_sizes: With `first_task`, each task's number of classes. The accuracies over several
            tasks are then weighed by it.
        revisions: The revision of each component that took part.
        provenance: Commit, versions, device and threads.
    """

    format: int = RECORD_FORMAT
    spec: RunSpec
    diverged: bool = False
    accuracy_matrix: list[list[float]] = []
    task_il_matrix: list[list[float]] = []
    predicted_counts: list[list[int]] = []
    entropy: list[float] = []
    task_cosines: list[float] = []
    parameters: int = 0
    train_seconds: float = 0.0
    state_bytes: int | None = None
    task_sizes: list[int] | None = None
    revisions: dict[str, int]
    provenance: dict[str, Any]
    probes: dict[str, list[str]] = Field({}, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, fields: Any) -> Any:
        return migrate_record(fields) if isinstance(fields, dict) else fields

    @field_validator("spec", mode="wrap")
    @classmethod
    def _as_stored(cls, spec: Any, check: Callable[[Any], RunSpec]) -> RunSpec:
        if isinstance(spec, dict):
            return stored_spec(spec)
        return spec if isinstance(spec, RunSpec) else check(spec)

    @property
    def _complete(self) -> bool:
        return not self.diverged and len(self.accuracy_matrix) == self.spec.tasks

    @computed_field  # type: ignore[prop-decorator]
    @property
    def accuracy(self) -> float | None:
        """Mean Class-IL accuracy over tasks, after the last."""
        if not self._complete:
            return None
        return metrics.average_accuracy(self.accuracy_matrix, self.task_sizes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def incremental_accuracy(self) -> float | None:
        """Class-IL accuracy on the tasks so far, averaged over the ends of all tasks."""
        if not self._complete:
            return None
        return metrics.incremental_accuracy(self.accuracy_matrix, self.task_sizes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def task_il_accuracy(self) -> float | None:
        """Mean accuracy after the last task, when the task is known at test time."""
        if not self._complete:
            return None
        return metrics.average_accuracy(self.task_il_matrix, self.task_sizes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def bwt(self) -> float | None:
        """Backward transfer, in points."""
        return metrics.backward_transfer(self.accuracy_matrix) if self._complete else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def forgetting(self) -> float | None:
        """The mean fall from each earlier task's best accuracy, in points."""
        return metrics.forgetting(self.accuracy_matrix) if self._complete else None

    def probe(self, name: str) -> list[NDArray]:
        """A probe's measurements, in the order taken."""
        if name not in self.probes:
            raise InputError(f"this run has no probe {name!r}. Run it with probes=[{name!r}].")
        try:
            packed = [zlib.decompress(base64.b64decode(text)) for text in self.probes[name]]
        except (ValueError, zlib.error) as error:
            raise InputError(f"probe {name!r} is damaged. Run with recompute=True.") from error
        return [np.load(io.BytesIO(content), allow_pickle=False) for content in packed]


def pack(array: NDArray) -> str:
    """A probe's measurement as text. `Record.probe` reads it back."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return base64.b64encode(zlib.compress(buffer.getvalue(), 9)).decode()


def from_json(fields: dict[str, Any], source: object) -> Record:
    """Raises `ValueError` if the checksum fails, or what is read makes no sense."""
    fields = migrate_record(fields, source)
    if fields.get("checksum") != checksum(fields):
        raise ValueError("its checksum does not match")
    record = Record.model_validate(fields)
    matrices = np.array([record.accuracy_matrix, record.task_il_matrix])
    done = len(record.accuracy_matrix)
    summaries = {name: getattr(record, name) for name in Record.model_computed_fields}
    if not (
        matrices.size == 2 * done * record.spec.tasks
        and ((matrices >= 0) & (matrices <= 100)).all()
        and done == len(record.entropy) == len(record.predicted_counts) <= record.spec.tasks
        and all(abs((fields.get(name, x) or 0) - (x or 0)) < 1e-9 for name, x in summaries.items())
    ):
        raise ValueError("its numbers contradict each other")
    return record


def to_json(record: Record) -> str:
    """One field per line, so that a record reads well in a diff."""
    fields = record.model_dump(mode="json")
    fields["spec"] = record.spec.model_dump(mode="json", exclude_none=True)
    fields["checksum"] = checksum(fields)
    lines = (f'"{name}": {json.dumps(fields[name], separators=(",", ":"))}' for name in fields)
    return "{\n" + ",\n".join(lines) + "\n}\n"


@cache
def _commit() -> str | None:
    """Of the checkout, or else the one that pip installed from."""
    if (ROOT / ".git").exists():
        try:
            changed = "+changes" if git("status", "--porcelain", "ebmlib") else ""
            return git("rev-parse", "--short=12", "HEAD") + changed
        except OSError:
            return None
    origin = metadata.distribution("ebmlib").read_text("direct_url.json") or "{}"
    return json.loads(origin).get("vcs_info", {}).get("commit_id")


def provenance(device: torch.device) -> dict[str, Any]:
    """The code and the machine behind a result."""
    return {
        "commit": _commit(),
        "ebmlib": metadata.version("ebmlib"),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "device": device.type,
        "hardware": torch.cuda.get_device_name(device) if device.type == "cuda" else processor(),
        "instructions": instructions(),
        "threads": torch.get_num_threads(),
    }
