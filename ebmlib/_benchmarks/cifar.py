"""CIFAR-10 and CIFAR-100. On the agnostic stream a task lasts fifty passes."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import torch

from .._base.parts import by_name
from .._base.paths import data_folder
from .._data import cifar, pretraining
from .._data.datasets import Dataset
from .._data.images import crop_and_flip, normalise
from .._data.tasks import Prepare
from .._learning.features import FEATURES, PRETRAINED
from .._learning.networks import CONVOLUTIONAL
from .benchmark import Benchmark, Setup, as_stored, declare


@lru_cache(maxsize=1)
def _cached(name: str, frozen: bool, folder: Path) -> tuple[Dataset, str]:
    data = cifar.load(name)
    if not frozen:
        return data, data.fingerprint()
    # The convolutions never change, so their features stand in for the images. They come from
    # the CPU on every device, so that the same fingerprint means the same inputs.
    network, weights = pretraining.load_frozen()
    train, test = (
        pretraining.outputs(network, images, name, torch.device("cpu")).numpy()
        for images in (data.x_train, data.x_test)
    )
    return replace(data, x_train=train, x_test=test), f"{data.fingerprint()}+{weights}"


def _load(name: str, frozen: bool = False) -> tuple[Dataset, str]:
    return _cached(name, frozen, data_folder())


def _augmented(setup: Setup) -> Prepare:
    return lambda raw, tasks, augment: normalise(
        crop_and_flip(raw, augment) if augment else raw, "cifar10", setup.dtype
    )


def _pixels(setup: Setup) -> Prepare:
    """Not standardised, since the statistics of later tasks are not known yet."""
    return lambda raw, tasks, augment: raw.to(setup.dtype).div_(255).permute(0, 3, 1, 2)


CIFAR10 = Benchmark(
    "cifar10",
    partial(_load, "cifar10"),
    title="CIFAR-10",
    classes=10,
    fingerprint="758ef4d35d399007",
    preparation=_augmented,
    augments=True,
    download="cifar10",
    tasks=5,
    iters=2000,
    agnostic_iters=3900,
    width=1024,
    networks=CONVOLUTIONAL,
    ebm_network="end-softmax",
    gaussian={"network": "patches", "mirror": True},
    largest_class=5000,
    step_ms=(150, 160),
    test_images=10_000,
)
declare(replace(CIFAR10, as_pixels=replace(CIFAR10, preparation=_pixels)))

_PIXELS = Benchmark(
    "cifar100",
    partial(_load, "cifar100"),
    title="CIFAR-100",
    classes=100,
    fingerprint="4b34d2f23d61539e",
    preparation=_pixels,
    download="cifar100",
    tasks=10,
    iters=5000,
    agnostic_iters=1950,
    width=2000,
    ebm_network="masked",
    one_negative="one-frequency",
    gaussian=CIFAR10.gaussian,
    features=FEATURES | by_name(PRETRAINED),
    step_ms=(26, 38),
    test_images=10_000,
)
declare(
    replace(
        _PIXELS,
        make=partial(_load, "cifar100", True),
        fingerprint=f"{_PIXELS.fingerprint}+feb3c40eb9228dfe",  # the images and the convolutions
        preparation=as_stored,
        as_pixels=_PIXELS,
    )
)
