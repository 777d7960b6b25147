"""An energy whose parameters are sums: streaming linear discriminant analysis."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from .._base.errors import InputError
from .._base.kernels import product
from .._base.machine import check_memory
from .._base.parts import Part
from .._base.tensors import Batch, Labels, to_device
from .features import Raw

_BAND = 512  # rows; the scatter is symmetric, so each band stops at the diagonal
_EVALUATION_BATCH = 500
Share = Annotated[float, Field(gt=0, le=1)]


class GaussianLearner:
    """A count and a mean per class, and one scatter matrix for all, over fixed features."""

    shared: Sequence[str] = ()
    tasks_ended = 0

    def __init__(
        self, features: Raw, shrinkage: Share, device: torch.device, dtype: torch.dtype
    ) -> None:
        size = features.size
        if shrinkage < 1 and device.type == "cpu":
            check_memory(20 * size**2, f"a covariance of {size:,} features", "Use a smaller width.")
        self.features, self.shrinkage = features.to(device, dtype), shrinkage
        self.device, self.dtype, self.steps = device, dtype, 0
        self.counts: Labels = np.zeros(0, dtype=np.int64)
        self.means = torch.zeros(0, size, dtype=torch.float64, device=device)
        starts = range(0, size, _BAND) if shrinkage < 1 else ()  # nearest mean needs no scatter
        self.bands = [
            self.means.new_zeros(min(_BAND, size - start), min(start + _BAND, size))
            for start in starts
        ]
        self._solved: tuple[Tensor, Tensor, Tensor] | None = None

    def step(self, x: Tensor, y: Labels) -> None:
        """Add a batch to the sums. The first one also fixes the features."""
        self.steps += 1
        if not len(y):
            return
        if not self.counts.any():
            self.features.fit(x)
        self.meet(y)
        self._absorb(self.features(x), y)
        self._solved = None

    def meet(self, y: Labels) -> None:
        self._grow(int(y.max()) + 1)

    def end_task(self, batches: Iterable[Batch]) -> None:
        """Sums need no boundary."""

    def for_prediction(self) -> Self:
        return self

    def get_ready(self) -> None:
        self.solved()

    def _absorb(self, features: Tensor, y: Labels) -> None:
        """Merge means and scatters as Chan et al. do, which never subtracts two large sums."""
        classes, places, new = np.unique(y, return_inverse=True, return_counts=True)
        old = self.counts[classes]
        rows, members, sizes, share, weight = (
            to_device(array, self.device)
            for array in (classes, places, new, new / (old + new), old * new / (old + new))
        )
        means = self.means.new_zeros(len(classes), features.shape[1])
        means = means.index_add_(0, members, features.double()) / sizes[:, None]
        shifts = means - self.means[rows]
        self.means[rows] += share[:, None] * shifts
        self.counts[classes] += new

        within = features - means.to(features)[members]
        between = (weight.sqrt()[:, None] * shifts).to(features)
        deviations = torch.cat([within, between]).T.contiguous()
        for band in self.bands:
            height, stop = band.shape
            band += product(deviations[:stop], deviations[stop - height : stop]).T

    def _covariance(self, shrinkage: float) -> Tensor:
        """The lower triangle of (1 - shrinkage) * S + shrinkage * (S's mean variance) * I."""
        matrix = self.means.new_zeros(self.features.size, self.features.size)
        for band in self.bands:
            height, stop = band.shape
            matrix[stop - height : stop, :stop] = band
        variance = matrix.diagonal().mean() / self.counts.sum()
        matrix *= (1 - shrinkage) / self.counts.sum()
        matrix.diagonal().add_(torch.where(variance > 0, shrinkage * variance, 1))
        return matrix

    def solve(self, shrinkage: float) -> tuple[Tensor, Tensor, Tensor]:
        """The centre, weights and biases of `energy`."""
        means = self.means[to_device(self.seen, self.device)]
        centre = means.mean(0)
        weights = offsets = (means - centre).T
        if self.bands:
            factor = torch.linalg.cholesky_ex(self._covariance(shrinkage))
            if factor.info.item():
                raise InputError(f"the covariance is singular. Raise shrinkage above {shrinkage}.")
            weights = torch.cholesky_solve(offsets, factor.L)
        return centre, weights, (offsets * weights).sum(0) / 2

    @staticmethod
    def energy(features: Tensor, centre: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        """Half the squared Mahalanobis distance to each mean, less a term that all share."""
        return biases - (features.double() - centre) @ weights

    def solved(self) -> tuple[Tensor, Tensor, Tensor]:
        if self._solved is None:
            self._solved = self.solve(self.shrinkage)
        return self._solved

    def energies(self, x: Tensor) -> Tensor:
        parts = (self.features(part) for part in x.split(_EVALUATION_BATCH))
        return torch.cat([self.energy(part, *self.solved()).to(self.dtype) for part in parts])

    @property
    def seen(self) -> Labels:
        return np.flatnonzero(self.counts)

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"means": self.means} | {f"scatter/{n}": band for n, band in enumerate(self.bands)}

    def _grow(self, classes: int) -> None:
        if (more := classes - len(self.counts)) > 0:
            # Solving holds the means in five forms.
            check_memory(
                40 * classes * self.features.size, f"{classes:,} classes", "Use a smaller width."
            )
            self.counts = np.append(self.counts, np.zeros(more, dtype=np.int64))
            self.means = torch.cat([self.means, self.means.new_zeros(more, self.features.size)])

    def _tensors(self) -> dict[str, Tensor]:
        sums = self.parameters | {"counts": torch.from_numpy(self.counts)}
        features = self.features.state_dict(prefix="features:")
        return features | {f"gaussian:{name}": tensor for name, tensor in sums.items()}

    def state(self) -> dict[str, Tensor]:
        tensors = self._tensors() | {"gaussian:steps": torch.tensor(self.steps)}
        return {name: tensor.cpu() for name, tensor in tensors.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._grow(len(state["gaussian:counts"]))
        for name, tensor in self._tensors().items():
            if (state[name].shape, state[name].isfinite().all().item()) != (tensor.shape, True):
                raise ValueError(f"{name} makes no sense")
            tensor.copy_(state[name])
        if self.counts.min(initial=0) < 0:
            raise ValueError("a count is negative")
        self.steps, self._solved = int(state["gaussian:steps"]), None


SUMS = Part("sums", GaussianLearner, {"shrinkage": 0.01})
