"""Appendix A.3: one task of labels that can only be memorised."""

from dataclasses import replace

from .._data import noise
from .._data.datasets import Dataset
from .benchmark import Benchmark, declare
from .cifar import CIFAR10


def _relabelled() -> tuple[Dataset, str]:
    data, fingerprint = CIFAR10.make()
    return noise.relabelled(data), fingerprint


_RANDOM = declare(
    Benchmark(
        "random-images",
        noise.random_images,
        {"samples": 1_000_000},
        title="random images",
        classes=10,
        fingerprint="c80cf0a14f276d64",
        preparation=lambda setup: lambda raw, tasks, augment: noise.images(raw, setup.dtype),
        tasks=1,
        iters=100_000,
        width=512,
        ebm_network="capacity",
        step_ms=(10, 10),
    )
)
declare(
    replace(
        _RANDOM,
        name="cifar10-random-labels",
        make=_relabelled,
        settings={},
        title="CIFAR-10 with random labels",
        fingerprint=CIFAR10.fingerprint,
        here=CIFAR10.here,
        preparation=CIFAR10.preparation,
        download=CIFAR10.download,
        width=256,
        step_ms=(5, 5),
    )
)
