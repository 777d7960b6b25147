"""CIFAR-10 and CIFAR-100. On the agnostic stream a task lasts fifty passes."""

from dataclasses import replace
from functools import lru_cache, partial

import torch

from ebmlib._config.defaults import Defaults
from ebmlib._experiments.benchmarks.benchmark import Benchmark, Setup, unchanged
from ebmlib._experiments.benchmarks.on_backbone import with_backbone
from ebmlib._experiments.datasets import cifar, pretraining
from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.datasets.images import crop_and_flip, normalise
from ebmlib._experiments.datasets.pretraining import Source
from ebmlib._experiments.datasets.tasks import Prepare
from ebmlib._lda.features import FEATURES, PRETRAINED
from ebmlib._util.file_versions import cached_fingerprint, signature
from ebmlib._util.parts import by_name
from ebmlib.models._networks import CONVOLUTIONAL

# The fingerprints of the published runs' images and frozen convolutions.
_IMAGES = {"cifar10": "758ef4d35d399007", "cifar100": "4b34d2f23d61539e"}
_WEIGHTS = {None: "feb3c40eb9228dfe", "authors": "6017d4c960691dee"}


_ADVICE = "The paper's numbers rest on its authors' frozen features: set convolutions=authors."


def _local_images(name: str) -> str:
    path = cifar.on_disk(name)
    return (
        cached_fingerprint(path, lambda: _images(name)[1], on_disk=True) if path else _IMAGES[name]
    )


def _local_features(convolutions: Source) -> str:
    weights = _WEIGHTS[convolutions]
    if path := pretraining.on_disk(convolutions):
        weights = cached_fingerprint(path, lambda: pretraining.load_frozen(convolutions)[1])
    return f"{_local_images('cifar100')}+{weights}"


@lru_cache(maxsize=1)
def _read(name: str, frozen: bool, source: Source, *versions: str) -> tuple[Dataset, str]:
    """`versions` are for the cache alone, so that a replaced file is read again."""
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


_GAUSSIAN = {"network": "patches", "mirror": True}
_CIFAR10 = Benchmark(
    "cifar10",
    partial(_images, "cifar10"),
    title="CIFAR-10",
    classes=10,
    fingerprint=_IMAGES["cifar10"],
    local_fingerprint=partial(_local_images, "cifar10"),
    preparation=_augmented,
    augments=True,
    download="cifar10",
    tasks=5,
    defaults=Defaults(
        iters=2000,
        width=1024,
        networks=CONVOLUTIONAL,
        ebm_network="end-softmax",
        gaussian=_GAUSSIAN,
    ),
    agnostic={"iters": 3900},
    largest_class=5000,
    step_ms=(200, 215),
    test_images=10_000,
)
CIFAR10 = with_backbone(replace(_CIFAR10, as_pixels=replace(_CIFAR10, preparation=_pixels)))

_PIXELS = Benchmark(
    "cifar100",
    partial(_images, "cifar100"),
    title="CIFAR-100",
    classes=100,
    fingerprint=_IMAGES["cifar100"],
    local_fingerprint=partial(_local_images, "cifar100"),
    preparation=_pixels,
    download="cifar100",
    tasks=10,
    defaults=Defaults(
        iters=5000,
        width=2000,
        ebm_network="masked",
        one_negative="one-frequency",
        gaussian=_GAUSSIAN,
        features=FEATURES | by_name(PRETRAINED),
    ),
    agnostic={"iters": 1950},
    step_ms=(26, 38),
    test_images=10_000,
)
CIFAR100 = replace(
    with_backbone(_PIXELS),
    make=_features,
    settings={"convolutions": None},
    local_fingerprint=_local_features,
    advice=lambda convolutions: "" if convolutions else _ADVICE,
    fingerprint=lambda convolutions: f"{_PIXELS.fingerprint}+{_WEIGHTS[convolutions]}",
    preparation=unchanged,
    as_pixels=_PIXELS,
)
