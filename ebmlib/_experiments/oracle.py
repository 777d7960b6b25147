"""One energy offset per task, fitted in hindsight. It needs old data, so it is no method."""

import numpy as np
from numpy.typing import NDArray

from ebmlib._util.tensors import Labels


def _best_offset(margins: NDArray, gains: NDArray) -> float:
    """Below `margins[i]`, sample i turns to this task, and adds `gains[i]` right answers."""
    order = np.argsort(-margins)
    edges = np.concatenate([[margins.max() + 1], margins[order], [margins.min() - 1]])
    totals = np.append(0, np.cumsum(gains[order]))
    best = np.where(edges[:-1] > edges[1:], totals, -np.inf).argmax()
    return float(edges[best : best + 2].mean())


def _likeliest(lowest: NDArray, tasks: Labels) -> NDArray:
    """Logistic regression of the task on its lowest energy: convex, so a sound start."""
    from scipy import optimize, special

    spread = lowest.std() or 1.0
    truth = np.eye(lowest.shape[1])[tasks]

    def loss(values: NDArray) -> tuple[float, NDArray]:
        logs = special.log_softmax(-values[0] * lowest / spread - values[1:], axis=1)
        errors = (truth - np.exp(logs)) / len(tasks)
        gradient = np.append((errors * lowest / spread).sum(), errors.sum(0))
        return -(logs * truth).sum() / len(tasks), gradient

    start = np.append(1.0, np.zeros(lowest.shape[1]))
    bounds = [(1e-3, None)] + [(None, None)] * lowest.shape[1]
    values = optimize.minimize(loss, start, jac=True, bounds=bounds).x
    return values[1:] * spread / values[0]


def fit_offsets(lowest: NDArray, is_right: NDArray[np.bool_], tasks: Labels) -> NDArray:
    """The offsets that give most right answers, as far as a search one task at a time can tell.

    Args:
        lowest: `[sample, task]`, the lowest energy among each task's labels.
        is_right: Whether each sample is answered rightly within its own task.
        tasks: Each sample's own task.
    """
    count = lowest.shape[1]
    if count == 1:
        return np.zeros(1)
    offsets = _likeliest(lowest, tasks)
    for task in np.tile(np.arange(count), 5):
        rivals = lowest + offsets
        rivals[:, task] = np.inf
        gains = is_right * ((tasks == task).astype(int) - (tasks == rivals.argmin(1)))
        offsets[task] = _best_offset(rivals.min(1) - lowest[:, task], gains)
    return offsets - offsets.mean()
