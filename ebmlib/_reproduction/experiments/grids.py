"""The grids of `data/experiments.yaml`, whose first lines describe them, as entries."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from ebmlib._experiments.spec import make_spec
from ebmlib._reproduction.cells import cells
from ebmlib._reproduction.experiments.entry import Entry, first_seeds


def grid_entries(grid: Mapping[str, Any], profile: str) -> Iterator[Entry]:
    """One for each row and column that the profile, `cpu` or `paper`, has."""
    axes = [name for name in grid if name in ("rows", "columns")]  # in the order of the file
    common = {name: value for name, value in grid.items() if name not in axes}
    for names in product(*(grid[axis] for axis in axes)):
        chosen = dict(zip(axes, names, strict=True))
        row, column = chosen["rows"], chosen["columns"]
        layers = [common, grid["columns"][column], grid["rows"][row]]
        if profile == "paper":
            layers += [layer.get("paper", {}) for layer in layers]
        fields = {name: value for layer in layers for name, value in layer.items()}
        fields.pop("paper", None)
        if fields.pop("only_in", profile) == profile:
            yield _entry(row, column, **fields)


def _entry(
    row: str,
    column: str,
    *,
    seeds: int,
    probes: tuple[str, ...] = (),
    probed_seeds: int | None = 1,
    full_iters: int | None = None,
    is_printed: bool = False,
    **settings: Any,
) -> Entry:
    cell = None
    if is_printed:
        spec = make_spec(**settings)
        cell = next(cell for cell in cells() if make_spec(**cell.settings) == spec)
    return Entry(
        row,
        column,
        settings,
        first_seeds(seeds),
        cell,
        tuple(probes),
        probed_seeds,
        full_iters=full_iters,
    )
