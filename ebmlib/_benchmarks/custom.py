"""The user's own data. Its defaults were chosen on validation splits of digits, MNIST and blobs."""

from .._base.errors import InputError
from .._data.datasets import Dataset
from .benchmark import Benchmark, declare


def _not_stored() -> tuple[Dataset, str]:
    raise InputError("this run is on your own data, which is not stored. Pass the data again.")


CUSTOM = declare(
    Benchmark(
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
)
