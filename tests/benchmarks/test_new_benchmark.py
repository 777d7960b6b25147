"""A benchmark is one file."""

import importlib

from helpers import cli_json

from ebmlib import RunSpec, _benchmarks
from ebmlib._benchmarks.benchmark import BENCHMARKS
from ebmlib.book.beyond import costs
from ebmlib.book.tables import title

FILE = """
from sklearn.datasets import load_iris

from .._data.datasets import Dataset
from .benchmark import Benchmark, declare


def load():
    x, y = load_iris(return_X_y=True)
    data = Dataset(x[::2], y[::2], x[1::2], y[1::2], ("a", "b", "c"))
    return data, "iris"


declare(Benchmark("iris", load, prefers={"lr": 0.01}, title="irises", classes=3, fingerprint="iris",
                  tasks=1, iters=300, width=16, gaussian={"network": "raw"}))
"""


def test_one_file_gives_runs_costs_and_titles(tmp_path, monkeypatch, capsys):
    (tmp_path / "iris.py").write_text(FILE)
    monkeypatch.setattr(_benchmarks, "__path__", [*_benchmarks.__path__, str(tmp_path)])
    monkeypatch.setitem(BENCHMARKS, "iris", BENCHMARKS["octants"])  # so that it goes with the test
    importlib.reload(_benchmarks)
    for method in ("ebm", "si", "gaussian"):
        found = cli_json(capsys, "run", "--benchmark", "iris", "--method", method)
        assert found["accuracy"] > 85
        assert found["task_classes"] == [["a", "b", "c"]]
        assert 0 < costs.seconds(RunSpec(benchmark="iris", method=method)) < 5
    assert title("iris") == "Irises"
