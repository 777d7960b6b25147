"""What the estimator keeps, and what it can answer from that."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import nn

from .._base.errors import InputError
from .._base.host import isolated
from .._base.machine import check_memory
from .._base.tensors import Shape, to_device
from .._learning.protocol import Learner
from .._runs.spec import RunSpec
from .arrays import as_features, chunks
from .labels import joined
from .layout import column_names, matched, reshaped
from .modules import Scaled, Scorer
from .reading import Reading, Skip
from .scaling import Scaling
from .trust import Centres, Trust

_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that training leaves. A call builds a new one, so a failed call changes nothing."""

    spec: RunSpec
    learner: Learner
    scaling: Scaling
    shape: Shape
    arrived: NDArray  # the user's labels; in the order of the learner's `seen`
    columns: list[Any] | None
    has_own_trunk: bool
    layout: str | None = None
    channels_last: bool | None = None  # in the first call's array; version 1 does not say
    declared: Sequence[Any] = ()  # classes that were announced, with samples or not
    one_hot: int = 0  # the columns of y, if it was one-hot
    as_bytes: bool = False
    reading: Reading = field(default_factory=Reading)
    trust: Trust | None = None
    centres: Centres | None = None
    sources: Mapping[str, list[list[int]]] = field(default_factory=dict)  # `learn` knows data by it

    @cached_property
    def labels(self) -> NDArray:
        """Every class, sorted."""
        return np.unique(joined(self.arrived, np.array(self.declared)))

    @cached_property
    def predictor(self) -> Learner:
        """Shares the weights, but is never in training mode, so that threads can predict at
        once."""
        return self.learner.for_prediction()

    @property
    def temperature(self) -> float:
        """Mahalanobis energies are never too unsure. The nearest mean's have no unit at all."""
        return self.trust.temperature(float(self.spec.shrinkage != 1)) if self.trust else 1

    def read(self, X: Any, skip: Skip | None = None) -> Any:
        with isolated(self.learner.device):
            return self.reading.apply(X, self.learner.device, self.layout, self.shape, skip)

    def conform(self, X: Any) -> NDArray:
        """What `read` returns, in the shape of the first call's."""
        return _conformed(X, self.columns, self.shape, self.channels_last, self.layout)

    def each_chunk(self, X: Any, result: Callable[[NDArray], NDArray]) -> NDArray:
        """`result` of the energies, a column per label, without holding them all at once."""
        learner, parts = self.predictor, []
        with isolated(learner.device):
            x, places = self.conform(X), self.labels.searchsorted(self.arrived)
            for rows in chunks(x, len(self.labels)):
                found = learner.energies(to_device(self.scaling.apply(x[rows]), learner.device))
                energies = np.full((len(found), len(self.labels)), np.inf, np.float32)
                energies[:, places] = found.cpu().numpy()
                if not (finite := np.isfinite(energies[:, places]).all(1)).all():
                    row = rows.start + finite.argmin()
                    raise InputError(f"row {row} of X is too far outside the range of training.")
                parts.append(result(energies))
                if not rows.start:
                    size = 2 * len(x) * parts[0][0].nbytes
                    check_memory(size, f"a score for each class of {len(x):,} rows", "Pass fewer.")
        return np.concatenate(parts)

    def probabilities(self, energies: NDArray) -> NDArray:
        return softmax(-energies / self.temperature, axis=1)

    def without(self, labels: Sequence[Any]) -> Self:
        is_gone = np.array([label in labels for label in self.arrived.tolist()])
        if is_gone.all():
            raise InputError("that would leave the model with no class. Make a new one instead.")
        numbers, learner = self.learner.seen[is_gone], self.learner.fork()
        learner.forget(numbers)
        return replace(
            self,
            learner=learner,
            arrived=self.arrived[~is_gone],
            declared=[label for label in self.declared if label not in labels],
            trust=self.trust and self.trust.without(numbers),
            centres=self.centres and self.centres.without(numbers),
            sources={
                name: self.sources[name] for name in self.sources.keys() - set(map(str, labels))
            },
        )

    def to_module(self) -> Scorer:
        front: nn.Module = Scaled(self.scaling, self.shape, bool(self.channels_last))
        preprocess = partial(
            _as_input, self.reading, self.columns, self.shape, self.channels_last, self.layout
        )
        if self.reading.backbone:
            front = nn.Sequential(copy.deepcopy(self.reading.network(_CPU).network), front)
        return Scorer(self.learner, self.arrived, self.labels, front, self.temperature, preprocess)


def _conformed(
    X: Any, columns: list | None, shape: Shape, channels_last: bool | None, layout: str | None
) -> NDArray:
    return reshaped(matched(as_features(X), column_names(X), columns), shape, channels_last, layout)


def _as_input(
    reading: Reading,
    columns: list | None,
    shape: Shape,
    channels_last: bool | None,
    layout: str | None,
    X: Any,
) -> torch.Tensor:
    if reading.backbone:
        return reading.before_the_module(X, layout)
    x = _conformed(reading.apply(X, _CPU, layout, shape), columns, shape, channels_last, layout)
    return torch.tensor(np.ascontiguousarray(np.moveaxis(x, 1, 3) if channels_last else x))
