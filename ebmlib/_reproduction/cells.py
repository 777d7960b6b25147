"""The accuracy cells that the two papers print, and the settings that each one stands for."""

import csv
from dataclasses import dataclass
from functools import cache

from ebmlib._config.defaults import Settings
from ebmlib._experiments.spec import make_spec
from ebmlib._util.paths import EMBEDDED

_METHOD_OF_ROW = {
    "CLS": "cls",
    "EWC": "ewc",
    "Online": "online-ewc",
    "SI": "si",
    "LwF": "lwf",
    "MAS": "mas",
    "BGD": "bgd",
    "EBM": "ebm",
    "WS-EBM": "ws-ebm",
}
_TABLE_2: dict[str, Settings] = {
    "All Neg Seen (V4)": {"negatives": "all-seen"},
    "All Neg Batch (V4)": {"negatives": "all-batch"},
    "1 Neg Batch (V4)": {},
    "Beginning (V1)": {"network": "beginning"},
    "Middle(V2)": {"network": "middle-v2"},
    "Middle(V3)": {"network": "middle-v3"},
    "End Fix (V4)": {"network": "end-fix"},
    "End Fix Norm2 (V4)": {"network": "end-fix-norm2-scaled"},
    "End Fix Softmax (V4)": {"network": "end-fix-softmax"},
    "End (V4)": {"network": "end"},
    "End Norm2 (V4)": {"network": "end-norm2-scaled"},
    "End Softmax (V4)": {"network": "end-softmax"},
}
# Winners of the validation search that only their cell takes. As the library's default, BGD's
# would diverge on a wider network or a larger batch.
TABLE_4_ONLY: dict[tuple[str, str], Settings] = {("split-mnist", "bgd"): {"initial_std": 0.06}}


def _as_in_the_papers(benchmark: str) -> Settings:
    """A benchmark as the papers had it."""
    frozen = {"convolutions": "authors"} if benchmark == "cifar100" else {}
    return {"benchmark": benchmark, **frozen}


def _in_cycles(settings: Settings) -> Settings:
    """The schedule of a wake-sleep run that counts each of its iterations as a whole cycle."""
    usual = make_spec(**settings)
    return {"iters": usual.iters * (usual.wake_steps + usual.sleep_steps)}


@dataclass(frozen=True)
class Cell:
    """`revised` is the authors' later number, where their project page has one."""

    paper: str
    table: int
    row: str
    column: str
    accuracy: float
    sem: float
    seeds: int | None
    revised: float | None

    @property
    def experiment(self) -> str:
        return f"table{self.table}" if self.paper == "ebm" else "margin-losses"

    @property
    def settings(self) -> Settings:
        """Of the run that the paper made for this cell."""
        benchmark, _, tasks = self.column.partition(", ")
        settings = _as_in_the_papers(benchmark)
        if self.experiment == "table2":
            return settings | {"method": "ebm"} | _TABLE_2[self.row]
        name, _, detail = self.row.partition(", ")
        settings["method"] = _METHOD_OF_ROW[name]
        if tasks:
            settings["tasks"] = int(tasks.split()[0])
        if detail == "EBM objective":
            settings["objective"] = "ebm"
        if self.experiment == "table4":
            settings["stream"] = "agnostic"
            settings |= TABLE_4_ONLY.get((benchmark, settings["method"]), {})
        if self.experiment == "margin-losses":
            settings |= {"loss": detail, "negatives": "most-offending"}
        if name == "WS-EBM":  # an iteration is a cycle, by the wake-sleep chapter's search
            settings |= _in_cycles(settings)
        return settings


@cache
def cells() -> tuple[Cell, ...]:
    with (EMBEDDED / "published.csv").open(newline="") as file:
        return tuple(
            Cell(
                line["paper"],
                int(line["table"]),
                line["row"],
                line["column"],
                float(line["accuracy"]),
                float(line["sem"]),
                int(line["seeds"]) if line["seeds"] else None,
                float(line["revised_accuracy"]) if line["revised_accuracy"] else None,
            )
            for line in csv.DictReader(file)
        )
