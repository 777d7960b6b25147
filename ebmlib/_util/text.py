"""A user's names stay text, in a terminal, a spreadsheet and LaTeX."""

import re
import unicodedata

_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, these two would be read as its options
    "*": "{*}",
}


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def for_spreadsheets(value: object) -> object:
    """An apostrophe before what would be read as a formula. A plain number is none."""
    is_formula = isinstance(value, str) and re.match(r"[\t\r]|\s*[=+@-]", value)
    return f"'{value}" if is_formula and not re.fullmatch(r"-\d+(\.\d+)?", str(value)) else value


def for_latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))
