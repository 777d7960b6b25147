"""What a method is made of."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from ebmlib._util.parts import Part
from ebmlib.methods._regulariser import Regulariser


class Method(Part):
    """A way to learn, by name: a family of defaults, and a regulariser if it has one.

    Args:
        name: What `--method` and `RunSpec.method` call it.
        regulariser: Called with `settings` as keywords.
        settings: The regulariser's keywords, with their defaults. They become `RunSpec` fields.
        family: Whether the default network and objective are the classifier's or the EBM's.
        needs_boundaries: Refuse the boundary-agnostic stream.
        revision: Raise it when the method's results change; its stored runs then count as stale.
    """

    # Only built-in methods depart from these.
    keeps_data = False  # it trains on all tasks so far
    uses_gradients = True  # if not, `make` gives a learner of its own, in place of a regulariser

    def __init__(
        self,
        name: str,
        regulariser: Callable[..., Any] = Regulariser,
        settings: Mapping[str, Any] = {},
        family: Literal["classifier", "ebm"] = "classifier",
        needs_boundaries: bool = False,
        revision: int = 1,
        *,
        implies: Mapping[str, Any] = {},
    ) -> None:
        super().__init__(name, regulariser, settings, revision, implies)
        self.family, self.needs_boundaries = family, needs_boundaries

    @property
    def regulariser(self) -> Callable[..., Any]:
        """What makes the method's `Regulariser`."""
        return self.make
