"""What the estimator keeps, and what it can answer from that."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from ebmlib._config.build import Learner
from ebmlib._config.defaults import Settings
from ebmlib._estimator.calibration import Calibration
from ebmlib._estimator.export import Scorer
from ebmlib._estimator.novelty import ClassMeans
from ebmlib._inputs.arrays import chunks
from ebmlib._inputs.labels import joined
from ebmlib._inputs.preprocessor import Preprocessor
from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib._util.errors import InputError
from ebmlib._util.machine import check_memory
from ebmlib._util.randomness import random_stream
from ebmlib._util.tensors import Labels, to_device

_CALIBRATION_SAMPLES = 1000  # of each call


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that training leaves. A call builds a new one, so a failed call changes nothing.

    Methods that take `x` take what `Preprocessor.read` returns.

    Attributes:
        seen_labels: The user's labels, in the order of the learner's `seen`.
        declared: Classes that were announced, with samples or not.
        one_hot: The number of columns of y, if it was one-hot.
        as_bytes: Whether the labels came as bytes.
        class_means: For novelty, where the learner's own means do not serve.
        sources: For each class, a few hashes of the samples of each file that taught it.
    """

    settings: Settings
    learner: Learner
    preprocessor: Preprocessor
    seen_labels: NDArray
    has_own_trunk: bool
    declared: Sequence[Any] = ()
    one_hot: int = 0
    as_bytes: bool = False
    calibration: Calibration | None = None
    class_means: ClassMeans | None = None
    sources: Mapping[str, list[list[int]]] = field(default_factory=dict)

    @cached_property
    def labels(self) -> NDArray:
        """Every class, sorted."""
        return np.unique(joined(self.seen_labels, np.array(self.declared)))

    @cached_property
    def _predictor(self) -> Learner:
        """The learner's weights in a model that stays in evaluation mode, for all threads."""
        if isinstance(self.learner, StreamingLDA):
            return self.learner
        twin, model = copy.copy(self.learner), self.learner.model
        weights = {id(tensor): tensor for tensor in model.state_dict(keep_vars=True).values()}
        twin.model = copy.deepcopy(model, memo=weights).eval()
        return twin

    def copy_of_learner(self) -> Learner:
        """One whose training leaves this model as it is."""
        if isinstance(self.learner, StreamingLDA):
            return self.learner.fork()
        return copy.deepcopy(self.learner)

    def map_energies(self, x: NDArray, function: Callable[[NDArray], NDArray]) -> NDArray:
        """A function of the energies `[rows, labels]`, without holding all rows at once."""
        places, parts = self.labels.searchsorted(self.seen_labels), []
        for rows in chunks(x, len(self.labels)):
            found = self._predictor.energies(self._inputs(x[rows])).cpu().numpy()
            energies = np.full((len(found), len(self.labels)), np.inf, np.float32)
            energies[:, places] = found
            if not (finite := np.isfinite(energies[:, places]).all(1)).all():
                row = rows.start + finite.argmin()
                raise InputError(f"row {row} of X is too far outside the range of training.")
            parts.append(function(energies))
            if not rows.start:
                size = 2 * len(x) * parts[0][0].nbytes
                check_memory(size, f"a score for each class of {len(x):,} rows", "Pass fewer.")
        return np.concatenate(parts)

    def _inputs(self, x: NDArray) -> Tensor:
        return to_device(self.preprocessor.scale(x), self.learner.device)

    @property
    def temperature(self) -> float:
        """Mahalanobis energies are never too unsure. The nearest mean's have no unit at all."""
        if self.calibration is None:
            return 1
        is_nearest_mean = isinstance(self.learner, StreamingLDA) and self.learner.shrinkage == 1
        return self.calibration.temperature(lowest=0 if is_nearest_mean else 1)

    def probabilities(self, energies: NDArray) -> NDArray:
        return softmax(-energies / self.temperature, axis=1)

    def novelty(self, x: NDArray) -> NDArray:
        """The distance to the nearest class mean. A model that has none gives its lowest energy."""
        if self.class_means is None and not isinstance(self.learner, StreamingLDA):
            return self.map_energies(x, lambda energies: energies.min(1))
        return np.concatenate([self._distances(x[rows]) for rows in _pieces(x, len(self.labels))])

    def _novelty_space(self, x: NDArray) -> tuple[NDArray, str]:
        """The points between which distances are measured, and the metric.

        Features tell more by their direction than by their length. Bare inputs have no origin.
        """
        if self.preprocessor.backbone:
            return x, "cosine"
        if not isinstance(self.learner, StreamingLDA):
            return self.preprocessor.scale(x), "euclidean"
        features = self.learner.features(self._inputs(x)).cpu().numpy()
        return features, "euclidean" if self.settings["network"] == "raw" else "cosine"

    def _means(self) -> ClassMeans:
        if self.class_means:
            return self.class_means
        assert isinstance(self.learner, StreamingLDA)
        return ClassMeans(self.learner.counts, self.learner.means.cpu().numpy())

    def _distances(self, x: NDArray, left_out: Labels | None = None) -> NDArray:
        return self._means().novelty(*self._novelty_space(x), left_out)

    def calibrated(self, x: NDArray, y: Labels) -> Self:
        """With what these samples, which the learner has just had, say about its confidence."""
        fitted, learner = self, self.learner
        if self.preprocessor.backbone or not isinstance(learner, StreamingLDA):
            points, _ = self._novelty_space(x)
            fitted = replace(
                self, class_means=(self.class_means or ClassMeans()).updated(points, y)
            )
        counts = fitted._means().counts
        usable = np.flatnonzero(counts[y] > 1)  # a class's only sample cannot be left out
        rng = random_stream(self.settings["seed"], "calibration")
        chosen = rng.permutation(usable)[:_CALIBRATION_SAMPLES]
        calibration = self.calibration or Calibration()
        for piece in _pieces(x[chosen], len(self.seen_labels)):
            rows, margins = chosen[piece], None
            if isinstance(learner, StreamingLDA):
                margins = learner.margins_left_out(self._inputs(x[rows]), y[rows]).cpu().numpy()
            novelties = fitted._distances(x[rows], left_out=y[rows])
            weight, samples = len(usable) / len(chosen), float(counts.sum())
            calibration = calibration.updated(novelties, y[rows], margins, weight, samples)
        return replace(fitted, calibration=calibration)

    def without(self, labels: Sequence[Any]) -> Self:
        """With these of the user's classes forgotten."""
        is_gone = np.array([label in labels for label in self.seen_labels.tolist()])
        if is_gone.all():
            raise InputError("that would leave the model with no class. Make a new one instead.")
        numbers, learner = self.learner.seen[is_gone], self.copy_of_learner()
        learner.forget(numbers)
        names = set(map(str, labels))
        return replace(
            self,
            learner=learner,
            seen_labels=self.seen_labels[~is_gone],
            declared=[label for label in self.declared if label not in labels],
            calibration=self.calibration and self.calibration.without(numbers),
            class_means=self.class_means and self.class_means.without(numbers),
            sources={name: hashes for name, hashes in self.sources.items() if name not in names},
        )

    def to_module(self) -> Scorer:
        return Scorer(
            self.learner,
            self.seen_labels,
            self.labels,
            front=self.preprocessor.to_module(),
            temperature=self.temperature,
            preprocess=self.preprocessor.module_input,
        )


def _pieces(x: NDArray, classes: int) -> Iterator[slice]:
    return chunks(x, 8 * max(classes, 2048))  # features may be many where inputs are few
