"""Parts that are chosen by name, such as losses and networks, and the registries that hold them."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import GenericAlias
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from ebmlib._util.code_digest import CodeDigest
from ebmlib._util.errors import InputError, check_choice
from ebmlib._util.validation import checked


@dataclass(eq=False)
class Part:
    """A function or class with a name, and those of its keywords that are a run's settings.

    Attributes:
        settings: Those keywords, with their defaults.
        revision: Raising it makes the stored runs of this part, and no others, stale.
        implies: The defaults that it gives to the settings of other parts.
        code_digest: Of a user's part, so that an edit is noticed. Built-in parts have none.
    """

    name: str
    make: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    revision: int = 1
    implies: Mapping[str, Any] = field(default_factory=dict)
    code_digest: Callable[[], int] | None = None

    @property
    def is_built_in(self) -> bool:
        return self.code_digest is None

    def setting_type(self, setting: str) -> Any:
        """The setting's annotation in `make`, or else the type of its default."""
        with suppress(KeyError, NameError, TypeError, ValueError):
            parameter = _signature(self).parameters[setting]
            if parameter.annotation is not parameter.empty:
                return parameter.annotation
        return _type_of_default(self.settings[setting])

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        """A copy whose settings have a run's values in place of their defaults."""
        part = copy.copy(self)
        part.settings = {name: values[name] for name in self.settings}
        return part

    def bind(self) -> Callable[..., Any]:
        """`make`, with the settings filled in."""
        return partial(self.make, **self.settings) if self.settings else self.make


@lru_cache(maxsize=256)  # every spec asks; bounded, since a user may register a part many times
def _signature(part: Part) -> inspect.Signature:
    return inspect.signature(part.make, eval_str=True)


def _type_of_default(default: Any) -> Any:
    if default is None:
        return float | str
    if not isinstance(default, list | tuple):
        return type(default)
    types = [type(item) for item in default]
    item_type = float if not types or float in types else types[0]
    return GenericAlias(tuple, (item_type, ...))


def keyword_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The parameters that have a default, so that a built-in part states each default once."""
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def by_name(*parts: Part) -> dict[str, Part]:
    return {part.name: part for part in parts}


# The fields of every run, and the keywords of `compare`. No part may have such a setting.
RESERVED_NAMES = frozenset(
    """
    backbone batch_size benchmark class_order data device evaluate_on evaluation_limit fallback
    fingerprint first_task iters jobs key label layout loss memory method methods negatives network
    objective optimiser precision recompute scheduler seed seeds store stream tasks threads wake
    width
    """.split()  # noqa: SIM905
)
P = TypeVar("P", bound=Part)


class Registry(dict[str, P]):
    """The parts of one kind by name: the built-in ones, and those that a user has registered."""

    def __init__(self, kind: str, *built_in: P) -> None:
        super().__init__({part.name: part for part in built_in})
        self.kind = kind
        REGISTRIES[kind] = self

    @property
    def users_parts(self) -> dict[str, P]:
        return {name: part for name, part in self.items() if not part.is_built_in}

    def lookup(self, name: Any) -> P:
        """The part of this name. An unknown name raises an error that lists the known ones."""
        check_choice(self.kind, name, self)
        return self[name]

    def register(self, part: P) -> None:
        """Check a user's part, and add it. It replaces an earlier one of the same name."""
        title = f"{self.kind} {part.name!r}"
        if not isinstance(part.name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", part.name):
            raise InputError(f"the name of {title} may hold only letters, digits, - and _.")
        if part.name in self and self[part.name].is_built_in:
            raise InputError(f"{part.name!r} is a built-in {self.kind}. Choose another name.")
        if not callable(part.make):
            raise InputError(f"{title} needs a function or a class, not {part.make!r}.")
        if not isinstance(part.settings, Mapping):
            raise InputError(f"the settings of {title} must map each name to its default.")
        for setting in part.settings:
            _check_setting(part, setting, f"setting {setting!r} of {title}")
        part = part.with_settings(part.settings)
        part.revision = checked("revision", part.revision, int)
        part.code_digest = CodeDigest(part.make)
        self[part.name] = part


def _check_setting(part: Part, setting: str, title: str) -> None:
    if setting in RESERVED_NAMES or hasattr(BaseModel, str(setting)):
        raise InputError(f"{title} has a name that every run uses. Choose another.")
    if not re.fullmatch(r"[A-Za-z]\w*", str(setting)):
        raise InputError(f"{title} must be a Python name.")
    default = part.settings[setting]
    values = default if isinstance(default, list | tuple) else [default]
    if not all(isinstance(value, int | float | str | None) for value in values):
        raise InputError(f"{title} must be a number, text, True, False or a tuple of them.")
    try:
        inspect.signature(part.make).bind_partial(**{setting: default})
    except TypeError:
        raise InputError(f"{title} is no keyword of its function.") from None


REGISTRIES: dict[str, Registry] = {}  # by kind, which is also the name of a run's field
