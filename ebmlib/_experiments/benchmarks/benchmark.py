"""What a benchmark is made of."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from ebmlib._config.defaults import Defaults, Settings
from ebmlib._experiments.datasets.tasks import Prepare
from ebmlib._lda.features import FEATURES
from ebmlib._util.parts import Part
from ebmlib._util.paths import EMBEDDED
from ebmlib._util.tensors import Labels

_SIBLING = {"online-ewc": "ewc"}  # whose strength it borrows, where its own was not searched


class Setup(NamedTuple):
    """What a benchmark may use to turn its stored samples into inputs."""

    seed: int
    tasks: int
    dtype: torch.dtype
    device: torch.device


def unchanged(setup: Setup) -> Prepare:
    """For samples that are stored as the network takes them."""
    return lambda raw, tasks, augment: raw.to(setup.dtype)


@dataclass(eq=False, kw_only=True)
class Benchmark(Part):
    """A data set and its protocol. `make` returns the data, with their fingerprint.

    Attributes:
        classes: How many there are. None for a user's data.
        fingerprint: Of the published runs' data, or a function of the benchmark's settings.
        local_fingerprint: The same for the files that this machine would read.
        advice: What `ebmlib run` should say about these settings, if anything.
        preparation: Makes the function from stored samples to a network's inputs.
        download: The CIFAR set that it needs.
        as_pixels: What `gaussian`'s own features read, if that is not the same data.
        on_backbone: The same images as a pretrained network's features.
        repeats_classes: Whether every task holds every class.
        agnostic: The fields of `defaults` that differ on the boundary-agnostic stream.
        largest_class: Its number of training samples, which sets the length of one pass.
        step_ms: The EBM's step and the classifier's, on one busy core.
        test_images: How many there are, where scoring them is a cost worth counting.
    """

    title: str
    classes: int | None
    fingerprint: str | Callable[..., str] | None
    local_fingerprint: Callable[..., str] | None = None
    advice: Callable[..., str] | None = None
    preparation: Callable[[Setup], Prepare] = unchanged
    augments: bool = False
    download: str | None = None
    as_pixels: "Benchmark | None" = None
    on_backbone: "Benchmark | None" = None

    tasks: int | None
    repeats_classes: bool = False
    defaults: Defaults
    agnostic: Mapping[str, Any] = field(default_factory=dict)
    is_tuned: bool = True  # whether data/strengths.json speaks of it

    largest_class: int = 500
    step_ms: tuple[float, float] = (2, 4)
    test_images: int = 0

    def defaults_on(self, stream: str) -> Defaults:
        """With the changes for this stream, and the winners of the validation searches."""
        changes = self.agnostic if stream == "agnostic" else {}
        tuned = partial(_tuned, self.name, stream) if self.is_tuned else None
        return replace(self.defaults, tuned=tuned, **changes)

    def for_network(self, network: str) -> "Benchmark":
        return self.as_pixels if self.as_pixels and network in FEATURES else self

    def own_settings(self, settings: Mapping[str, Any]) -> Settings:
        """The benchmark's own among a run's settings."""
        return {name: settings[name] for name in self.settings}

    def published_fingerprint(self, settings: Mapping[str, Any]) -> str | None:
        if callable(self.fingerprint):
            return self.fingerprint(**self.own_settings(settings))
        return self.fingerprint

    def groups(self, classes: int, tasks: int, first: int | None = None) -> list[Labels]:
        """Each task's classes, as places in the class order."""
        places = np.arange(classes)
        if first:
            return [places[:first], *np.array_split(places[first:], tasks - 1)]
        return [places] * tasks if self.repeats_classes else np.array_split(places, tasks)


@cache
def _search_winners() -> dict[str, Settings]:
    return json.loads((EMBEDDED / "strengths.json").read_text())


def _tuned(benchmark: str, stream: str, chosen: Settings) -> Settings:
    """What the validation search chose for this run, or else for the nearest that it covered."""
    method = chosen["method"]
    if "objective" in chosen:
        objectives, methods = (
            (chosen["objective"], "softmax", "ebm"),
            (method, _SIBLING.get(method)),
        )
        nearest = product((stream, "aware"), objectives, methods)
        keys = [f"{benchmark}/{on}/{name}/{objective}" for on, objective, name in nearest]
    else:
        keys = [f"{benchmark}/aware/{method}/{chosen['network']}"]
    return next((_search_winners()[key] for key in keys if key in _search_winners()), {})
