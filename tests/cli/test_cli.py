import os
import pty
import subprocess
import sys
import termios

import numpy as np
import pytest
import torch
from helpers import cli_error, cli_json

from ebmlib import RunSpec
from ebmlib._cli import main
from ebmlib._experiments import runner

RUN = ["run", "--benchmark", "octants", "--method", "ebm", "--iters", "4"]


def test_json_has_the_promised_fields(capsys):
    found = cli_json(capsys, *RUN, "--seed", 3, "--set", "lr=1e-2", "width=8", "--set", "loss=log")
    matrix = np.array(found["accuracy_matrix"])
    assert matrix.shape == (4, 4)
    assert found["accuracy"] == pytest.approx(matrix[-1].mean())
    assert found["bwt"] == pytest.approx((matrix[-1] - matrix.diagonal())[:3].mean())
    assert found["train_seconds"] > 0
    expected = RunSpec(benchmark="octants", iters=4, seed=3, lr=0.01, width=8, loss="log")
    assert RunSpec(**found["spec"]) == expected


def test_the_ebm_keeps_old_digits_and_the_classifier_does_not(capsys):
    command = ["run", "--benchmark", "split-mnist", "--iters", 150, "--set", "width=100", "lr=3e-4"]
    ebm, cls = (cli_json(capsys, *command, "--method", method) for method in ("ebm", "cls"))
    assert cls["accuracy_matrix"][0][0] > 99
    assert cls["accuracy_matrix"][-1][0] < 1
    assert ebm["accuracy_matrix"][-1][0] > 50
    assert ebm["accuracy"] > cls["accuracy"] + 20
    assert ebm["task_il_accuracy"] > 85


def test_a_run_on_a_benchmark_does_not_load_what_own_data_needs():
    script = f"""
import sys, ebmlib.book, ebmlib._cli
assert ebmlib._cli.main({RUN}) == 0
ebmlib.run(ebmlib.RunSpec(benchmark="octants", iters=1))
assert not sys.modules.keys() & {{"sklearn", "pandas"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_table_on_a_terminal_follows_a_progress_bar():
    terminal, child = pty.openpty()
    termios.tcsetwinsize(child, (24, 100))
    process = subprocess.run([sys.executable, "-m", "ebmlib", *RUN], stdout=child, stderr=child)
    screen = os.read(terminal, 10_000).decode()
    assert process.returncode == 0
    assert screen.index("0/16") < screen.index("When learned") < screen.index("backward transfer")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "ebn"], "unknown method 'ebn'. Did you mean 'ebm'?"),
        (["--benchmark", "mnist"], "unknown benchmark 'mnist'"),
        (["--iters", "-5"], "--iters: must be a whole number of at least 1, not -5"),
        (["--threads", "0"], "--threads"),
        (["--seed", "-1"], "seed cannot be -1"),
        (["--device", "cuda"], "finds no GPU"),
        (["--set", "lr"], "FIELD=VALUE"),
        (["--set", "lr=fast"], "lr cannot be 'fast'"),
        (["--set", "iters=3"], "iters is given twice"),
        (["--set", "colour=red"], "unknown field 'colour'"),
        (["--method", "lwf", "--stream", "agnostic"], "lwf needs task boundaries"),
        (["--store", f"{__file__}/below-a-file"], "cannot write to the store"),
    ],
)
def test_bad_input_gives_one_message_before_any_training(arguments, message, capsys, monkeypatch):
    monkeypatch.setattr(runner, "TrainingRun", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert message in cli_error(capsys, *RUN, *arguments)


def test_an_unwritable_default_store_is_refused_too(capsys, monkeypatch):
    monkeypatch.setenv("EBMLIB_STORE", __file__)
    assert "cannot write to the store" in cli_error(capsys, *RUN)


def test_divergence_is_reported(capsys):
    assert main([*RUN, "--set", "optimiser=sgd", "lr=1e9", "loss=square-square"]) == 0
    assert "Diverged in task 1" in capsys.readouterr().out
