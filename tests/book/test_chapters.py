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
from ebmlib._experiments import runner
from ebmlib._experiments.store import Store
from ebmlib._reproduction import repository, site
from ebmlib._reproduction.experiments import changed, entries
from ebmlib._reproduction.results import Result
from ebmlib._reproduction.sweep import count_states, plan
from ebmlib.book import Chapter, tables

DEFAULTS = {
    "profile": "cpu",
    "seeds": None,
    "iters": None,
    "device": "auto",
    "recompute": False,
    "budget_minutes": 10,
    "settings": None,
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
    monkeypatch.setattr(runner, "TrainingRun", None)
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


def test_building_without_the_extra_says_how_to_get_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "papermill", None)
    assert 'pip install ".[book]"' in cli_error(capsys, "book", "--out", tmp_path)


def test_a_sweep_of_everything_leaves_out_the_planned_seeds():
    everything, planned = (
        {job.spec for job in plan(names, "cpu")} for names in ([], ["planned-seeds"])
    )
    assert {spec.seed for spec in planned} == {0, 1, 2}
    assert planned & everything and planned - everything


def test_the_manuals_new_method_runs_and_differs_from_plain_training(store):
    script = REPOSITORY / "book" / "manual" / "stay_close.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert list(store.glob("*stay-close*.json"))
    plain = ebmlib.run(ebmlib.RunSpec(method="cls", objective="ebm", iters=50))
    assert 20 < float(done.stdout) != round(plain.accuracy, 2)


def test_papermills_own_parameters_are_no_mistake():
    history = ['# Parameters\nPAPERMILL_INPUT_PATH = "a"\niters = 5\n']
    assert Chapter(DEFAULTS | {"In": history, "iters": 5}).iters == 5


def test_settings_reach_every_run_that_takes_them_and_earn_no_verdict():
    given = {"profile": "smoke", "seeds": 1, "settings": "{lr: 1e-3, loss: hinge}"}
    chapter = Chapter(DEFAULTS | given)
    results = chapter.results("split-mnist")
    assert {r.records[0].spec.lr for r in results} == {0.001} == set(chapter.sizes(lr=0.1))
    assert [r.records[0].spec.loss == "hinge" for r in results] == [False, True, True, False]
    assert "no verdict" in chapter.verdicts().text
    entry = changed(entries("table1", "cpu"), {"lr": 0.5})[0]
    assert tables.verdict(Result(entry, tables.all_cells()[0].records)) == ""
    for settings, message in (("{lrr: 1}", "'lr'"), ("{seed: 1}", "seed"), ("fast", "settings")):
        with pytest.raises(EbmlibError, match=message):
            Chapter(DEFAULTS | {"settings": settings})
    with pytest.raises(EbmlibError, match="strength has no effect"):
        Chapter(DEFAULTS | {"settings": {"strength": 1}}).results("octants")


@pytest.mark.parametrize("iters", [None, 7])
@pytest.mark.parametrize("experiment", ["table1", "table6", "margin-losses"])
def test_a_short_run_has_one_ebm_on_its_schedule_and_features(experiment, iters):
    def setting(entry):
        spec = entry.spec()
        loss = spec.loss if experiment == "margin-losses" else None
        return entry.column, spec.iters, spec.convolutions, loss

    chosen = Chapter(DEFAULTS | {"iters": iters})._entries(experiment)
    ebms = [setting(entry) for entry in chosen if entry.spec().method == "ebm"]
    short = [entry for entry in chosen if not Result(entry, []).is_full]
    assert [entry.row for entry in short if ebms.count(setting(entry)) != 1] == []


def test_a_finding_that_fails_stops_the_published_book_and_is_left_out_of_a_rerun(capsys):
    with pytest.raises(AssertionError), Chapter(DEFAULTS).finding():
        raise AssertionError
    with Chapter(DEFAULTS | {"iters": 5}).finding():
        raise AssertionError
    assert "do not support" in capsys.readouterr().out


def test_every_run_of_the_published_book_is_stored():
    assert count_states(plan([], "cpu"), Store(as_published=True))["missing"] == 0


def test_the_manuals_own_network_runs():
    text = (REPOSITORY / "book" / "manual" / "extending.md").read_text()
    exec(text.split("```python")[1].split("```")[0], namespace := {"__name__": "__main__"})
    assert ebmlib.run(namespace["spec"]).accuracy > 0


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@github.com:a/b.git", "https://github.com/a/b"),
        ("https://user:token@github.com/a/b.c.git", "https://github.com/a/b.c"),
        ("ssh://git@gitlab.com/a/b/c/", "https://gitlab.com/a/b/c"),
        ("ssh://git@example.org:22/a/b", ""),
        ("/srv/git/a/b.git", ""),
        ("https://github.com/a/b$(x)", ""),
        ("", ""),
    ],
)
def test_the_address_comes_from_a_remote_and_is_never_invented(remote, address):
    assert repository.web_address(remote) == address
