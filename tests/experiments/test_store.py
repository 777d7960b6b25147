"""Nothing is lost: interruptions, damage, a full disk, two processes, older formats."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from helpers import (
    FIXTURES,
    VARIANTS,
    assert_same_state,
    interrupted,
    name_of,
    results,
    tiny_spec,
    training,
    watch_steps,
)

import ebmlib
from ebmlib import EbmlibError, Record, RunSpec
from ebmlib._experiments import training_run
from ebmlib._experiments.store import Store, _stem
from ebmlib._util.paths import PUBLISHED_RUNS
from ebmlib.models._networks import DENSE


def test_same_seed_same_result_and_other_seed_another():
    first, again, other = (ebmlib.run(tiny_spec(seed=seed), recompute=True) for seed in (0, 0, 1))
    assert results(first) == results(again)
    assert first.accuracy_matrix != other.accuracy_matrix


def test_a_stored_run_is_not_trained_again_unless_a_probe_is_missing(store):
    record = ebmlib.run(tiny_spec())
    assert ebmlib.run(tiny_spec()) == record
    assert [path.suffix for path in store.iterdir()] == [".json"]
    (confusion,) = ebmlib.run(tiny_spec(evaluation_limit=None), probes=["confusion"]).probe(
        "confusion"
    )
    both = ebmlib.run(tiny_spec(evaluation_limit=None), probes=["curves"])
    assert both.probes.keys() == {"confusion", "curves"}
    assert 100 * confusion.trace() / 4000 == pytest.approx(both.accuracy)
    assert confusion.sum(0).tolist() == both.predicted_counts[-1]


@pytest.mark.parametrize(
    "settings",
    [*VARIANTS, {"fallback": "fake", "batch_size": 2}, {"network": "masked"}],
    ids=name_of,
)
@pytest.mark.parametrize("seconds", [0, 1e9], ids=["mid-task", "after a task"])
def test_a_resumed_run_ends_exactly_as_an_undisturbed_one(settings, seconds, store, monkeypatch):
    settings = settings | {"lr": 0.01, "iters": 5, "probes": ["curves", "loss"]}
    undisturbed = training(**settings)
    undisturbed.finish()
    monkeypatch.setattr(training_run, "CHECKPOINT_SECONDS", seconds)
    interrupted(store, at=13, **settings)
    steps = []
    resumed = watch_steps(training(**settings), steps.append)
    assert results(resumed.finish(Store(store))) == results(undisturbed.record)
    assert steps[0] == (10 if seconds else 13)
    assert_same_state(resumed.learner.state(), undisturbed.learner.state())


def start(*extra):
    command = "run --benchmark octants --method si --iters 400 --json --set width=16"
    return subprocess.Popen(
        [sys.executable, "-m", "ebmlib", *command.split(), *extra],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_checkpoint(store, process):
    while not list(store.glob("*.checkpoint")):
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(stop, store, tmp_path, caplog):
    process = start()
    wait_for_checkpoint(store, process)
    process.send_signal(stop)
    _, complaint = process.communicate()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert "Traceback" not in complaint
    spec = RunSpec(benchmark="octants", method="si", iters=400, width=16)
    resumed = ebmlib.run(spec)
    assert "Resuming" in caplog.text
    assert results(resumed) == results(ebmlib.run(spec, store=tmp_path / "other"))
    assert [path.suffix for path in store.iterdir()] == [".json"]


def test_a_second_process_waits_and_shares_the_result(store, caplog):
    process = start()
    wait_for_checkpoint(store, process)
    record = ebmlib.run(RunSpec(benchmark="octants", method="si", iters=400, width=16))
    assert Record.model_validate_json(process.communicate()[0]) == record
    assert "Another process" in caplog.text
    assert len(list(store.iterdir())) == 1


@pytest.mark.parametrize("suffix", ["json", "checkpoint"])
@pytest.mark.parametrize("share", [0, 0.1, 0.99])
def test_a_cut_off_file_is_named_set_aside_and_recomputed(suffix, share, store, caplog):
    expected = ebmlib.run(tiny_spec())
    if suffix == "checkpoint":
        shutil.rmtree(store)
        interrupted(store, at=20)
    (path,) = store.glob(f"*.{suffix}")
    os.truncate(path, int(share * path.stat().st_size))
    assert results(ebmlib.run(tiny_spec())) == results(expected)
    assert str(path) in caplog.text
    assert sorted(file.suffix for file in store.iterdir()) == [".damaged", ".json"]


def test_a_full_disk_is_a_clear_error_and_harms_nothing(store, monkeypatch):
    ebmlib.run(tiny_spec())
    interrupted(store, at=20, seed=1)
    before = {path: path.read_bytes() for path in store.iterdir()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    for spec in (tiny_spec(), tiny_spec(seed=1)):
        with pytest.raises(EbmlibError, match="No space left"):
            ebmlib.run(spec, recompute=True)
    assert {path: path.read_bytes() for path in store.iterdir()} == before


def test_a_newer_format_is_refused_and_kept(store):
    ebmlib.run(tiny_spec())
    (path,) = store.iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(EbmlibError, match="newer ebmlib"):
        ebmlib.run(tiny_spec())
    assert path.exists()


def test_raising_a_revision_marks_only_its_runs_stale(monkeypatch):
    gated, plain = tiny_spec(), tiny_spec(method="cls")
    for spec in (gated, plain):
        ebmlib.run(spec)
    monkeypatch.setitem(DENSE, "gated", replace(DENSE["gated"], revision=99))
    states = [Store().state(spec) for spec in (gated, plain, tiny_spec(seed=1))]
    assert states == ["stale", "done", "missing"]
    assert ebmlib.run(gated).revisions["network/gated"] == 99
    assert Store().state(gated) == "done"


def test_a_diverged_run_is_stored_without_an_accuracy():
    spec = tiny_spec(optimiser="sgd", lr=1e6, loss="square-square")
    record = ebmlib.run(spec)
    assert (record.diverged, record.accuracy, record.bwt) == (True, None, None)
    assert Store().find(spec) == record


def test_every_published_record_opens_under_its_own_name():
    paths = list(PUBLISHED_RUNS.glob("*.json"))
    assert paths
    for path in paths:
        record = Record.model_validate_json(path.read_text())
        assert path.stem == _stem(record.spec)
        assert json.loads(path.read_text())["format"] == record.format
        assert record.diverged or len(record.accuracy_matrix) == record.spec.tasks


FIXTURE_RUN = {"method": "si", "strength": 1, "precision": "float64", "lr": 0.01}


def test_record_format_1_opens_whole():
    (path,) = (FIXTURES / "record-v1").iterdir()
    stored = json.loads(path.read_text())
    record = Store(path.parent)._read(path, tiny_spec(**FIXTURE_RUN))
    assert (
        record.model_dump(mode="json", exclude_none=True).items()
        >= (stored | {"format": 2}).items()
    )
    assert record == Record.model_validate_json(path.read_text())
    measured = training(**FIXTURE_RUN).finish().state_bytes
    assert record.state_bytes == pytest.approx(measured, rel=0.02)
    assert record.probe("confusion")[0].sum() == 4000


def test_checkpoint_format_1_resumes(store, caplog):
    shutil.copytree(FIXTURES / "checkpoint-v1", store)
    resumed = ebmlib.run(tiny_spec(**FIXTURE_RUN))
    assert "Resuming" in caplog.text
    assert resumed.accuracy_matrix == training(**FIXTURE_RUN).finish().accuracy_matrix


FIXTURE_RUN_2 = FIXTURE_RUN | {"memory": 10, "first_task": 4, "tasks": 3}


def test_record_format_2_opens_whole():
    (path,) = (FIXTURES / "record-v2").iterdir()
    record = Store(path.parent).find(tiny_spec(**FIXTURE_RUN_2), ["loss"])
    stored = {
        name: value for name, value in json.loads(path.read_text()).items() if name != "checksum"
    }
    assert record.model_dump(mode="json", exclude_none=True).items() >= stored.items()


def test_checkpoint_format_2_resumes(store, caplog):
    shutil.copytree(FIXTURES / "checkpoint-v2", store)
    resumed = ebmlib.run(tiny_spec(**FIXTURE_RUN_2))
    assert "Resuming" in caplog.text
    assert resumed.accuracy_matrix == training(**FIXTURE_RUN_2).finish().accuracy_matrix
