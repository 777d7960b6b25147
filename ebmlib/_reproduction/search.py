"""The searches for the baselines' strengths and for `gaussian`'s shrinkage, on a validation split.

`python -m ebmlib._reproduction.search` prints the defaults, which `data/strengths.json` keeps.
"""

import json
from dataclasses import dataclass

from ebmlib._config.defaults import Settings
from ebmlib._experiments.spec import make_spec
from ebmlib._experiments.store import Store
from ebmlib._reproduction.cells import TABLE_4_ONLY
from ebmlib._reproduction.data_files import read_yaml


@dataclass(frozen=True)
class Search:
    """The values of one method's strength that are tried on one benchmark."""

    benchmark: str
    stream: str
    method: str
    objective: str
    iters: int
    values: tuple[float, ...]

    @property
    def key(self) -> str:
        return "/".join((self.benchmark, self.stream, self.method, self.objective))

    @property
    def field(self) -> str:
        return "initial_std" if self.method == "bgd" else "strength"

    @property
    def sets_the_default(self) -> bool:
        return self.stream != "agnostic" or (self.benchmark, self.method) not in TABLE_4_ONLY

    def settings(self, value: float) -> Settings:
        fixed = {name: getattr(self, name) for name in ("benchmark", "stream", "method", "iters")}
        fixed |= {"objective": self.objective, "evaluate_on": "validation"}
        return fixed | {self.field: value}

    def winner(self, store: Store) -> float | None:
        """The best value, the smallest on a tie; None until every run is stored."""
        scores = {}
        for value in sorted(self.values):
            record = store.find(make_spec(**self.settings(value)))
            if record is None:
                return None
            if record.accuracy is not None:
                scores[value] = record.accuracy
        return max(scores, key=scores.__getitem__, default=None)


def searches() -> list[Search]:
    """For the baselines' strengths."""
    return [
        Search(
            grid["benchmark"],
            grid.get("stream", "aware"),
            method,
            objective,
            grid["iters"],
            tuple(map(float, grid["values"])),
        )
        for grid in read_yaml("searches.yaml")["strengths"]
        for method in grid["methods"]
        for objective in grid.get("objectives", ["softmax"])
    ]


def shrinkage_searches() -> list[Settings]:
    """One run each: its `shrinkages` probe tries every value on the same scatter."""
    fixed = {"method": "gaussian", "evaluate_on": "validation", "shrinkage": 0.01}
    return [fixed | settings for settings in read_yaml("searches.yaml")["shrinkages"]]


def winners(store: Store) -> dict[str, dict[str, float]]:
    """The content of `data/strengths.json`, from the stored runs."""
    found = ((search, search.winner(store)) for search in searches() if search.sets_the_default)
    best = {search.key: {search.field: value} for search, value in found if value is not None}
    for settings in shrinkage_searches():
        if record := store.find(make_spec(**settings), ["shrinkages"]):
            values, accuracies = record.probe("shrinkages")[0].T
            key = "{benchmark}/aware/gaussian/{network}".format(**settings)
            best[key] = {"shrinkage": float(values[accuracies.argmax()])}
    return best


if __name__ == "__main__":
    print(json.dumps(winners(Store()), indent=1))
