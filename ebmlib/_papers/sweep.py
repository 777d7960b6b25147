"""Run what is missing, on this machine's cores or on a Dask cluster."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import joblib
from tqdm import tqdm

from .._base.errors import EbmlibError, InputError, check_choice, log
from .._base.tensors import resolve_device
from .._benchmarks.benchmark import BENCHMARKS
from .._data import cifar
from .._runs import costs
from .._runs.record import Record
from .._runs.runner import run
from .._runs.spec import benchmark_of, describe
from .._runs.store import Store
from .experiments import EXPERIMENTS, Job, entries, jobs

Outcome = tuple[Job, Record | str]  # the text says why there is no record


def plan(
    experiments: Sequence[str],
    profile: str,
    benchmarks: Sequence[str] = (),
    seeds: int | None = None,
) -> list[Job]:
    """The runs of these experiments (or of all), seed 0 of every cell before any second seed."""
    for benchmark in benchmarks:
        check_choice("benchmark", benchmark, BENCHMARKS)
    chosen = [entry for name in experiments or EXPERIMENTS for entry in entries(name, profile)]
    wanted = [
        job
        for job in jobs(chosen)
        if (not benchmarks or job.spec.benchmark in benchmarks)
        and (seeds is None or job.spec.seed < seeds)
    ]
    return sorted(wanted, key=lambda job: (job.spec.seed, costs.seconds(job.spec)))


def count_states(planned: Sequence[Job], store: Store) -> dict[str, int]:
    states = Counter(store.state(job.spec, job.probes) for job in planned)
    return {"done": states["done"], "missing": states["missing"], "stale": states["stale"]}


def _attempt(job: Job, device: str, threads: int, folder: Path | None) -> Outcome:
    """One run's failure must not stop the others."""
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        return job, run(
            job.spec,
            device=device,
            threads=threads,
            store=folder,
            probes=job.probes,
            progress=False,
        )
    except EbmlibError as error:
        return job, str(error)
    except (RuntimeError, MemoryError) as error:
        return job, f"{type(error).__name__}: {error}"
    finally:
        log.setLevel(level)


def _on_this_machine(
    missing: Sequence[Job], store: Store, device: str, threads: int, workers: int | None
) -> Iterator[Outcome]:
    is_gpu = resolve_device(device).type == "cuda"
    for name in filter(None, {benchmark_of(job.spec).download for job in missing}):
        cifar.locate(name)  # say now that it is missing, not hours from now
    workers = workers or (1 if is_gpu else max(joblib.cpu_count() // threads, 1))
    parallel = joblib.Parallel(
        min(workers, len(missing)), return_as="generator_unordered", batch_size=1
    )
    attempt = joblib.delayed(_attempt)
    return parallel(attempt(job, device, threads, store.folder) for job in missing)


def _on_cluster(
    missing: Sequence[Job], store: Store, device: str, threads: int, address: str
) -> Iterator[Outcome]:
    """Workers keep their own stores and send records back. Dask reruns a dead worker's job."""
    try:
        import distributed
    except ImportError as error:
        raise EbmlibError("--scheduler needs Dask: pip install 'dask[distributed]'.") from error
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EbmlibError(
            f"no Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        if not client.nthreads():
            log.warning("The scheduler has no workers yet. Start one: dask worker %s", address)
        futures = {
            client.submit(_attempt, job, device, threads, None, priority=-rank, pure=False): job
            for rank, job in enumerate(missing)
        }
        for future in distributed.as_completed(list(futures), loop=client.loop):
            job = futures.pop(future)
            try:
                _, outcome = future.result()
            except Exception as error:  # whatever the cluster raises, the other runs go on
                outcome = f"{type(error).__name__}: {error}"
            if isinstance(outcome, Record):
                store.save(outcome)
            future.release()
            yield job, outcome


def run_all(
    missing: Sequence[Job],
    store: Store,
    *,
    device: str = "auto",
    threads: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Run and store every job. Failures are reported together, once the rest have finished."""
    if scheduler and workers:
        raise InputError("--jobs has no effect with --scheduler: the cluster's workers decide.")
    if not missing:
        return
    store.check_writable()
    if scheduler:
        outcomes = _on_cluster(missing, store, device, threads, scheduler)
    else:
        outcomes = _on_this_machine(missing, store, device, threads, workers)

    failures: list[str] = []
    # Runs differ a thousandfold in length, so progress is counted in estimated cost.
    total, finished, started = costs.total_seconds(job.spec for job in missing), 0.0, time.time()
    layout = "{percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"
    with tqdm(total=total * (1 + 1e-9), bar_format=layout, smoothing=0, disable=None) as bar:
        for number, (job, outcome) in enumerate(outcomes, 1):
            finished += costs.seconds(job.spec)
            left = costs.in_words((time.time() - started) * abs(total / finished - 1))
            if isinstance(outcome, str):
                failures.append(outcome)
                result = "failed"
            else:
                result = "diverged" if outcome.diverged else f"{outcome.accuracy:.2f}%"
            bar.update(costs.seconds(job.spec))
            with bar.external_write_mode(file=sys.stderr):
                log.info(f"[{number}/{len(missing)}] {describe(job.spec)}: {result} ({left} left)")
    if failures:
        causes = " ".join(dict.fromkeys(failures))
        raise EbmlibError(f"{len(failures)} of {len(missing)} runs failed: {causes}")
