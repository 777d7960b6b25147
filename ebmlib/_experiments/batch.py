"""Running and storing many jobs, with progress, whatever befalls some of them."""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from functools import partial

import joblib
from tqdm import tqdm

from ebmlib._experiments import costs
from ebmlib._experiments.datasets import cifar
from ebmlib._experiments.jobs import Job, Outcome, attempt, packed_parts
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import RunSpec, benchmark_of, describe
from ebmlib._experiments.store import Store
from ebmlib._experiments.workers import on_cluster, on_this_machine
from ebmlib._util.errors import EbmlibError, InputError, log
from ebmlib._util.isolation import check_threads
from ebmlib._util.tensors import resolve_device


def run_all(
    missing: Sequence[Job],
    store: Store,
    *,
    device: str = "auto",
    threads: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
    minutes: float = math.inf,
    recompute: bool = False,
) -> dict[RunSpec, Record]:
    """Run and store every job. Failures are reported together, once the rest have finished."""
    if scheduler and workers:
        raise InputError("--jobs has no effect with --scheduler: the cluster's workers decide.")
    if not missing:
        return {}
    store.check_writable()
    check_threads(threads)
    deadline, folder = time.time() + 60 * minutes, None if scheduler else store.folder
    work = partial(
        attempt,
        device=device,
        threads=threads,
        folder=folder,
        deadline=deadline,
        recompute=recompute,
    )
    if scheduler:
        work = partial(work, parts=packed_parts(missing))
        return _collect(on_cluster(work, missing, scheduler, deadline), missing, save_to=store)

    for name in filter(None, {benchmark_of(job.spec).download for job in missing}):
        cifar.locate(name)  # say now that it is missing, not hours from now
    is_gpu = resolve_device(device).type == "cuda"
    workers = workers or (1 if is_gpu else max(joblib.cpu_count() // threads, 1))
    if min(workers, len(missing)) == 1:
        return _collect(map(work, missing), missing)
    work = partial(work, parts=packed_parts(missing))
    return _collect(on_this_machine(work, missing, workers, threads), missing)


def _collect(
    outcomes: Iterable[Outcome], missing: Sequence[Job], save_to: Store | None = None
) -> dict[RunSpec, Record]:
    """Report each run as it ends. Workers on this machine store their own records."""
    failures: list[str] = []
    number, records = 0, {}
    # Runs differ a thousandfold in length, so progress is counted in estimated cost.
    total, finished, started = costs.total_seconds(job.spec for job in missing), 0.0, time.time()
    layout = "{percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"
    with tqdm(total=total * (1 + 1e-9), bar_format=layout, smoothing=0, disable=None) as bar:
        for job, outcome in outcomes:
            if outcome is None:
                continue
            number += 1
            finished += costs.seconds(job.spec)
            left = costs.in_words((time.time() - started) * abs(total / finished - 1))
            if isinstance(outcome, str):
                failures.append(outcome)
                result = "failed"
            else:
                records[job.spec] = outcome
                if save_to:
                    save_to.save(outcome)
                result = "diverged" if outcome.diverged else f"{outcome.accuracy:.2f}%"
            bar.update(costs.seconds(job.spec))
            with bar.external_write_mode(file=sys.stderr):
                log.info(f"[{number}/{len(missing)}] {describe(job.spec)}: {result} ({left} left)")
    if number < len(missing):
        log.warning(
            "Time is up, with %d runs left. The same command goes on.", len(missing) - number
        )
    if failures:
        causes = " ".join(dict.fromkeys(failures))
        raise EbmlibError(f"{len(failures)} of {len(missing)} runs failed: {causes}")
    return records
