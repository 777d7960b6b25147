"""Why a cell differs from the printed number, as `data/causes.yaml` has it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ebmlib._config.defaults import Settings
from ebmlib._reproduction.cells import Cell
from ebmlib._reproduction.data_files import read_yaml


@dataclass(frozen=True)
class Cause:
    """Each control changes one thing. The cause is `shown` if the runs of one meet the paper."""

    text: str
    controls: Sequence[Settings] = ()
    is_derivable: bool = True


def cause_of(cell: Cell) -> Cause:
    """The first that matches the cell. The file's last entry matches every cell."""
    names = (cell.experiment, cell.row, cell.column)
    found = next(
        cause
        for cause in read_yaml("causes.yaml")
        if any(all(map(fnmatchcase, names, patterns)) for patterns in cause["cells"])
    )
    return Cause(found["text"], found.get("controls", ()), found.get("derivable", True))
