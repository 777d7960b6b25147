import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from threading import Thread

import psutil
import pytest
from distributed import LocalCluster
from helpers import REPOSITORY, cli_error, cli_json, results, tiny_spec

import ebmlib
from ebmlib import EbmlibError
from ebmlib._cli import main
from ebmlib._experiments import workers
from ebmlib._experiments.batch import run_all
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.store import Store
from ebmlib._reproduction import sweep
from ebmlib.losses import likelihood, register_loss
from ebmlib.methods._wake_sleep import READINGS

OCTANTS = ["octants", "--profile", "smoke"]


def test_a_sweep_runs_only_what_is_missing_or_stale(store, capsys, monkeypatch):
    assert main(["sweep", *OCTANTS, "--dry-run"]) == 0
    *listed, summary = capsys.readouterr().out.splitlines()
    assert (len(listed), summary[:17]) == (4, "4 of 4 runs to do")
    assert not store.exists()

    assert main(["sweep", *OCTANTS, "--seeds", "1", "--jobs", "1"]) == 0
    assert cli_json(capsys, "status", *OCTANTS) == {"done": 2, "missing": 2, "stale": 0}
    before = {path: path.stat().st_mtime_ns for path in store.iterdir()}
    assert main(["sweep", *OCTANTS, "--jobs", "2"]) == 0
    assert "[2/2]" in capsys.readouterr().err
    assert all(path.stat().st_mtime_ns == moment for path, moment in before.items())
    for job in sweep.plan(["octants"], "smoke"):
        assert results(Store().find(job.spec)) == results(ebmlib.run(job.spec, recompute=True))

    monkeypatch.setitem(READINGS, "square", replace(READINGS["square"], revision=2))
    assert cli_json(capsys, "status", *OCTANTS) == {"done": 2, "missing": 0, "stale": 2}


def test_seed_zero_of_every_cell_comes_first():
    seeds = [job.spec.seed for job in sweep.plan([], "cpu")]
    assert seeds == sorted(seeds)


def test_a_diverged_or_failed_run_stops_no_other():
    diverging = tiny_spec(optimiser="sgd", lr=1e6, loss="square-square")
    failing = tiny_spec(benchmark="custom", tasks=2, fingerprint="gone")
    with pytest.raises(EbmlibError, match="1 of 3 runs failed"):
        run_all([Job(diverging), Job(failing), Job(tiny_spec())], Store(), workers=1)
    assert Store().find(diverging).diverged
    assert Store().find(tiny_spec()).accuracy > 0


def test_an_unknown_experiment_is_named(capsys):
    assert "Did you mean 'table" in cli_error(capsys, "sweep", "table5")


def test_every_run_arrives_once_when_a_dask_worker_dies(store, tmp_path):
    address_file = tmp_path / "scheduler.json"
    register_loss("mine", lambda energies: likelihood(energies) / 2)  # the workers lack this file
    jobs = [Job(tiny_spec(seed=seed, iters=300, loss="mine")) for seed in range(6)]
    with ExitStack() as processes:

        def dask(*arguments, **environment):
            command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
            process = subprocess.Popen(
                [*command, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
                env=os.environ | environment,
                cwd=tmp_path,
            )
            processes.callback(process.wait)
            processes.callback(process.kill)
            return process

        scheduler = dask("scheduler", "--port", "0", "--scheduler-file", address_file)
        while not (address_file.exists() and address_file.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(address_file.read_text())["address"]
        disks = [tmp_path / "first", tmp_path / "second"]
        started = [
            dask("worker", address, "--nthreads", "1", "--no-nanny", EBMLIB_STORE=str(disk))
            for disk in disks
        ]

        killed = []

        def kill_one_in_the_middle_of_a_run():
            while not killed and scheduler.poll() is None:
                for worker, disk in zip(started, disks, strict=True):
                    if not killed and list(disk.glob("*.checkpoint")):
                        worker.kill()
                        killed.append(disk)
                time.sleep(0.005)

        Thread(target=kill_one_in_the_middle_of_a_run, daemon=True).start()
        saved, target = [], Store(store)
        target.save = lambda record: saved.append(record.spec) or Store.save(target, record)
        run_all(jobs, target, scheduler=address)

    assert list(killed[0].glob("*.checkpoint"))
    assert sorted(spec.seed for spec in saved) == list(range(6))
    assert len(list(store.iterdir())) == 6
    assert results(Store().find(jobs[0].spec)) == results(ebmlib.run(jobs[0].spec, recompute=True))


def test_a_sweep_out_of_time_stops_at_a_checkpoint_and_goes_on_exactly(store, monkeypatch):
    jobs, clock = [Job(tiny_spec(seed=seed)) for seed in range(2)], count()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: next(clock))
        run_all(jobs, Store(), workers=1, minutes=0.5)
    assert [path.suffix for path in store.iterdir()] == [".checkpoint"]
    run_all(jobs, Store(), workers=1)
    assert results(Store().find(jobs[0].spec)) == results(ebmlib.run(jobs[0].spec, recompute=True))


def test_a_killed_worker_is_replaced_and_none_outlives_a_killed_sweep(store):
    def wait_until(condition):
        give_up = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < give_up
            time.sleep(0.01)

    script = """from helpers import tiny_spec
from ebmlib._experiments.batch import Job, Store, run_all
run_all([Job(tiny_spec(seed=seed, iters=10**7)) for seed in range(2)], Store(), workers=2)"""
    command = [sys.executable, "-c", script]
    process = psutil.Popen(command, cwd=REPOSITORY / "tests", stderr=subprocess.PIPE, text=True)

    def children():
        return [child for child in process.children() if "popen_loky" in str(child.cmdline())]

    try:
        wait_until(lambda: len(list(store.glob("*.lock"))) == 2)
        (victim := children()[0]).kill()
        assert any("Another goes on" in line for line in process.stderr)
        wait_until(lambda: len(set(children()) - {victim}) == 2)
        left = children()
    finally:
        process.kill()
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in left))


@pytest.mark.filterwarnings("ignore")
def test_paused_workers_and_a_lost_scheduler_are_each_named_once(caplog, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE", 0.1)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, memory_limit="1MB", **local) as cluster:
        while any(worker.status.name != "paused" for worker in cluster.scheduler.workers.values()):
            time.sleep(0.01)

        def close_after_the_warning():
            while "paused, near" not in caplog.text:
                time.sleep(0.01)
            cluster.sync(cluster.scheduler.close)

        Thread(target=close_after_the_warning, daemon=True).start()
        jobs = [Job(tiny_spec(seed=seed)) for seed in range(3)]
        with pytest.raises(EbmlibError, match=r"^the scheduler at \S+ was lost"):
            run_all(jobs, Store(), scheduler=cluster.scheduler_address)
    assert caplog.text.count("paused, near") == 1
