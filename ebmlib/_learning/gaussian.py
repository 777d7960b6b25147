"""An energy whose parameters are sums: streaming linear discriminant analysis."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from threading import RLock
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from .._base.errors import InputError
from .._base.kernels import product
from .._base.machine import check_memory
from .._base.parts import Part
from .._base.tensors import Batch, Labels, to_device
from .features import Raw
from .precision import Arrival, Precision, oas

_BAND = 512  # rows; the scatter is symmetric, so each band stops at the diagonal
_EVALUATION_BATCH = 500
_SMALL_BATCH, _MOST_WAITING = 8, 64  # samples, and rows of the scatter
_solving = RLock()  # threads may predict at once
Shrinkage = Annotated[float, Field(gt=0, le=1)] | Literal["auto"]
Solution = tuple[Tensor, Tensor, Tensor]


class _Energies(nn.Module):
    centre: Tensor
    weights: Tensor
    biases: Tensor

    def __init__(self, features: Raw, solution: Solution) -> None:
        super().__init__()
        self.network = copy.deepcopy(features)
        for name, tensor in zip(("centre", "weights", "biases"), solution, strict=True):
            self.register_buffer(name, tensor.clone())

    def forward(self, x: Tensor) -> Tensor:
        return GaussianLearner.energy(
            self.network(x), self.centre, self.weights, self.biases
        ).float()


class GaussianLearner:
    """A count and a mean per class, and one scatter matrix for all, over fixed features."""

    shared: Sequence[str] = ()
    tasks_ended = 0
    forgotten = 0  # samples whose classes are gone, and whose spread is still in the scatter
    # The estimator's learner keeps its factored covariance, and lets small batches wait.
    _is_interactive = False
    _precision: Precision | None = None
    _waiting: tuple[Tensor, ...] = ()  # rows that `bands` lacks
    _arrivals: tuple[Arrival, ...] = ()  # what `_precision` lacks

    def __init__(
        self, features: Raw, shrinkage: Shrinkage, device: torch.device, dtype: torch.dtype
    ) -> None:
        size = features.size
        if shrinkage != 1 and device.type == "cpu":
            check_memory(20 * size**2, f"a covariance of {size:,} features", "Use a smaller width.")
        self.features, self.shrinkage = features.to(device, dtype), shrinkage
        self.device, self.dtype, self.steps = device, dtype, 0
        self.counts: Labels = np.zeros(0, dtype=np.int64)
        self.means = torch.zeros(0, size, dtype=torch.float64, device=device)
        starts = range(0, size, _BAND) if shrinkage != 1 else ()  # nearest mean needs no scatter
        self.bands = [
            self.means.new_zeros(min(_BAND, size - start), min(start + _BAND, size))
            for start in starts
        ]
        self._solved: Solution | None = None

    def step(self, x: Tensor, y: Labels, identities: Labels | None = None) -> None:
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

    def forget(self, labels: Labels) -> None:
        self._settle()
        self.forgotten += int(self.counts[labels].sum())
        self.counts[labels], self.means[to_device(labels, self.device)] = 0, 0

    def end_task(self, batches: Iterable[Batch]) -> None:
        """Sums need no boundary."""

    def for_prediction(self) -> Self:
        self._is_interactive = True
        return self

    def fork(self) -> Self:
        """The twins share the scatter until one of them adds to it."""
        twin = object.__new__(type(self))
        with _solving:
            self._shares_bands = True
            vars(twin).update(vars(self), counts=self.counts.copy(), means=self.means.clone())
        return twin.for_prediction()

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
        between = weight.sqrt()[:, None] * shifts
        if self._is_interactive and len(y) <= _SMALL_BATCH and len(self.bands) > 1:
            within = within[to_device(np.flatnonzero(new[places] > 1), self.device)].double()
            self._waiting += (*between, *within)
            if self._precision:
                self._arrivals += (Arrival(rows, shifts, share, weight.sqrt(), within),)
            if len(self._waiting) > _MOST_WAITING:
                self._settle()
        else:
            self._settle()
            self._add_to_scatter(torch.cat([within, between.to(features)]))

    def _add_to_scatter(self, rows: Tensor) -> None:
        deviations, is_shared = rows.T.contiguous(), vars(self).pop("_shares_bands", False)
        self.bands = [band.clone() for band in self.bands] if is_shared else self.bands
        for band in self.bands:
            height, stop = band.shape
            band += product(deviations[:stop], deviations[stop - height : stop]).T

    def _settle(self) -> None:
        """Add the waiting rows, and drop all that was derived from the sums."""
        with _solving:
            if self._waiting:
                self._add_to_scatter(torch.stack(self._waiting))
            self._waiting, self._arrivals, self._precision, self._solved = (), (), None, None

    def _mixture(self, shrinkage: Shrinkage, square: float) -> tuple[float, float]:
        """The weight and ridge of (1 - shrinkage) * S + shrinkage * (S's mean variance) * I."""
        diagonal = torch.cat([band[:, -len(band) :].diagonal() for band in self.bands])
        trace = float(diagonal.sum() + sum(row @ row for row in self._waiting))
        samples = int(self.counts.sum()) + self.forgotten
        share = oas(trace, square, samples, len(diagonal)) if shrinkage == "auto" else shrinkage
        return (1 - share) / samples, share * trace / len(diagonal) / samples or 1

    def _factored(self, shrinkage: Shrinkage) -> Precision:
        matrix = self.means.new_zeros(self.features.size, self.features.size)
        for band in self.bands:
            height, stop = band.shape
            matrix[stop - height : stop, :stop] = band
        square = float(2 * matrix.tril_().norm() ** 2 - matrix.diagonal().square().sum())
        weight, ridge = self._mixture(shrinkage, square)
        matrix.mul_(weight).diagonal().add_(ridge)
        factor = torch.linalg.cholesky_ex(matrix)
        if factor.info.item():
            raise InputError(f"the covariance is singular. Raise shrinkage above {shrinkage}.")
        return Precision.of(factor.L, weight, ridge, square, self.means.clone())

    def precision(self) -> Precision | None:
        """None for the nearest mean."""
        with _solving:
            found = self._precision
            if found and self._arrivals:
                for arrival in self._arrivals if found.factored[0] else ():
                    found = found.after(arrival, len(self.counts), self.shrinkage == "auto")
                found = (
                    found.at(*self._mixture(self.shrinkage, found.square))
                    if found.factored[0]
                    else None
                )
            if self.bands and not found:
                self._settle()
                found = self._factored(self.shrinkage)
            self._precision, self._arrivals = found if self._is_interactive else None, ()
            return found

    def solve(self, shrinkage: float | None = None) -> Solution:
        """The centre, weights and biases of `energy`."""
        precision = self._factored(shrinkage) if shrinkage and self.bands else self.precision()
        seen = to_device(self.seen, self.device)
        means, weights = (
            self.means[seen],
            (precision.times_means() if precision else self.means)[seen],
        )
        centre, weights = means.mean(0), (weights - weights.mean(0)).T
        return centre, weights, ((means - centre).T * weights).sum(0) / 2

    @staticmethod
    def energy(features: Tensor, centre: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        """Half the squared Mahalanobis distance to each mean, less a term that all share."""
        return biases - (features.double() - centre) @ weights

    def solved(self) -> Solution:
        with _solving:
            if self._solved is None:
                self._solved = self.solve()
            return self._solved

    def energies(self, x: Tensor) -> Tensor:
        parts = (self.features(part) for part in x.split(_EVALUATION_BATCH))
        return torch.cat([self.energy(part, *self.solved()).to(self.dtype) for part in parts])

    def margins_left_out(self, x: Tensor, y: Labels) -> Tensor:
        """Energies less the true label's, as if each of these samples were not in the sums.

        Sherman and Morrison's identity takes it out. Each of their classes needs a second sample.
        """
        features, precision = self.features(x).double(), self.precision()
        energies, means = (
            self.energy(features, *self.solved()),
            self.means[to_device(self.seen, x.device)],
        )
        own = to_device(self.seen.searchsorted(y), x.device)[:, None]
        offsets = features - means[own[:, 0]]
        solved = precision.times(offsets) if precision else offsets
        to_own = (offsets * solved).sum(1, keepdim=True)
        distances = to_own + 2 * (energies - energies.gather(1, own))
        growth = to_device(self.counts[y] / (self.counts[y] - 1), x.device)[:, None]
        share = growth * (precision.current[0] if precision else 0)
        along = (solved * features).sum(1, keepdim=True) - solved @ means.T
        distances += share * along.square() / (1 - share * to_own).clamp(min=1e-12)
        return (distances - distances.gather(1, own) * growth**2).scatter(1, own, 0) / 2

    @property
    def sums(self) -> Self:
        return self

    def to_module(self) -> nn.Module:
        return _Energies(self.features, self.solved())

    @property
    def seen(self) -> Labels:
        return np.flatnonzero(self.counts)

    @property
    def next_label(self) -> int:
        return len(self.counts)

    @property
    def parameters(self) -> dict[str, Tensor]:
        return {"means": self.means} | {f"scatter/{n}": band for n, band in enumerate(self.bands)}

    def _grow(self, classes: int) -> None:
        if (more := classes - len(self.counts)) > 0:
            # Solving holds the means in several forms.
            check_memory(
                56 * classes * self.features.size, f"{classes:,} classes", "Use a smaller width."
            )
            self.counts = np.append(self.counts, np.zeros(more, dtype=np.int64))
            self.means = torch.cat([self.means, self.means.new_zeros(more, self.features.size)])

    def _tensors(self) -> dict[str, Tensor]:
        sums = self.parameters | {"counts": torch.from_numpy(self.counts)}
        features = self.features.state_dict(prefix="features:")
        return features | {f"gaussian:{name}": tensor for name, tensor in sums.items()}

    def __getstate__(self) -> dict[str, Any]:
        """A waiting row would give away its sample."""
        self._settle()
        return vars(self)

    def state(self) -> dict[str, Tensor]:
        self._settle()
        tensors = self._tensors() | {"gaussian:steps": torch.tensor(self.steps)}
        tensors |= {"gaussian:forgotten": torch.tensor(self.forgotten)} if self.forgotten else {}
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
        self.forgotten = int(state.get("gaussian:forgotten", 0))


SUMS = Part("sums", GaussianLearner, {"shrinkage": 0.01})
