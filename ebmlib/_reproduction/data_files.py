"""The YAML files in `data/`."""

from functools import cache
from typing import Any

import yaml

from ebmlib._util.paths import EMBEDDED


@cache
def read_yaml(name: str) -> Any:
    """The file's content. It is shared between callers, so do not change it."""
    return yaml.safe_load((EMBEDDED / name).read_text(encoding="utf-8"))
