"""Split and permuted MNIST. On the agnostic stream a task lasts ten passes over the smallest."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional

from .._base.errors import log
from .._base.parts import Part, by_name
from .._base.paths import EMBEDDED, data_folder
from .._base.randomness import random_stream
from .._base.tensors import Labels, to_device
from .._data.datasets import Dataset, mnist
from .._data.sources import remembered
from .._data.tasks import Prepare
from .._learning.features import FEATURES, RandomReLU
from .benchmark import Benchmark, Setup, declare
from .on_backbone import with_backbone


def _load(shared_labels: bool = False) -> tuple[Dataset, str]:
    return mnist(), mnist().fingerprint()


def _here(shared_labels: bool = False) -> str:
    if (other := data_folder() / "mnist.npz").is_file():
        remembered(other, partial(_warn_unless_the_same, other))
    return remembered(EMBEDDED / "mnist.npz", lambda: mnist().fingerprint())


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
    here=_here,
    preparation=_scaled,
    tasks=5,
    iters=2000,
    agnostic_iters=870,
    width=400,
    agnostic_network="gated-twice",
    gaussian={"network": "patches"},
    largest_class=6742,
    test_images=10_000,
)
declare(with_backbone(_SPLIT))
declare(
    replace(
        _SPLIT,
        name="permuted-mnist",
        settings={"shared_labels": False},
        title="permuted MNIST",
        preparation=_permuted,
        tasks=10,
        repeats_classes=True,
        agnostic_iters=4680,
        width=1000,
        gaussian={"network": "random-relu"},
        features=FEATURES | by_name(Part("random-relu", RandomReLU, {"width": 8192})),
        largest_class=6000,
        step_ms=(6, 13),
    )
)
