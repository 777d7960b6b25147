"""Single numbers from a record, for what the papers judge by eye."""

import numpy as np
from numpy.typing import NDArray

from ebmlib._experiments.interference import FIELDS
from ebmlib._experiments.record import Record


def share_by_task(record: Record) -> NDArray:
    """For each task, the percentage of the final predictions that name one of its labels."""
    spec, counts = record.spec, np.array(record.predicted_counts[-1])
    if spec.shared_labels:
        return np.full(spec.tasks, 100.0)
    cuts = np.cumsum(record.task_sizes[:-1]) if record.task_sizes else spec.tasks
    return np.array([100 * part.sum() / counts.sum() for part in np.array_split(counts, cuts)])


def share_of_last_task(record: Record) -> float:
    return float(share_by_task(record)[-1])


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
    """The accuracy with the offsets that the probe `offsets` fitted."""
    return float(record.probe("offsets")[0][0])


def calibration_error(confidence: NDArray, is_right: NDArray, bins: int = 15) -> float:
    """The mean gap between confidence and accuracy, over equal bins of confidence."""
    places = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(np.abs(np.bincount(places, confidence - is_right)).sum() / len(places))
