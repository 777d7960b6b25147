"""Errors and messages."""

import difflib
import inspect
import logging
import traceback
import warnings
from collections.abc import Collection, Iterable
from itertools import takewhile
from types import FrameType

log = logging.getLogger("ebmlib")


class EbmlibError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class InputError(EbmlibError, ValueError):
    """An argument, setting or data set that ebmlib refuses."""


class Notice(UserWarning):
    """The result may be right, but it rests on an assumption that the user should check."""


def notice(message: str) -> None:
    """Warn, from the line of the caller's own code."""
    frames = takewhile(_is_ours, traceback.walk_stack(inspect.currentframe()))
    warnings.warn(message, Notice, stacklevel=sum(1 for _ in frames) + 1)


def _is_ours(place: tuple[FrameType, int]) -> bool:
    return place[0].f_globals.get("__name__", "").startswith(("ebmlib.", "contextlib"))


def listed(names: Iterable[object], most: int = 5) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if shown[most:] else "")


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    if isinstance(name, str) and name in choices:
        return
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
