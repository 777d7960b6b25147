"""Bring features of any unit and offset to the range that the networks expect."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from .._runs.spec import RunSpec
from .arrays import chunks

STEPS = 4096


@dataclass(frozen=True, eq=False)
class Scaling:
    """Centres each feature on the first task, and scales it by the first range that it shows.

    Neither changes after that: rescaling old classes would be a way of forgetting them.
    """

    low: NDArray[np.float64]
    span: NDArray[np.float64]
    centre: NDArray[np.float64]
    per_feature: ClassVar[bool] = True
    keeps_sides: ClassVar[bool] = False

    @classmethod
    def after(cls, earlier: "Scaling | None", x: NDArray, shared: bool = False) -> "Scaling":
        """`shared` treats all the pixels of a channel alike, as convolutions need."""
        shared = earlier.low.shape[1:] != x.shape[1:] if earlier else shared
        axes = (0, *range(2, x.ndim)) if shared else 0
        low, high = (ends(axes, keepdims=True).astype(np.float64) for ends in (x.min, x.max))
        if earlier:
            reach = np.maximum(high, earlier.low) - np.minimum(low, earlier.low)
            return replace(earlier, span=np.where(earlier.span > 0, earlier.span, reach))
        scaling = cls(low, high - low, np.zeros_like(low))
        total = sum(scaling._shares(x[rows]).sum(axes, keepdims=True) for rows in chunks(x))
        return replace(scaling, centre=np.asarray(total) / (x.size // low.size))

    def apply(self, x: NDArray) -> NDArray[np.float32]:
        scaled = np.empty(x.shape, dtype=np.float32)
        for rows in chunks(x):
            # The arcsinh tames later tasks that lie far outside the range, and keeps their order.
            scaled[rows] = np.arcsinh(2 * (self._shares(x[rows]) - self.centre))
        return scaled

    def _shares(self, x: NDArray) -> NDArray[np.float64]:
        """Rounded, which makes bytes and bytes / 255 the same input to the last bit."""
        shares = (x - self.low) / np.where(self.span > 0, self.span, np.inf)
        return np.rint(shares * STEPS) / STEPS


class _Frozen(Scaling):
    """Fixed by the first task alone, so that the order of the later ones cannot matter."""

    keeps_sides = True

    @classmethod
    def after(cls, earlier: Scaling | None, x: NDArray, shared: bool = False) -> Scaling:
        return earlier or super().after(None, x)

    def _shares(self, x: NDArray) -> NDArray[np.float64]:
        # A feature that never varied has no unit. Only the side that it moves to needs none.
        return np.where(self.span > 0, super()._shares(x), np.sign(x - self.low) / 2)


class _Linear(Scaling):
    """One unit for all features, and no bending: only so that float32 can hold them."""

    per_feature = False
    _axes: ClassVar[int | None] = 0

    @classmethod
    def after(cls, earlier: Scaling | None, x: NDArray, shared: bool = False) -> Scaling:
        if earlier:
            return earlier
        low, high = (ends(cls._axes, keepdims=True).astype(np.float64) for ends in (x.min, x.max))
        return cls(low, np.full_like(low, (high - low).max() or 1), np.zeros_like(low))

    def apply(self, x: NDArray) -> NDArray[np.float32]:
        scaled = np.empty(x.shape, dtype=np.float32)
        for rows in chunks(x):
            scaled[rows] = (x[rows] - self.low) / self.span
        return scaled


class _Pictures(_Linear):
    """One offset for all pixels too."""

    _axes = None


def scaling_for(spec: RunSpec) -> type[Scaling]:
    return {"random-relu": _Frozen, "raw": _Linear, "patches": _Pictures}.get(spec.network, Scaling)
