"""What a method is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .._base.errors import check_choice
from .._base.parts import Part, Registry
from ._regulariser import Regulariser


@dataclass(frozen=True)
class Method:
    """A named choice on each axis.

    Args:
        name: What `--method` and `RunSpec.method` call it.
        regulariser: Called with `settings` as keywords.
        settings: The regulariser's keywords, with their defaults. They become `RunSpec` fields.
        family: Whether the default network and objective are the classifier's or the EBM's.
        needs_boundaries: Refuse the boundary-agnostic stream.
        revision: Raise it when the method's results change; its stored runs then count as stale.
    """

    name: str
    regulariser: Callable[..., Regulariser] = Regulariser
    settings: Mapping[str, Any] = field(default_factory=dict)
    family: Literal["classifier", "ebm"] = "classifier"
    needs_boundaries: bool = False
    revision: int = 1


@dataclass(frozen=True, eq=False)
class Recipe(Part):
    """A method as runs see it. `make` gives its regulariser."""

    family: str = "classifier"
    needs_boundaries: bool = False
    keeps_data: bool = False
    approach: str = "gradients"
    cost: float = 1  # of a step, over one with no regulariser


METHODS: Registry[Recipe] = Registry("method", may_share_fields=True)


def register_method(method: Method) -> Method:
    """Make a method available by name, in this process and in the workers that it starts."""
    check_choice("family", method.family, ("classifier", "ebm"))
    METHODS.add(
        Recipe(
            *(method.name, method.regulariser, method.settings, method.revision),
            family=method.family,
            needs_boundaries=method.needs_boundaries,
        )
    )
    return method
