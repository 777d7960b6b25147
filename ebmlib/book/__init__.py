"""What several chapters use to get runs and show them. It serves the book, and changes with it."""

from ebmlib._experiments import measures
from ebmlib._experiments.datasets.dataset import mnist, octants
from ebmlib._reproduction.cells import cells
from ebmlib._reproduction.results import Gap
from ebmlib._training.streams import task_shares
from ebmlib._util.errors import check_installed, count
from ebmlib.book._chapter import Chapter
from ebmlib.book._style import COLOURS, colour, panels
from ebmlib.book._text import Markdown, plain, say, show, table

check_installed("a chapter", "book", "ipywidgets", "seaborn")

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
