"""What a benchmark is made of."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from .._base.parts import Part
from .._base.tensors import Labels
from .._data.tasks import Prepare
from .._learning.features import FEATURES
from .._learning.networks import DENSE


class Setup(NamedTuple):
    """What a benchmark may use to turn its stored samples into inputs."""

    seed: int
    tasks: int
    dtype: torch.dtype
    device: torch.device


def as_stored(setup: Setup) -> Prepare:
    return lambda raw, tasks, augment: raw.to(setup.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class Benchmark(Part):
    """`make` takes the benchmark's settings, and returns its data with their fingerprint."""

    title: str
    classes: int | None  # None for the user's data
    # The first is that of the published runs' data; the second, of the files that would be read.
    fingerprint: str | Callable[..., str] | None
    here: Callable[..., str] | None = None
    advice: Callable[..., str] | None = None  # all three may depend on the settings
    preparation: Callable[[Setup], Prepare] = as_stored
    augments: bool = False
    download: str | None = None  # the CIFAR set that it needs
    as_pixels: "Benchmark | None" = None  # what `gaussian`'s own features read, if not the same
    on_backbone: "Benchmark | None" = None  # the same, as a pretrained network's features

    tasks: int | None
    repeats_classes: bool = False  # every task holds every class
    iters: int
    agnostic_iters: int | None = None  # by default `iters`

    width: int
    networks: Mapping[str, Part] = field(default_factory=lambda: DENSE)
    ebm_network: str = "gated"
    agnostic_network: str | None = None  # by default `ebm_network`
    one_negative: str = "one-batch"

    gaussian: Mapping[str, Any] | None = None  # its defaults, where that method applies
    features: Mapping[str, Part] = field(default_factory=lambda: FEATURES)
    largest_class: int = 500

    step_ms: tuple[float, float] = (2, 4)  # on one busy core: the EBM's, the classifier's
    test_images: int = 0  # where scoring them is a cost worth counting

    def for_network(self, network: str) -> "Benchmark":
        return self.as_pixels if self.as_pixels and network in FEATURES else self

    def usual_fingerprint(self, settings: Mapping[str, Any]) -> str | None:
        if not callable(self.fingerprint):
            return self.fingerprint
        with suppress(KeyError, TypeError):  # `RunSpec` names the bad setting
            return self.fingerprint(**{name: settings.get(name) for name in self.settings})
        return ""

    def groups(self, classes: int, tasks: int, first: int | None = None) -> list[Labels]:
        """Each task's classes, as places in the class order."""
        places = np.arange(classes)
        if first:
            return [places[:first], *np.array_split(places[first:], tasks - 1)]
        return [places] * tasks if self.repeats_classes else np.array_split(places, tasks)


BENCHMARKS: dict[str, Benchmark] = {}


def declare(benchmark: Benchmark) -> Benchmark:
    BENCHMARKS[benchmark.name] = benchmark
    return benchmark
