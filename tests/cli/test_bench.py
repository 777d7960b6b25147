"""That the benchmark runs and reports. How fast anything is, no test says."""

import pytest
from helpers import cli_error, cli_json

from ebmlib._reproduction.bench import cases as bench


def test_ratios_come_with_their_spread(capsys, monkeypatch):
    monkeypatch.setattr(bench, "_ROUND_SECONDS", 0)
    found = cli_json(capsys, "bench", "ebm", "tasks-ewc", "masks", "--rounds", 1)
    assert [case["case"] for case in found["cases"]] == ["ebm", "masks", "tasks-ewc"]
    for case in found["cases"]:
        assert case["ratio"] == pytest.approx(case["ours_ms"] / case["reference_ms"], rel=0.03)
        assert case["quartiles"] == [case["ratio"]] * 2


def test_a_profile_finds_the_products(capsys):
    (case,) = cli_json(capsys, "bench", "profile-cls")["cases"]
    assert case["shares"]["Products"] > 0


def test_a_case_that_cannot_run_says_why(capsys):
    assert "not in EBMLIB_DATA" in cli_error(capsys, "bench", "memory-cifar10")
