"""The confidence interval of a difference between two settings."""

from collections.abc import Sequence

import numpy as np


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval for the mean of two or more differences, one for each seed."""
    from scipy import stats  # slow to import

    half = float(stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences))
    mean = float(np.mean(differences))
    return mean - half, mean + half
