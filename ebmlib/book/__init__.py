"""What several chapters use to get runs and show them. It serves the book, and changes with it."""

from .._base.errors import count
from .._data.datasets import mnist, octants
from .._learning.streams import task_shares
from .._papers.cells import cells
from .._papers.results import Gap
from .._runs import measures
from ._chapter import Chapter
from ._style import COLOURS, colour, panels
from ._text import Markdown, plain, say, show, table

__all__ = [
    "COLOURS",
    "Chapter",
    "Gap",
    "Markdown",
    "cells",
    "colour",
    "count",
    "measures",
    "mnist",
    "octants",
    "panels",
    "plain",
    "say",
    "show",
    "table",
    "task_shares",
]
