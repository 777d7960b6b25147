"""Cell outputs that the site renders as part of the page."""

import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from IPython.display import display


@dataclass(frozen=True)
class Markdown:
    text: str

    def _repr_markdown_(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text


def _with_minus_signs(text: str) -> Markdown:
    """A line may break after a hyphen, but not after a minus."""
    return Markdown(re.sub(r"(?<=[ (])-(?=\d)", "\N{MINUS SIGN}", text))


def say(*paragraphs: str) -> Markdown:
    """Prose with computed numbers in it."""
    return _with_minus_signs("\n\n".join(map(inspect.cleandoc, paragraphs)))


def show(*paragraphs: str) -> None:
    """`say`, from anywhere in a cell."""
    display(say(*paragraphs))


def plain(text: object) -> str:
    """Keep a name from being read as Markdown, HTML or maths."""
    return re.sub(
        r"[\\`*_{}\[\]<>|$&~#!@:]", lambda m: f"&#{ord(m[0])};", " ".join(str(text).split())
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> Markdown:
    """`align` has an l or r per column; by default only the first is on the left."""
    rule = [":--" if side == "l" else "--:" for side in (align or "l").ljust(len(header), "r")]
    lines = (f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))
    return _with_minus_signs("\n".join(lines))
