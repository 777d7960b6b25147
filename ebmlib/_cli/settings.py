"""`--set` and `--import`."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from ebmlib._util.errors import InputError


def settings_of(arguments: Namespace, *flags: str) -> dict[str, Any]:
    """Those of these flags that were given, and what `--set` says."""
    settings = {name: value for name in flags if (value := getattr(arguments, name)) is not None}
    for assignment in arguments.set:
        name, equals, text = assignment.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f"--set takes FIELD=VALUE, not {assignment!r}.")
        if name in settings:
            raise InputError(f"{name} is given twice. Keep one.")
        settings[name] = text.strip()
    return settings


def _import(name: str) -> None:
    path = Path(name).expanduser().resolve()
    is_file = path.suffix == ".py"
    sys.path.insert(0, str(path.parent if is_file else Path.cwd()))  # as Python itself would
    if not is_file:
        import_module(name)
    elif (spec := spec_from_file_location(f"imported_{path.stem}", path)) and spec.loader:
        module = sys.modules[spec.name] = module_from_spec(spec)
        # Not through the loader, whose cache misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))


def import_all(names: Sequence[str]) -> None:
    for name in names:
        try:
            _import(name)
        except Exception as error:  # a user's code may raise anything
            raise InputError(f"--import {name} failed: {type(error).__name__}: {error}") from error
