"""Streaming linear discriminant analysis: an energy whose parameters are running sums."""

import math
from collections.abc import Iterator, Mapping
from threading import RLock
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from ebmlib._lda.features import Raw
from ebmlib._lda.precision import BatchUpdate, Precision, oas
from ebmlib._training.streams import LoadBatch, OnePassStream, Stream
from ebmlib._util.errors import InputError
from ebmlib._util.kernels import product
from ebmlib._util.machine import check_memory
from ebmlib._util.tensors import Labels, are_finite, to_device

_BAND = 512  # rows; the scatter is symmetric, so each band stops at the diagonal
_EVALUATION_BATCH = 500
_SMALL_BATCH, _MOST_WAITING = 8, 64  # samples, and rows of the scatter
_solving = RLock()  # threads may predict at once
Shrinkage = Annotated[float, Field(gt=0, le=1)] | Literal["auto"]


class LinearEnergy(nn.Module):
    """Half the squared Mahalanobis distance to each class mean, less a term that all share."""

    centre: Tensor  # [features]
    weights: Tensor  # [features, classes]
    biases: Tensor  # [classes]

    def __init__(self, centre: Tensor, weights: Tensor, biases: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("weights", weights)
        self.register_buffer("biases", biases)

    def forward(self, features: Tensor) -> Tensor:
        return self.biases - (features.double() - self.centre) @ self.weights


class StreamingLDA:
    """A count and a mean per class, and one scatter matrix for all, over fixed features.

    Attributes:
        bands: The lower triangle of the within-class scatter, in bands of rows.
        forgotten: The samples whose classes are gone, and whose spread is still in the scatter.
        is_interactive: Keep the factored covariance, and let small batches wait outside the
            scatter. A few more samples and a prediction then need no new factorisation.
    """

    def __init__(
        self, features: Raw, shrinkage: Shrinkage, device: torch.device, dtype: torch.dtype
    ) -> None:
        size = features.size
        if shrinkage != 1 and device.type == "cpu":
            check_memory(20 * size**2, f"a covariance of {size:,} features", "Use a smaller width.")
        self.features, self.shrinkage = features.to(device, dtype), shrinkage
        self.device, self.dtype = device, dtype
        self.steps = self.forgotten = 0
        self.counts: Labels = np.zeros(0, dtype=np.int64)
        self.means = torch.zeros(0, size, dtype=torch.float64, device=device)  # [class, feature]
        starts = range(0, size, _BAND) if shrinkage != 1 else ()  # nearest mean needs no scatter
        self.bands = [
            self.means.new_zeros(min(_BAND, size - start), min(start + _BAND, size))
            for start in starts
        ]
        self.is_interactive = False
        self._shares_bands = False  # with a fork
        self._waiting: tuple[Tensor, ...] = ()  # rows that `bands` lacks
        self._precision: Precision | None = None
        self._updates: tuple[BatchUpdate, ...] = ()  # what `_precision` lacks
        self._energy: LinearEnergy | None = None

    def step(self, x: Tensor, y: Labels) -> None:
        """Add a batch to the means and the scatter. The first one also fixes the features."""
        self.steps += 1
        if not len(y):
            return
        if not self.counts.any():
            self.features.fit(x)
        self.add_labels(y)
        self._absorb(self.features(x), y)
        self._energy = None

    def train_on_stream(
        self, stream: Stream, load: LoadBatch, first_step: int = 0
    ) -> Iterator[None]:
        """Take the stream's steps. There is no loss to yield, and a boundary changes nothing."""
        for step in range(first_step, stream.steps):
            self.step(*load(stream.positions(step), step))
            yield None

    def train_task(self, x: NDArray, y: Labels, batch_size: int, seed: int) -> None:
        """Add each of these samples once, in random order."""
        steps = math.ceil(len(y) / batch_size)
        stream = OnePassStream(np.array([0, len(y)]), steps, batch_size, seed)
        for positions in map(stream.positions, range(steps)):
            self.step(to_device(x[positions], self.device), y[positions])

    def is_finite(self, loss: Tensor | None = None) -> bool:
        """Whether the means and the scatter are. There is never a loss."""
        return are_finite(self.parameters.values())

    def add_labels(self, y: Labels) -> None:
        """Make room for these labels. They count as seen once they have a sample."""
        self._grow(int(y.max()) + 1)

    def forget(self, labels: Labels) -> None:
        """Erase these classes' counts and means."""
        self._settle()
        self.forgotten += int(self.counts[labels].sum())
        self.counts[labels] = 0
        self.means[to_device(labels, self.device)] = 0

    def fork(self) -> Self:
        """A copy whose training leaves this one as it is. They share the scatter until then."""
        twin = object.__new__(type(self))  # `copy.copy` would settle the waiting rows
        with _solving:
            self._shares_bands = True
            vars(twin).update(vars(self), counts=self.counts.copy(), means=self.means.clone())
        return twin

    def _absorb(self, features: Tensor, y: Labels) -> None:
        """Merge means and scatters as Chan et al. do, which never subtracts two large sums."""
        classes, places, new = np.unique(y, return_inverse=True, return_counts=True)
        old = self.counts[classes]
        rows, members, sizes = (to_device(each, self.device) for each in (classes, places, new))
        share = to_device(new / (old + new), self.device)
        weight = to_device(old * new / (old + new), self.device)
        means = self.means.new_zeros(len(classes), features.shape[1])
        means = means.index_add_(0, members, features.double()) / sizes[:, None]
        shifts = means - self.means[rows]
        self.means[rows] += share[:, None] * shifts
        self.counts[classes] += new

        # The scatter gains each sample's spread about its batch's mean, and each mean's shift.
        within = features - means.to(features)[members]
        between = weight.sqrt()[:, None] * shifts
        if self.is_interactive and len(y) <= _SMALL_BATCH and len(self.bands) > 1:
            within = within[to_device(np.flatnonzero(new[places] > 1), self.device)].double()
            self._waiting += (*between, *within)
            if self._precision:
                self._updates += (BatchUpdate(rows, shifts, share, weight.sqrt(), within),)
            if len(self._waiting) > _MOST_WAITING:
                self._settle()
        else:
            self._settle()
            self._add_to_scatter(torch.cat([within, between.to(features)]))

    def _add_to_scatter(self, rows: Tensor) -> None:
        if self._shares_bands:
            self.bands, self._shares_bands = [band.clone() for band in self.bands], False
        deviations = rows.T.contiguous()  # [feature, row]
        for band in self.bands:
            height, stop = band.shape
            band += product(deviations[:stop], deviations[stop - height : stop]).T

    def _settle(self) -> None:
        """Add the waiting rows, and drop all that was derived from the means and the scatter."""
        with _solving:
            if self._waiting:
                self._add_to_scatter(torch.stack(self._waiting))
            self._waiting, self._updates = (), ()
            self._precision = self._energy = None

    def _weight_and_ridge(self, shrinkage: Shrinkage, square: float) -> tuple[float, float]:
        """The weight and ridge of (1 - shrinkage) * S + shrinkage * (S's mean variance) * I."""
        diagonal = torch.cat([band[:, -len(band) :].diagonal() for band in self.bands])
        trace = float(diagonal.sum() + sum(row @ row for row in self._waiting))
        samples = int(self.counts.sum()) + self.forgotten
        share = oas(trace, square, samples, len(diagonal)) if shrinkage == "auto" else shrinkage
        return (1 - share) / samples, share * trace / len(diagonal) / samples or 1

    def _factored(self, shrinkage: Shrinkage) -> Precision:
        """The Cholesky factorisation of the shrunk covariance, without any waiting rows."""
        matrix = self.means.new_zeros(self.features.size, self.features.size)
        for band in self.bands:
            height, stop = band.shape
            matrix[stop - height : stop, :stop] = band
        square = float(2 * matrix.tril_().norm() ** 2 - matrix.diagonal().square().sum())
        weight, ridge = self._weight_and_ridge(shrinkage, square)
        matrix.mul_(weight).diagonal().add_(ridge)
        factor = torch.linalg.cholesky_ex(matrix)
        if factor.info.item():
            raise InputError(f"the covariance is singular. Raise shrinkage above {shrinkage}.")
        return Precision.of(factor.L, weight, ridge, square, self.means.clone())

    def precision(self) -> Precision | None:
        """The inverse covariance, brought up to date. None for the nearest mean."""
        if not self.bands:
            return None
        with _solving:
            found = self._updated_precision()
            if found is None:
                self._settle()
                found = self._factored(self.shrinkage)
            self._precision = found if self.is_interactive else None
            self._updates = ()
            return found

    def _updated_precision(self) -> Precision | None:
        """The kept one with the waiting batches, or None if it has to be factored again."""
        found = self._precision
        if found is None or not self._updates:
            return found
        if not found.factored[0]:  # the scatter had no weight, so it cannot take new rows
            return None
        for update in self._updates:
            found = found.after(update, len(self.counts), self.shrinkage == "auto")
        return found.at(*self._weight_and_ridge(self.shrinkage, found.square))

    def solve(self, shrinkage: float | None = None) -> LinearEnergy:
        """The energy of the seen classes, with this shrinkage or the learner's own."""
        precision = self._factored(shrinkage) if shrinkage and self.bands else self.precision()
        seen = to_device(self.seen, self.device)
        means = self.means[seen]  # [class, feature]
        weights = precision.times_means()[seen] if precision else means
        centre, weights = means.mean(0), (weights - weights.mean(0)).T
        return LinearEnergy(centre, weights, ((means - centre).T * weights).sum(0) / 2)

    def solved(self) -> LinearEnergy:
        """`solve`, once for as long as no sample arrives."""
        with _solving:
            if self._energy is None:
                self._energy = self.solve()
            return self._energy

    def energies(self, x: Tensor) -> Tensor:
        """Energies `[samples, seen]`."""
        energy = self.solved()
        parts = [energy(self.features(part)) for part in x.split(_EVALUATION_BATCH)]
        return torch.cat([part.to(self.dtype) for part in parts])

    def margins_left_out(self, x: Tensor, y: Labels) -> Tensor:
        """Energies less the true label's, as if each of these samples had not been added.

        Sherman and Morrison's identity takes it out. Each of their classes needs a second sample.
        """
        features, precision = self.features(x).double(), self.precision()
        energies = self.solved()(features)  # [sample, class]
        means = self.means[to_device(self.seen, x.device)]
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
        """All that training needs to go on exactly."""
        self._settle()
        tensors = self._tensors() | {"gaussian:steps": torch.tensor(self.steps)}
        if self.forgotten:
            tensors["gaussian:forgotten"] = torch.tensor(self.forgotten)
        return {name: tensor.cpu() for name, tensor in tensors.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """The inverse of `state`. Raises `KeyError` or `ValueError` on a misfit."""
        self._grow(len(state["gaussian:counts"]))
        for name, tensor in self._tensors().items():
            if state[name].shape != tensor.shape or not state[name].isfinite().all():
                raise ValueError(f"{name} makes no sense")
            tensor.copy_(state[name])
        if self.counts.min(initial=0) < 0:
            raise ValueError("a count is negative")
        self.steps, self._energy = int(state["gaussian:steps"]), None
        self.forgotten = int(state.get("gaussian:forgotten", 0))
