"""Appendix A.3: one task of labels that can only be memorised."""

from dataclasses import replace

from ebmlib._config.defaults import Defaults
from ebmlib._experiments.benchmarks.benchmark import Benchmark
from ebmlib._experiments.benchmarks.cifar import CIFAR10
from ebmlib._experiments.datasets import noise
from ebmlib._experiments.datasets.dataset import Dataset


def _relabelled() -> tuple[Dataset, str]:
    data, fingerprint = CIFAR10.make()
    return noise.relabelled(data), fingerprint


RANDOM_IMAGES = Benchmark(
    "random-images",
    noise.random_images,
    {"samples": 1_000_000},
    title="random images",
    classes=10,
    fingerprint="c80cf0a14f276d64",
    preparation=lambda setup: lambda raw, tasks, augment: noise.images(raw, setup.dtype),
    tasks=1,
    defaults=Defaults(iters=100_000, width=512, ebm_network="capacity"),
    step_ms=(10, 10),
)
RANDOM_LABELS = Benchmark(
    "cifar10-random-labels",
    _relabelled,
    title="CIFAR-10 with random labels",
    classes=10,
    fingerprint=CIFAR10.fingerprint,
    local_fingerprint=CIFAR10.local_fingerprint,
    preparation=CIFAR10.preparation,
    download=CIFAR10.download,
    tasks=1,
    defaults=replace(RANDOM_IMAGES.defaults, width=256),
    step_ms=(5, 5),
)
