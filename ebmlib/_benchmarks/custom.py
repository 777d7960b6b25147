"""The user's own data. Its defaults were chosen on validation splits of digits, MNIST and blobs."""

from dataclasses import replace

from .._base.errors import InputError
from .._data.datasets import Dataset
from .benchmark import Benchmark, declare


def _not_stored(**settings: object) -> tuple[Dataset, str]:
    raise InputError("benchmark 'custom' needs your data, which is not stored. Pass it in.")


_AS_GIVEN = Benchmark(
    "custom",
    _not_stored,
    prefers={"lr": 3e-3, "fallback": "fake"},
    title="your data",
    classes=None,
    fingerprint=None,
    tasks=None,
    iters=200,
    width=400,
    gaussian={"network": "random-relu"},
)
_FEATURES = replace(
    _AS_GIVEN, settings={"backbone": None}, gaussian={"network": "raw", "shrinkage": "auto"}
)
CUSTOM = declare(replace(_AS_GIVEN, on_backbone=_FEATURES))
