"""Named parts, each with settings of its own. A run is one choice among them on each axis."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from types import GenericAlias
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from .code import Code
from .errors import InputError

# The upper ends are what int64 and float32 arithmetic can hold.
Count = Annotated[int, Field(gt=0, le=10**15)]
Whole = Annotated[int, Field(ge=0, le=10**15)]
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
    code: Callable[[], int] | None = None  # a digest, if the part is a user's

    def kind(self, setting: str) -> Any:
        """A setting's type: its annotation in `make`, or else that of its default."""
        with suppress(KeyError, NameError, TypeError, ValueError):
            parameter = _signature(self).parameters[setting]
            if parameter.annotation is not parameter.empty:
                return parameter.annotation
        default = self.settings[setting]
        if isinstance(default, list | tuple):
            return GenericAlias(
                tuple,
                (
                    float
                    if float in map(type, default)
                    else type(default[0])
                    if default
                    else float,
                    ...,
                ),
            )
        return float | str if default is None else type(default)

    def chosen(self, spec: object) -> dict[str, Any]:
        return {name: getattr(spec, name) for name in self.settings}

    def bound(self, spec: object) -> Callable[..., Any]:
        return partial(self.make, **self.chosen(spec)) if self.settings else self.make


@lru_cache(maxsize=256)  # every spec asks; bounded, since a user may register a part many times
def _signature(part: Part) -> inspect.Signature:
    return inspect.signature(part.make, eval_str=True)


def by_name(*parts: Part) -> dict[str, Part]:
    return {part.name: part for part in parts}


@cache
def _checker(kind: Any) -> TypeAdapter:
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))


def checked(name: str, value: Any, kind: Any) -> Any:
    """The value in the setting's type. The shell gives every value as text."""
    is_list = isinstance(value, str) and get_origin(kind) in (list, tuple)
    try:
        found = _checker(kind).validate_python(
            value.strip("[]() ").split(",") if is_list else value
        )
    except ValidationError as error:
        cause = error.errors()[0]["msg"].replace("Input should", "it should")
        raise InputError(f"{name} cannot be {value!r}: {cause}.") from None
    if isinstance(value, bool) and not isinstance(found, bool):
        raise InputError(f"{name} cannot be {value}.")
    return tuple(found) if isinstance(found, list) else found


# Fields of every run, and keywords of `compare`.
TAKEN = {
    *("benchmark", "method", "objective", "stream", "seed", "iters", "tasks", "first_task"),
    *("class_order", "evaluate_on", "evaluation_limit", "fingerprint", "network", "width"),
    *("precision", "negatives", "fallback", "loss", "wake", "optimiser", "batch_size", "memory"),
    *("backbone", "methods", "seeds", "data", "label", "layout", "device", "threads", "store"),
    *("jobs", "scheduler", "recompute"),
}
P = TypeVar("P", bound=Part)


class Registry(dict[str, P]):
    """One axis's parts. Ours and a user's come in the same way; those before `seal` are ours."""

    def __init__(self, axis: str, may_share_fields: bool = False) -> None:
        self.axis, self.may_share_fields, self.is_sealed = axis, may_share_fields, False
        REGISTRIES[axis] = self

    def seal(self) -> None:
        self.is_sealed = True

    @property
    def own(self) -> dict[str, P]:
        return {name: part for name, part in self.items() if part.code}

    def add(self, part: P) -> None:
        name = f"{self.axis} {part.name!r}"
        if not isinstance(part.name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", part.name):
            raise InputError(f"the name of {name} may hold only letters, digits, - and _.")
        if part.name in self.keys() - self.own.keys():
            raise InputError(f"{part.name!r} is a built-in {self.axis}. Choose another name.")
        if not callable(part.make):
            raise InputError(f"{name} needs a function or a class, not {part.make!r}.")
        if not isinstance(part.settings, Mapping):
            raise InputError(f"the settings of {name} must map each name to its default.")
        part = replace(
            part, revision=checked("revision", part.revision, int), settings={**part.settings}
        )
        if self.is_sealed:
            for setting in part.settings:
                self._check_setting(part, setting)
            part = replace(part, code=Code(part.make))
        self[part.name] = part

    def _check_setting(self, part: Part, setting: str) -> None:
        name, default = f"setting {setting!r} of {self.axis} {part.name!r}", part.settings[setting]
        is_taken = hasattr(BaseModel, str(setting)) or setting == "key"
        if is_taken or (setting in TAKEN and not self.may_share_fields):
            raise InputError(f"{name} has a name that every run uses. Choose another.")
        if not re.fullmatch(r"[A-Za-z]\w*", str(setting)):
            raise InputError(f"{name} must be a Python name.")
        values = default if isinstance(default, list | tuple) else [default]
        if not all(isinstance(value, int | float | str | None) for value in values):
            raise InputError(f"{name} must be a number, text, True, False or a tuple of them.")
        try:
            inspect.signature(part.make).bind_partial(**{setting: default})
        except TypeError:
            raise InputError(f"{name} is no keyword of its function.") from None


REGISTRIES: dict[str, Registry] = {}
LOSSES: Registry[Part] = Registry("loss")
NEGATIVES: Registry[Part] = Registry("negatives")
NETWORKS: Registry[Part] = Registry("network")
