"""A user's own data, which a run is given and which no store keeps."""

from dataclasses import replace

from ebmlib._config.defaults import OWN_DATA, OWN_DATA_ON_BACKBONE
from ebmlib._experiments.benchmarks.benchmark import Benchmark
from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._util.errors import InputError


def _not_stored(**settings: object) -> tuple[Dataset, str]:
    raise InputError("benchmark 'custom' needs your data, which is not stored. Pass it in.")


_AS_GIVEN = Benchmark(
    "custom",
    _not_stored,
    title="your data",
    classes=None,
    fingerprint=None,
    tasks=None,
    defaults=OWN_DATA,
    is_tuned=False,
)
ON_BACKBONE = replace(_AS_GIVEN, settings={"backbone": None}, defaults=OWN_DATA_ON_BACKBONE)
CUSTOM = replace(_AS_GIVEN, on_backbone=ON_BACKBONE)
