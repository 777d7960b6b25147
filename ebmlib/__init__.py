"""Energy-based models for continual learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._core import EbmlibError
    from ._estimator import ContinualClassifier
    from ._record import Record
    from ._runner import run
    from ._spec import RunSpec

__all__ = ["ContinualClassifier", "EbmlibError", "Record", "RunSpec", "run"]

# Imported on first use, so that `ebmlib --help` does not wait for PyTorch.
_HOMES = {
    "ContinualClassifier": "_estimator",
    "EbmlibError": "_core",
    "Record": "_record",
    "RunSpec": "_spec",
    "run": "_runner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ebmlib' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
