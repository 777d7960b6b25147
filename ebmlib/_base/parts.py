"""Named parts, each with settings of its own. A run is one choice among them on each axis."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from pydantic import Field

# The upper ends are what int64 and float32 arithmetic can hold.
Count = Annotated[int, Field(gt=0, le=10**15)]
Positive = Annotated[float, Field(gt=0, le=1e38)]
NonNegative = Annotated[float, Field(ge=0, le=1e38)]


@dataclass(frozen=True, eq=False)
class Part:
    """A function or class, and the keywords of it that are fields of `RunSpec`."""

    name: str
    make: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)  # with their defaults
    revision: int = 1  # raising it makes the stored runs of this part, and no others, stale
    prefers: Mapping[str, Any] = field(default_factory=dict)  # defaults for other parts

    def kind(self, setting: str) -> Any:
        """A setting's type: its annotation in `make`, or else that of its default."""
        parameter = inspect.signature(self.make).parameters.get(setting)
        if parameter is None or parameter.annotation is parameter.empty:
            return type(self.settings[setting])
        return parameter.annotation

    def chosen(self, spec: object) -> dict[str, Any]:
        return {name: getattr(spec, name) for name in self.settings}

    def bound(self, spec: object) -> Callable[..., Any]:
        return partial(self.make, **self.chosen(spec)) if self.settings else self.make


def by_name(*parts: Part) -> dict[str, Part]:
    return {part.name: part for part in parts}


LOSSES: dict[str, Part] = {}
NEGATIVES: dict[str, Part] = {}
