"""Explorers that work on the static site: every view is drawn in advance."""

import base64
import html
import io
from collections.abc import Mapping
from typing import Any

import ipywidgets
from matplotlib import pyplot
from matplotlib.figure import Figure


def _picture(figure: Figure, alt: str) -> Any:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    pyplot.close(figure)
    address = f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
    return ipywidgets.HTML(f'<img src="{address}" alt="{html.escape(alt)}">')


def explorer(views: Mapping[str, Figure], alt: str, start: int = 0) -> Any:
    menu = ipywidgets.Dropdown(options=list(views), index=start, description="Show")
    pictures = [_picture(figure, f"{alt}: {name}") for name, figure in views.items()]
    stack = ipywidgets.Stack(pictures, selected_index=start)
    ipywidgets.jslink((menu, "index"), (stack, "selected_index"))
    return ipywidgets.VBox([menu, stack])
