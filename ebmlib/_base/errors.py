"""Errors and messages."""

import difflib
import logging
from collections.abc import Collection

log = logging.getLogger("ebmlib")


class EbmlibError(Exception):
    """A fault that the user can mend. The message names the cause and the way out."""


class InputError(EbmlibError, ValueError):
    """An argument, setting or data set that ebmlib refuses."""


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    if isinstance(name, str) and name in choices:
        return
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
