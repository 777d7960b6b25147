"""CIFAR-10 and CIFAR-100. On the agnostic stream a task lasts fifty passes."""

from dataclasses import replace
from functools import lru_cache, partial

import torch

from .._base.parts import by_name
from .._data import cifar, pretraining
from .._data.datasets import Dataset
from .._data.images import crop_and_flip, normalise
from .._data.pretraining import Source
from .._data.sources import remembered, signature
from .._data.tasks import Prepare
from .._learning.features import FEATURES, PRETRAINED
from .._learning.networks import CONVOLUTIONAL
from .benchmark import Benchmark, Setup, as_stored, declare
from .on_backbone import with_backbone

_IMAGES = {"cifar10": "758ef4d35d399007", "cifar100": "4b34d2f23d61539e"}
_WEIGHTS = {None: "feb3c40eb9228dfe", "authors": "6017d4c960691dee"}


_ADVICE = "The paper's numbers rest on its authors' frozen features: set convolutions=authors."


def _images_here(name: str) -> str:
    path = cifar.on_disk(name)
    return remembered(path, lambda: _images(name)[1], on_disk=True) if path else _IMAGES[name]


def _features_here(convolutions: Source) -> str:
    weights = _WEIGHTS[convolutions]
    if path := pretraining.on_disk(convolutions):
        weights = remembered(path, lambda: pretraining.load_frozen(convolutions)[1])
    return f"{_images_here('cifar100')}+{weights}"


@lru_cache(maxsize=1)
def _read(name: str, frozen: bool, source: Source, *versions: str) -> tuple[Dataset, str]:
    data = cifar.load(name)
    if not frozen:
        return data, data.fingerprint()
    # The convolutions never change, so their features stand in for the images. They come from
    # the CPU on every device, so that the same fingerprint means the same inputs.
    network, weights = pretraining.load_frozen(source)
    train, test = (
        pretraining.outputs(network, images, name, torch.device("cpu")).numpy()
        for images in (data.x_train, data.x_test)
    )
    return replace(data, x_train=train, x_test=test), f"{data.fingerprint()}+{weights}"


def _images(name: str) -> tuple[Dataset, str]:
    return _read(name, False, None, signature(cifar.locate(name)))


def _features(convolutions: Source) -> tuple[Dataset, str]:
    files = (pretraining.locate(convolutions), cifar.locate("cifar100"))
    return _read("cifar100", True, convolutions, *map(signature, files))


def _augmented(setup: Setup) -> Prepare:
    return lambda raw, tasks, augment: normalise(
        crop_and_flip(raw, augment) if augment else raw, "cifar10", setup.dtype
    )


def _pixels(setup: Setup) -> Prepare:
    """Not standardised, since the statistics of later tasks are not known yet."""
    return lambda raw, tasks, augment: raw.to(setup.dtype).div_(255).permute(0, 3, 1, 2)


CIFAR10 = Benchmark(
    "cifar10",
    partial(_images, "cifar10"),
    title="CIFAR-10",
    classes=10,
    fingerprint=_IMAGES["cifar10"],
    here=partial(_images_here, "cifar10"),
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
    step_ms=(200, 215),
    test_images=10_000,
)
declare(with_backbone(replace(CIFAR10, as_pixels=replace(CIFAR10, preparation=_pixels))))

_PIXELS = Benchmark(
    "cifar100",
    partial(_images, "cifar100"),
    title="CIFAR-100",
    classes=100,
    fingerprint=_IMAGES["cifar100"],
    here=partial(_images_here, "cifar100"),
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
        with_backbone(_PIXELS),
        make=_features,
        settings={"convolutions": None},
        here=_features_here,
        advice=lambda convolutions: "" if convolutions else _ADVICE,
        fingerprint=lambda convolutions: f"{_PIXELS.fingerprint}+{_WEIGHTS[convolutions]}",
        preparation=as_stored,
        as_pixels=_PIXELS,
    )
)
