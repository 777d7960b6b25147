"""Energy-based models for continual learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ebmlib._estimator.classifier import ContinualClassifier
    from ebmlib._experiments.comparison import compare
    from ebmlib._experiments.datasets.dataset import load_mnist
    from ebmlib._experiments.record import Record
    from ebmlib._experiments.run import Progress, run
    from ebmlib._experiments.spec import RunSpec
    from ebmlib._util.errors import EbmlibError
    from ebmlib.trainer import Trainer

__all__ = [
    "ContinualClassifier",
    "EbmlibError",
    "Progress",
    "Record",
    "RunSpec",
    "Trainer",
    "compare",
    "load_mnist",
    "run",
]

# Imported on first use, so that `ebmlib --help` does not wait for PyTorch, nor a `Trainer` for
# pandas and scikit-learn.
_MODULE_OF = {
    "ContinualClassifier": "_estimator.classifier",
    "EbmlibError": "_util.errors",
    "Progress": "_experiments.run",
    "Record": "_experiments.record",
    "RunSpec": "_experiments.spec",
    "Trainer": "trainer",
    "compare": "_experiments.comparison",
    "load_mnist": "_experiments.datasets.dataset",
    "run": "_experiments.run",
}
_PUBLIC_MODULES = ("losses", "methods", "metrics", "models", "negatives")


def __getattr__(name: str) -> Any:
    if name in _PUBLIC_MODULES:
        return import_module(f"ebmlib.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"ebmlib.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'ebmlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PUBLIC_MODULES]
