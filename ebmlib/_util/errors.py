"""Errors and messages."""

import difflib
import inspect
import logging
import traceback
import warnings
from collections.abc import Collection, Iterable
from importlib.util import find_spec
from itertools import takewhile
from types import FrameType
from typing import TypeVar

log = logging.getLogger("ebmlib")
T = TypeVar("T")


class EbmlibError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class InputError(EbmlibError, ValueError):
    """An argument, setting or data set that ebmlib refuses."""


class DivergedError(InputError):
    """The loss or the weights stopped being finite."""


class EbmlibWarning(UserWarning):
    """The result may be right, but it rests on an assumption that the user should check."""


def warn(message: str) -> None:
    """Warn, from the line of the caller's own code."""
    frames = takewhile(_is_ours, traceback.walk_stack(inspect.currentframe()))
    warnings.warn(message, EbmlibWarning, stacklevel=sum(1 for _ in frames) + 1)


def _is_ours(place: tuple[FrameType, int]) -> bool:
    return place[0].f_globals.get("__name__", "").startswith(("ebmlib.", "contextlib"))


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names in quotes, and the number of the rest."""
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices, and suggest the closest one."""
    if isinstance(name, str) and name in choices:
        return
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def check_type(name: str, value: object, expected: type[T]) -> T:
    """Return the value, or refuse it if it is no instance of this class."""
    if isinstance(value, expected):
        return value
    found = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    raise InputError(f"{name} must be an instance of {expected.__name__}, not {found}.")


def check_installed(purpose: str, extra: str, *modules: str) -> None:
    """Say which extra to install, if one of these modules is missing."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise EbmlibError(
            f"{purpose} needs the `{extra}` extra, since {missing[0]} is not installed. "
            f'In a clone, run: pip install ".[{extra}]"'
        )


def count(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 seed" and "3 seeds"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
