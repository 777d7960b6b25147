"""A benchmark is one file."""

import shutil
import subprocess
import sys

from helpers import REPOSITORY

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


def test_one_file_gives_runs_costs_and_titles(tmp_path):
    shutil.copytree(REPOSITORY / "ebmlib", tmp_path / "ebmlib")
    (tmp_path / "data").symlink_to(REPOSITORY / "data")
    (tmp_path / "ebmlib" / "_benchmarks" / "iris.py").write_text(FILE)
    use = """
import ebmlib, ebmlib._runs.costs, ebmlib.book.tables
for method in ("ebm", "si", "gaussian"):
    spec = ebmlib.RunSpec(benchmark="iris", method=method)
    assert ebmlib.run(spec).accuracy > 85
    assert 0 < ebmlib._runs.costs.seconds(spec) < 5
print(ebmlib.book.tables.title("iris"))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", use], cwd=tmp_path, text=True) == "Irises\n"
    )
