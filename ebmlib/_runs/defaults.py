"""Settling a run's settings: each part that is picked brings the defaults of its own."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from .._base.errors import InputError, check_choice
from .._base.parts import Part
from .._base.paths import EMBEDDED
from ..methods import Recipe


@cache
def _searched() -> dict[str, dict[str, float]]:
    return json.loads((EMBEDDED / "strengths.json").read_text())


class Defaults(dict[str, Any]):
    """A value for each setting that applies to the run, and none for the rest."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given, self.preferred = given, dict[str, Any]()
        self.owners: dict[str, Part] = {}

    def take(self, defaults: Mapping[str, Any]) -> None:
        self.update({name: self.preferred.get(name, defaults[name]) for name in defaults})

    def choose(self, axis: str, default: str, choices: Collection[str], where: str = "") -> str:
        self[axis] = self.given.get(axis, self.preferred.get(axis, default))
        check_choice(axis + where, self[axis], choices)
        return self[axis]

    def pick(self, axis: str, default: str, parts: Mapping[str, Part], where: str = "") -> None:
        self.add(parts[self.choose(axis, default, parts, where)])

    def add(self, part: Part) -> None:
        for name in part.settings:
            other = self.owners.setdefault(name, part)
            # A user's method has always been able to read a field of the run, such as `lr`.
            if other is not part and any(
                p.code and not isinstance(p, Recipe) for p in (part, other)
            ):
                raise InputError(
                    f"{other.name!r} and {part.name!r} both have a setting {name!r}. Rename yours."
                )
        self.take(part.settings)
        self.preferred |= part.prefers

    def add_searched(self, *keys: Sequence[str]) -> None:
        """What the validation search chose for the first of these combinations that it covered."""
        found = (_searched().get("/".join(key)) for key in keys)
        self.update(next(filter(None, found), {}))
