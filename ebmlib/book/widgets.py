"""Explorers that work on the static site: every view is drawn in advance."""

import base64
import html
import io
from collections.abc import Mapping

import ipywidgets
from IPython.display import display
from matplotlib import pyplot
from matplotlib.figure import Figure


def _encoded(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    pyplot.close(figure)
    return base64.b64encode(content.getvalue()).decode()


def explorer(views: Mapping[str, Figure], alt: str, start: int = 0) -> None:
    """Where scripts cannot run, the view `start` shows as a picture."""
    menu = ipywidgets.Dropdown(options=list(views), index=start, description="Show")
    encoded = [_encoded(figure) for figure in views.values()]
    pictures = [
        ipywidgets.HTML(
            f'<img src="data:image/png;base64,{png}" alt="{html.escape(alt)}: {html.escape(name)}">'
        )
        for name, png in zip(views, encoded, strict=True)
    ]
    stack = ipywidgets.Stack(pictures, selected_index=start)
    ipywidgets.jslink((menu, "index"), (stack, "selected_index"))
    bundle = ipywidgets.VBox([menu, stack])._repr_mimebundle_()
    display(bundle | {"image/png": encoded[start], "text/plain": alt}, raw=True)
