"""What the chapters use to get runs and show them. It serves the book, and changes with it."""

from .._runs import measures
from ._chapter import Chapter
from ._text import say, source

__all__ = ["Chapter", "measures", "say", "source"]
