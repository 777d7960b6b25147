"""Single numbers from a record, for what the papers judge by eye."""

import numpy as np
from numpy.typing import NDArray

from .interference import FIELDS
from .record import Record


def share_of_last_task(record: Record) -> float:
    """The percentage of the final predictions that name a label of the last task."""
    counts = np.array(record.predicted_counts[-1]).reshape(record.spec.tasks, -1)
    return float(100 * counts[-1].sum() / counts.sum())


def diagonal_share(record: Record, task: int = -1) -> float:
    """The share of classes whose mean energy is lowest at their own label."""
    energies = record.probe("landscape")[task][0]
    return float(100 * (energies.argmin(1) == np.arange(len(energies))).mean())


def fisher_shares(record: Record) -> list[float]:
    """After each later task: the share of parameters that holds 90% of an earlier task's Fisher."""
    return [100 * float(rows[:-1, 0].mean()) for rows in record.probe("fisher")[1:]]


def interference(record: Record, field: str = "phi") -> NDArray:
    """One value per boundary: any of `FIELDS`, or `normalised`."""
    columns = dict(zip(FIELDS, np.array(record.probe("interference")[:-1]).T, strict=True))
    # Our reading of Appendix A.5: over the largest weight, and per million parameters.
    scale = columns["largest_weight"] * columns["parameters"] / 1e6
    return (columns | {"normalised": columns["phi"] / scale})[field]


def surface_movement(record: Record) -> float:
    """The mean distance between one task's energy surface and the next's."""
    return float(np.abs(np.diff(record.probe("surface"), axis=0)).mean())


def oracle_accuracy(record: Record) -> float:
    return float(record.probe("offsets")[0][0])
