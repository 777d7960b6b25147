"""Parameters, budgets and the notebooks' own conventions."""

import json
import subprocess
import sys

import papermill
import pytest
from helpers import REPOSITORY, cli_error
from pydantic import PositiveFloat

import ebmlib
from ebmlib import EbmlibError
from ebmlib._cli import site
from ebmlib._runs import runner
from ebmlib.book import Chapter

DEFAULTS = {
    "profile": "cpu",
    "seeds": None,
    "iters": None,
    "device": "auto",
    "recompute": False,
    "budget_minutes": 10,
}


def test_text_from_the_command_line_is_understood():
    given = {"seeds": "[1, 2]", "recompute": "false", "step": "1e-4", "benchmarks": "octants"}
    chapter = Chapter(DEFAULTS | given, step=PositiveFloat, benchmarks=list[str] | None)
    assert (chapter.seeds, chapter.recompute, chapter.step) == ((1, 2), False, 1e-4)
    assert chapter.benchmarks == ["octants"]
    assert Chapter(DEFAULTS | {"seeds": 3}).seeds == (0, 1, 2)
    assert Chapter(DEFAULTS | {"seeds": "4,7"}).seeds == (4, 7)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("profile", "fast"),
        ("seeds", "many"),
        ("seeds", "[1,"),
        ("seeds", []),
        ("seeds", 0),
        ("seeds", [-1]),
        ("seeds", True),
        ("iters", 2.5),
        ("iters", -3),
        ("iters", True),
        ("device", "tpu"),
        ("recompute", "perhaps"),
        ("budget_minutes", "long"),
        ("benchmarks", "mnist"),
    ],
)
def test_a_wrong_value_is_refused_by_name(name, value):
    with pytest.raises(EbmlibError, match=name):
        Chapter(DEFAULTS | {"benchmarks": None, name: value}, benchmarks=list[str] | None)


def test_a_chapter_over_budget_stops_with_the_estimate(monkeypatch):
    monkeypatch.setattr(runner, "Training", None)
    chapter = Chapter(DEFAULTS | {"seeds": [101], "budget_minutes": 0.1})
    with pytest.raises(EbmlibError, match=r"4 runs to train, about \d+ .* budget_minutes is 0.1"):
        chapter.results("split-mnist", allow_gaps=True)


def test_a_chapter_trains_what_it_lacks_and_recomputes_on_request(capsys):
    parameters = DEFAULTS | {"seeds": [5], "iters": 2}
    for extra, trains in (({}, True), ({}, False), ({"recompute": True}, True)):
        (record,) = Chapter(parameters | extra).results("octants").at("WS-EBM, 60 steps").records
        assert (record.spec.seed, record.spec.iters) == (5, 2)
        assert ("2 runs to train" in capsys.readouterr().out) == trains


def test_papermill_refuses_a_mistyped_parameter_from_any_folder(tmp_path):
    notebook = REPOSITORY / "book" / "split_mnist.ipynb"
    command = [sys.executable, "-m", "papermill", notebook, "out.ipynb", "-p", "itres", "5"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "unknown parameter 'itres'. Did you mean 'iters'?" in done.stderr


@pytest.mark.parametrize("name", site.chapters())
def test_committed_notebooks_have_parameters_outputs_and_alt_text(name):
    path = REPOSITORY / "book" / f"{name}.ipynb"
    assert papermill.inspect_notebook(path).keys() >= DEFAULTS.keys()
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert [cell for cell in cells if "parameters" in cell["metadata"]["tags"]] == cells[:1]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        for output in cell["outputs"]:
            assert output["output_type"] in ("execute_result", "display_data", "stream")
            assert output.get("name") != "stderr"
            if "image/png" in output.get("data", ()):
                assert cell["metadata"]["mystnb"]["image"]["alt"]


def test_the_build_refuses_an_unknown_chapter_and_spares_other_folders(tmp_path, capsys):
    assert "Did you mean 'gradient'" in cli_error(capsys, "book", "gradients", "--out", tmp_path)
    (tmp_path / "html").mkdir()
    assert "of its own" in cli_error(capsys, "book", "--out", tmp_path)
    assert (tmp_path / "html").exists()


def test_the_manuals_new_method_runs_and_differs_from_plain_training(store):
    script = REPOSITORY / "book" / "manual" / "stay_close.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert list(store.glob("*stay-close*.json"))
    plain = ebmlib.run(ebmlib.RunSpec(method="cls", objective="ebm", iters=50))
    assert 20 < float(done.stdout) != round(plain.accuracy, 2)


def test_papermills_own_parameters_are_no_mistake():
    history = ['# Parameters\nPAPERMILL_INPUT_PATH = "a"\niters = 5\n']
    assert Chapter(DEFAULTS | {"In": history, "iters": 5}).iters == 5
