"""The built-in methods, and the way to add one."""

from ._ewc import EWC, OnlineEWC
from ._lwf import LwF
from ._mas import MAS
from ._method import METHODS, Method, Recipe, register_method
from ._regulariser import Regulariser
from ._si import SI

__all__ = ["Method", "Regulariser", "register_method"]

# These strengths serve where data/strengths.json, the result of the search, has no entry.
for _recipe in (
    Recipe("cls", Regulariser),
    Recipe("ewc", EWC, {"strength": 100.0}, needs_boundaries=True, cost=1.3),
    Recipe("online-ewc", OnlineEWC, {"strength": 100.0, "decay": 1.0}, cost=1.3),
    Recipe("si", SI, {"strength": 1.0, "damping": 0.1}, cost=1.5),
    Recipe(
        "lwf",
        LwF,
        {"temperature": 2.0, "distil_over": None},
        revision=2,
        needs_boundaries=True,
        cost=1.4,
    ),
    Recipe("mas", MAS, {"strength": 0.01}, needs_boundaries=True, cost=1.3),
    Recipe("bgd", Regulariser, prefers={"optimiser": "bgd", "lr": 1.0}),
    Recipe("ebm", Regulariser, family="ebm"),
    Recipe("ws-ebm", Regulariser, prefers={"wake": "square"}, family="ebm", cost=1.2),
    Recipe("joint", Regulariser, needs_boundaries=True, keeps_data=True),
    Recipe("gaussian", Regulariser, approach="sums"),
):
    METHODS.add(_recipe)
METHODS.seal()
