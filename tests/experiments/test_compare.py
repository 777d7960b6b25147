"""`ebmlib.run` on a user's data, with a callback or a model; and `compare`."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import VARIANTS, cli_error, cli_json, name_of, results, tiny_spec, training
from scipy import stats
from sklearn.datasets import load_digits

import ebmlib
from ebmlib import EbmlibError, RunSpec
from ebmlib._cli import main
from ebmlib._experiments import reports, runner
from ebmlib._experiments.datasets.dataset import octants

X, Y = load_digits(return_X_y=True)
TINY = {"benchmark": "octants", "iters": 8, "width": 12, "jobs": 1}


def test_arrays_run_as_their_file_does(tmp_path, capsys):
    np.savez(path := tmp_path / "digits.npz", x=X, y=Y)
    spec = RunSpec(method="ebm", tasks=2, iters=5, width=16)
    flags = "--method ebm --tasks 2 --iters 5 --set width=16"
    expected = cli_json(capsys, "run", "--data", path, *flags.split())
    for data in ((X, Y), (torch.tensor(X), Y.tolist()), {"X": X, "y": Y}, path, str(path)):
        record = ebmlib.run(spec, data, recompute=True)
        assert record.accuracy_matrix == expected["accuracy_matrix"]
    assert (record.spec.benchmark, record.spec.lr) == ("custom", 3e-3)
    assert ebmlib.run(record.spec, (X, Y)) == record
    assert ebmlib.run(spec, (X[::-1], Y[::-1])).spec.key != record.spec.key
    for wrong, data, message in [
        (tiny_spec(), (X, Y), "and there is data too"),
        (spec, X, "data must be"),
        (spec, (X, X[:9], Y, Y[:9]), "y in data has 64 columns"),
        (RunSpec(benchmark="custom", tasks=2), None, "needs your data"),
    ]:
        with pytest.raises(EbmlibError, match=message):
            ebmlib.run(wrong, data)


def test_a_callback_sees_every_step_and_the_loss_probe_averages_them():
    spec, seen = tiny_spec(iters=100), []
    plain = ebmlib.run(spec)
    record = ebmlib.run(spec, callback=seen.append, probes=["loss"])
    assert record.accuracy_matrix == plain.accuracy_matrix
    assert [(now.step, now.task) for now in seen] == [(n + 1, n // 100) for n in range(400)]
    assert [now.accuracies for now in seen if now.accuracies] == record.accuracy_matrix
    pairs = np.array([(now.step, now.loss) for now in seen]).reshape(200, 2, 2)
    np.testing.assert_allclose(record.probe("loss"), np.c_[pairs[:, 1, 0], pairs[:, :, 1].mean(1)])


@pytest.mark.parametrize("method", ["ebm", "cls", "gaussian"])
def test_the_model_that_comes_back_gives_the_records_accuracy(method):
    spec = tiny_spec(method=method, class_order=(3, 1, 2, 0, 7, 6, 5, 4), evaluation_limit=None)
    record, model = ebmlib.run(spec, return_model=True)
    predicted = model.classes[model(torch.tensor(octants().x_test)).argmax(1)]
    assert 100 * (predicted == octants().y_test).mean() == pytest.approx(record.accuracy)

    images, names = X.reshape(-1, 8, 8), np.array(list("jihgfedcba"))[Y]
    spec = RunSpec(method=method, tasks=1, iters=9, width=16)
    record, model = ebmlib.run(spec, (images, names, images, names), return_model=True)
    predicted = model.classes[model(torch.tensor(images)).argmax(1)]
    assert 100 * (predicted == names).mean() == pytest.approx(record.accuracy, abs=1e-3)


@pytest.mark.parametrize("method", ["ebm", "gaussian"])
def test_a_larger_first_task_counts_by_its_classes(method, capsys):
    flags = f"run --benchmark octants --method {method} --tasks 3 --set first_task=4 width=16"
    found = cli_json(capsys, *flags.split())
    assert found["task_classes"] == [list("0123"), list("45"), list("67")]
    first, second, third = np.array(found["accuracy_matrix"])
    assert found["accuracy"] == pytest.approx(third @ [0.5, 0.25, 0.25])
    stages = [first[0], second @ [2 / 3, 1 / 3, 0], found["accuracy"]]
    assert found["incremental_accuracy"] == pytest.approx(np.mean(stages))
    assert "leaves 4 of the 8 classes" in cli_error(capsys, *flags.replace("3", "6").split())


def test_the_plot_has_the_loss_and_the_table_has_task_il(tmp_path, capsys):
    flags = f"run --benchmark octants --method ebm --iters 9 --plot {tmp_path}/plot.svg"
    assert main(flags.split()) == 0
    assert "Training loss" in (tmp_path / "plot.svg").read_text()
    assert capsys.readouterr().out.count("Task-IL") == 2


def test_a_comparison_is_its_runs_and_scipys_paired_interval(monkeypatch):
    methods = ["cls", "ebm:loss=hinge,margin=2", {"method": "gaussian", "shrinkage": 1}]
    frame = ebmlib.compare(methods, seeds=4, lr=0.01, **TINY)
    assert frame.method.unique().tolist() == [*methods[:2], "gaussian:shrinkage=1"]
    monkeypatch.setattr(runner, "TrainingRun", None)
    pd.testing.assert_frame_equal(ebmlib.compare(methods, seeds=4, lr=0.01, **TINY), frame)
    spec = RunSpec(benchmark="octants", iters=8, width=12, lr=0.01, loss="hinge", margin=2, seed=3)
    first, second = (frame[frame.method == name] for name in methods[:2])
    row = second.iloc[3]
    assert row.incremental_accuracy == ebmlib.run(spec).incremental_accuracy
    interval = stats.ttest_rel(second.accuracy, first.accuracy).confidence_interval()
    assert (row.lead_low, row.lead_high) == pytest.approx(tuple(interval))
    assert row.accuracy_sd == pytest.approx(np.std(second.accuracy, ddof=1))
    assert f"{row.lead_low:+.2f} to {row.lead_high:+.2f}" in reports.as_text(frame)


def test_a_comparison_on_own_data_in_parallel():
    frame = ebmlib.compare(["ebm", "gaussian"], [5], (X, Y), tasks=5, width=64, jobs=2)
    alone = ebmlib.run(RunSpec(tasks=5, width=64, seed=5), (X, Y), recompute=True)
    assert alone.accuracy == frame.accuracy[0] < frame.accuracy[1]


def test_names_stay_text_and_a_diverged_run_is_shown(tmp_path):
    diverging = {"optimiser": "sgd", "lr": 1e6, "loss": "square-square"}
    frame = ebmlib.compare({"=1+1": "cls", "a_b & $c$%": diverging}, seeds=1, **TINY)
    assert pd.read_csv(io.StringIO(reports.as_csv(frame))).method.tolist() == [
        "'=1+1",
        "a_b & $c$%",
    ]
    assert r"a\_b \& \$c\$\% (1 diverged) & diverged" in reports.as_latex(frame)
    reports.save_plot(frame, tmp_path / "plot.svg")
    assert "a_b &amp; $c$%" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("ebm ebm", "named twice"),
        ("ebm ebn", "Did you mean 'ebm'"),
        ("ebm:hinge", "NAME:FIELD=VALUE"),
        ("ebm cls --set strength=1", "strength has no effect"),
        ("ebm lwf --stream agnostic", "needs task boundaries"),
        ("ebm --set seed=1", "follows from"),
    ],
)
def test_a_bad_comparison_is_refused_before_any_training(flags, message, capsys, monkeypatch):
    monkeypatch.setattr(runner, "TrainingRun", None)
    assert message in cli_error(
        capsys, "compare", "--benchmark", "octants", "--method", *flags.split()
    )


@pytest.mark.parametrize("settings", VARIANTS[:10], ids=name_of)
def test_the_state_of_an_old_record_is_counted_as_a_new_one_measures_it(settings):
    record = training(**settings, width=100, iters=2).finish()
    as_format_1 = record.model_dump(mode="json", exclude={"state_bytes"}) | {"format": 1}
    counted = ebmlib.Record.model_validate(as_format_1).state_bytes
    assert counted == pytest.approx(record.state_bytes, rel=0.03)


def test_no_memory_is_the_run_without_the_setting():
    assert results(ebmlib.run(tiny_spec(memory=0))) == results(training().finish())
