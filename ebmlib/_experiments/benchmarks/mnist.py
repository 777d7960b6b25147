"""Split and permuted MNIST. On the agnostic stream a task lasts ten passes over the smallest."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional

from ebmlib._config.defaults import Defaults
from ebmlib._experiments.benchmarks.benchmark import Benchmark, Setup
from ebmlib._experiments.benchmarks.on_backbone import with_backbone
from ebmlib._experiments.datasets.dataset import Dataset, mnist
from ebmlib._experiments.datasets.tasks import Prepare
from ebmlib._lda.features import FEATURES, RandomReLU
from ebmlib._util.errors import log
from ebmlib._util.file_versions import cached_fingerprint
from ebmlib._util.parts import Part, by_name
from ebmlib._util.paths import EMBEDDED, data_folder
from ebmlib._util.randomness import random_stream
from ebmlib._util.tensors import Labels, to_device


def _load(shared_labels: bool = False) -> tuple[Dataset, str]:
    return mnist(), mnist().fingerprint()


def _local_fingerprint(shared_labels: bool = False) -> str:
    if (other := data_folder() / "mnist.npz").is_file():
        cached_fingerprint(other, partial(_warn_unless_the_same, other))
    return cached_fingerprint(EMBEDDED / "mnist.npz", lambda: mnist().fingerprint())


def _warn_unless_the_same(path: Path) -> str:
    with suppress(Exception), np.load(path) as file:
        if all(np.array_equal(file[name], getattr(mnist(), name)) for name in file):
            return "the same"
    log.warning("%s is not read: MNIST comes with ebmlib. Pass other data with --data.", path)
    return "other"


def _scaled(setup: Setup) -> Prepare:
    return lambda raw, tasks, augment: raw.to(setup.dtype).div_(255)


def _permuted(setup: Setup) -> Prepare:
    """Pad to 32 x 32 and shuffle the pixels, differently in each task but the first."""
    later = [random_stream(setup.seed, "pixels", task) for task in range(1, setup.tasks)]
    orders = np.stack([np.arange(1024), *(rng.permutation(1024) for rng in later)])
    stored_orders = to_device(orders, setup.device)

    def prepare(raw: Tensor, tasks: Labels, augment: object) -> Tensor:
        pixels = functional.pad(raw, (2, 2, 2, 2)).flatten(1)
        order = stored_orders.index_select(0, to_device(tasks, setup.device))
        return pixels.gather(1, order).to(setup.dtype).div_(255)

    return prepare


_SPLIT = Benchmark(
    "split-mnist",
    _load,
    title="split MNIST",
    classes=10,
    fingerprint="7ecee0b9ae402d9e",
    local_fingerprint=_local_fingerprint,
    preparation=_scaled,
    tasks=5,
    defaults=Defaults(iters=2000, width=400, gaussian={"network": "patches"}),
    agnostic={"iters": 870, "ebm_network": "gated-twice"},
    largest_class=6742,
    test_images=10_000,
)
SPLIT = with_backbone(_SPLIT)
PERMUTED = replace(
    _SPLIT,
    name="permuted-mnist",
    settings={"shared_labels": False},
    title="permuted MNIST",
    preparation=_permuted,
    tasks=10,
    repeats_classes=True,
    defaults=Defaults(
        iters=2000,
        width=1000,
        gaussian={"network": "random-relu"},
        features=FEATURES | by_name(Part("random-relu", RandomReLU, {"width": 8192})),
    ),
    agnostic={"iters": 4680, "ebm_network": "gated-twice"},
    largest_class=6000,
    step_ms=(6, 13),
)
