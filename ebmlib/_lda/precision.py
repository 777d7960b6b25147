"""The inverse of a shrunk covariance, which takes a few more samples without being factored again.

The covariance is `weight * W + ridge * I`, for a scatter W. New rows of W are a low-rank change,
which Woodbury's identity covers. The ridge moves a little too, which a power series covers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

_TERMS, _MOST_DRIFT = 5, 0.06  # the series then errs by under a millionth


class BatchUpdate(NamedTuple):
    """What a batch changes. Its classes' means move by `shares * shifts`."""

    classes: Tensor
    shifts: Tensor
    shares: Tensor
    weights: Tensor  # `weights * shifts` and `within` are its new rows of the scatter
    within: Tensor


def oas(trace: float, square: float, samples: int, size: int) -> float:
    """Chen et al.'s oracle approximating shrinkage, from a scatter's trace and squared norm."""
    spread = (samples + 1) * (square - trace**2 / size)
    return min((square + trace**2) / spread, 1) if spread > 0 else 1


@dataclass(frozen=True, eq=False)
class Precision:
    """A factored covariance, and the rows that the scatter has gained since it was factored."""

    lower: Tensor  # the Cholesky factor, of the covariance with `factored` as weight and ridge
    factored: tuple[float, float]
    square: float  # the squared norm of the scatter, with `rows`
    rows: Tensor  # that the scatter has gained
    row_terms: Tensor
    means: Tensor  # at the time of factoring
    mean_terms: Tensor | None
    current: tuple[float, float]  # the weight and ridge that apply now

    @classmethod
    def of(cls, lower: Tensor, weight: float, ridge: float, square: float, means: Tensor) -> Self:
        rows, factored = means[:0], (weight, ridge)
        return cls(
            lower, factored, square, rows, rows.expand(_TERMS, -1, -1), means, None, factored
        )

    def _solve(self, vectors: Tensor) -> Tensor:
        """Two triangular solves, since `cholesky_solve` copies the factor."""
        half = torch.linalg.solve_triangular(self.lower, vectors.T, upper=False)
        return torch.linalg.solve_triangular(self.lower.T, half, upper=True).T

    def _terms(self, vectors: Tensor) -> Tensor:
        """`[term, vector, feature]`: the terms of the power series in the ridge's drift."""
        terms = [self._solve(vectors)]
        while len(terms) < _TERMS:
            terms.append(self._solve(terms[-1]) * self.factored[1])
        return torch.stack(terms)

    @property
    def _drift(self) -> float:
        (old_weight, old_ridge), (weight, ridge) = self.factored, self.current
        return ridge / old_ridge * old_weight / weight - 1

    def after(self, update: BatchUpdate, classes: int, tracks_square: bool) -> Self:
        """With one more batch. Only automatic shrinkage needs `square` to be kept up."""
        count, (weight, ridge) = len(update.shifts), self.factored
        terms = self._terms(torch.cat([update.shifts, update.within]))
        means = self._terms(self.means) if self.mean_terms is None else self.mean_terms
        means = torch.cat(
            [means, means.new_zeros(_TERMS, classes - means.shape[1], means.shape[2])], 1
        )
        means[:, update.classes] += update.shares[:, None] * terms[:, :count]
        terms[:, :count] *= update.weights[:, None]
        new = torch.cat([update.weights[:, None] * update.shifts, update.within])
        square = self.square
        if tracks_square:
            along = ((new @ self.lower).square().sum() - ridge * new.square().sum()) / weight
            square += float(
                2 * (along + (new @ self.rows.T).square().sum()) + (new @ new.T).square().sum()
            )
        rows, row_terms = torch.cat([self.rows, new]), torch.cat([self.row_terms, terms], 1)
        return replace(self, square=square, rows=rows, row_terms=row_terms, mean_terms=means)

    def at(self, weight: float, ridge: float) -> Self | None:
        """With this weight and ridge. None if they are too far from the factored ones."""
        moved = replace(self, current=(weight, ridge))
        return moved if weight > 0 and abs(moved._drift) <= _MOST_DRIFT else None

    def _from_terms(self, terms: Tensor) -> Tensor:
        """Sum the series, then correct for the new rows by Woodbury's identity."""
        series = (-self._drift) ** torch.arange(_TERMS, dtype=terms.dtype, device=terms.device)
        vectors, rows = (torch.tensordot(series, each, 1) for each in (terms, self.row_terms))
        inner = self.rows @ rows.T
        inner.diagonal().add_(1 / self.factored[0])
        vectors = vectors - torch.linalg.solve(inner, self.rows @ vectors.T).T @ rows
        return vectors * self.factored[0] / self.current[0]

    def times(self, vectors: Tensor) -> Tensor:
        """The inverse covariance times each row."""
        return self._from_terms(self._terms(vectors)) if len(self.rows) else self._solve(vectors)

    def times_means(self) -> Tensor:
        """The inverse covariance times each class mean."""
        return (
            self._solve(self.means)
            if self.mean_terms is None
            else self._from_terms(self.mean_terms)
        )
