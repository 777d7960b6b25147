"""Energy-based models for continual learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._base.former_names import add_former_modules

if TYPE_CHECKING:
    from ._base.errors import EbmlibError
    from ._own_data.estimator import ContinualClassifier
    from ._runs.record import Record
    from ._runs.spec import RunSpec
    from ._studies.comparison import compare
    from ._studies.single import Progress, run

__all__ = ["ContinualClassifier", "EbmlibError", "Progress", "Record", "RunSpec", "compare", "run"]

# Imported on first use, so that `ebmlib --help` does not wait for PyTorch.
_HOMES = {
    "ContinualClassifier": "_own_data.estimator",
    "EbmlibError": "_base.errors",
    "Record": "_runs.record",
    "RunSpec": "_runs.spec",
    "Progress": "_studies.single",
    "compare": "_studies.comparison",
    "run": "_studies.single",
}
add_former_modules()


def __getattr__(name: str) -> Any:
    if name in ("losses", "methods", "metrics", "models", "negatives"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'ebmlib' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
