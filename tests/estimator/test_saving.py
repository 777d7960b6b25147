"""The fixtures of formats 2 and 3 are what `make` writes."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, cli_json

from ebmlib import ContinualClassifier
from ebmlib._cli import main

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"kind": list("abc") * 10, "size": RNG.normal(size=30), "site": RNG.choice(["x", "y"], 30)}
)
TABLE.loc[3, "size"] = np.nan
FLAGS = {"gaussian": [], "ebm": ["iters=5", "memory=4"]}


def make(method, model, table):
    TABLE.to_csv(table, index=False)
    settings = ["--label", "kind", "--method", method, "--set", "width=8", *FLAGS[method]]
    assert main(["learn", str(model), str(table), *settings]) == 0
    assert main(["forget", str(model), "b"]) == 0


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("method", FLAGS)
def test_a_saved_estimator_opens_whole(method, version, tmp_path):
    make(method, tmp_path / "model", tmp_path / "table.csv")
    stored, fresh = map(
        ContinualClassifier.load,
        (FIXTURES / f"estimator-v{version}-{method}.safetensors", tmp_path / "model"),
    )
    assert stored.get_params() == fresh.get_params()
    assert stored._fitted.sources == fresh._fitted.sources
    assert stored.novelty_threshold_ == pytest.approx(fresh.novelty_threshold_, rel=1e-3)
    for model in (stored, fresh):
        model.partial_fit(TABLE, TABLE.kind)
    np.testing.assert_allclose(stored.predict_proba(TABLE), fresh.predict_proba(TABLE), atol=2e-3)


def test_the_file_methods_do_what_the_commands_do(tmp_path, capsys):
    TABLE.to_csv(table := tmp_path / "table.csv", index=False)
    summary = cli_json(capsys, "learn", tmp_path / "model", table, "--label", "kind")
    model = ContinualClassifier("gaussian", 0, shrinkage="auto", encode=True)
    assert model.learn_file(str(table), label="kind") == summary
    assert model.predict_files(table) == cli_json(capsys, "predict", tmp_path / "model", table)
