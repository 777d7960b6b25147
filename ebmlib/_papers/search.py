"""The searches for the baselines' strengths and for `gaussian`'s shrinkage, on a validation split.

`python -m ebmlib._papers.search` prints the defaults, which `data/strengths.json` keeps.
"""

import json
from dataclasses import dataclass

from .._runs.spec import make_spec
from .._runs.store import Store
from .cells import TABLE_4_ONLY, Settings


@dataclass(frozen=True)
class Search:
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


_OWN, _BOTH = ("softmax",), ("softmax", "ebm")
_EWC = ("ewc", "online-ewc")

# benchmark, stream, steps per task, methods, objectives, values
_GRID = (
    ("split-mnist", "aware", 500, _EWC, _BOTH, (1, 1e2, 1e4, 1e6, 1e8)),
    ("split-mnist", "aware", 500, ("si",), _BOTH, (0.05, 0.5, 5, 50, 500)),
    ("split-mnist", "aware", 500, ("mas",), _OWN, (0.001, 0.01, 0.1, 1)),
    ("split-mnist", "aware", 100, ("bgd",), _OWN, (0.01, 0.017, 0.03)),
    ("split-mnist", "agnostic", 220, ("online-ewc", "si"), _OWN, (1, 1e2, 1e4, 1e6)),
    ("split-mnist", "agnostic", 870, ("bgd",), _OWN, (0.01, 0.017, 0.03, 0.06, 0.1, 0.2)),
    ("permuted-mnist", "aware", 2000, ("ewc",), _OWN, (0.1, 1, 10)),
    ("permuted-mnist", "aware", 2000, ("online-ewc",), _OWN, (1, 10, 100)),
    ("permuted-mnist", "aware", 2000, ("si",), _OWN, (0.01, 0.1, 1, 10)),
    ("permuted-mnist", "agnostic", 100, ("online-ewc", "si"), _OWN, (1, 1e2, 1e4)),
    ("cifar10", "aware", 100, ("ewc",), ("ebm",), (10, 1e3, 1e5)),
    ("cifar10", "aware", 100, ("si",), ("ebm",), (1, 30, 1000)),
    ("cifar10", "aware", 100, ("mas",), _OWN, (0.001, 0.03, 1)),
    ("cifar100", "aware", 100, ("ewc",), _OWN, (1, 100, 1e4)),
    ("cifar100", "aware", 100, ("si",), _OWN, (1, 10, 100)),
    ("cifar100", "aware", 100, ("mas",), _OWN, (0.001, 0.03, 1)),
)


def searches() -> list[Search]:
    return [
        Search(benchmark, stream, method, objective, iters, tuple(map(float, values)))
        for benchmark, stream, iters, methods, objectives, values in _GRID
        for method in methods
        for objective in objectives
    ]


def shrinkage_searches() -> list[Settings]:
    """One run each: its `shrinkages` probe tries every value on the same sums."""
    fixed = {"method": "gaussian", "evaluate_on": "validation", "shrinkage": 0.01}
    # A quarter of the features and of the samples, which keeps their ratio.
    permuted = {"benchmark": "permuted-mnist", "network": "random-relu", "width": 2048, "iters": 15}
    images = ("split-mnist", "cifar10", "cifar100")
    chosen: list[Settings] = [{"benchmark": name, "network": "patches"} for name in images]
    chosen += [permuted, {"benchmark": "cifar100", "network": "pretrained"}]
    chosen += [{"benchmark": name, "network": "raw"} for name in (*images, "permuted-mnist")]
    return [fixed | settings for settings in chosen]


def winners(store: Store) -> dict[str, dict[str, float]]:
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
