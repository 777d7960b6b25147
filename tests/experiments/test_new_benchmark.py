"""A benchmark is one declaration."""

from sklearn.datasets import load_iris

import ebmlib
from ebmlib._config.defaults import Defaults
from ebmlib._experiments import costs
from ebmlib._experiments.benchmarks import BENCHMARKS, Benchmark
from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib.book import tables


def load():
    x, y = load_iris(return_X_y=True)
    return Dataset(x[::2], y[::2], x[1::2], y[1::2], ("a", "b", "c")), "iris"


def test_one_declaration_gives_runs_costs_and_titles(monkeypatch):
    defaults = Defaults(iters=300, width=16, gradient={"lr": 0.01}, gaussian={"network": "raw"})
    iris = Benchmark(
        "iris", load, title="irises", classes=3, fingerprint="iris", tasks=1, defaults=defaults
    )
    monkeypatch.setitem(BENCHMARKS, "iris", iris)
    for method in ("ebm", "si", "gaussian"):
        spec = ebmlib.RunSpec(benchmark="iris", method=method)
        assert ebmlib.run(spec).accuracy > 85
        assert 0 < costs.seconds(spec) < 5
    assert tables.title("iris") == "Irises"
