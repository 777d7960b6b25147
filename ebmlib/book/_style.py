"""One look for every figure."""

from typing import Any

from ebmlib._experiments.spec import RunSpec
from ebmlib._experiments.summary import BLUE

# From the colour-blind-safe palettes of Okabe and Ito, and of Tol.
COLOURS = {
    "ebm": BLUE,
    "ws-ebm": "#009E73",
    "cls": "#D55E00",
    "cls*": "#E69F00",
    "ewc": "#CC79A7",
    "online-ewc": "#56B4E9",
    "si": "#882255",
    "lwf": "#999933",
    "mas": "#44AA99",
    "bgd": "#332288",
    "joint": "#777777",
    "gaussian": "#117733",
}
WIDTH = 6.4  # inches: the labels stay legible when a phone shrinks this


def colour(spec: RunSpec) -> str:
    is_starred = spec.method == "cls" and spec.objective == "ebm"
    return COLOURS.get("cls*" if is_starred else spec.method, "black")


def use_style() -> None:
    import seaborn

    seaborn.set_theme(
        style="ticks",
        font="DejaVu Sans",
        rc={
            "figure.dpi": 130,
            "figure.constrained_layout.use": True,
            "figure.facecolor": "white",  # opaque, so that dark mode cannot hide the labels
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "grid.color": "#e6e6e6",
        },
    )


def panels(rows: int = 1, columns: int = 1, height: float = 3.4, **options: Any) -> tuple[Any, Any]:
    """A figure of the book's width, and its axes as a grid."""
    from matplotlib import pyplot

    return pyplot.subplots(rows, columns, figsize=(WIDTH, height), squeeze=False, **options)
