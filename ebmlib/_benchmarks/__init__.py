"""The benchmarks. Each file here declares its own, so a new benchmark is one new file."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
