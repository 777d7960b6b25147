"""Where a sweep's runs happen: in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from typing import Any

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from ebmlib._experiments.jobs import Job, Outcome
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import describe
from ebmlib._util.errors import EbmlibError, log
from ebmlib._util.isolation import tune_process

Attempt = Callable[[Job], Outcome]
_PATIENCE = 5.0  # seconds between looks at a quiet cluster


def _as_a_worker(work: Attempt, job: Job) -> Outcome:
    tune_process()
    return work(job)


def _follow(sweep: int) -> None:
    """End this worker when the sweep is gone. Ctrl-C is the sweep's to handle."""

    def watch() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(sweep)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _new_worker(threads: int) -> ProcessPoolExecutor:
    limits = {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}
    return ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=limits)


def on_this_machine(
    work: Attempt, jobs: Sequence[Job], workers: int, threads: int
) -> Iterator[Outcome]:
    """Each worker is a pool of its own, since one death breaks a whole pool."""
    waiting, interrupted, idle = deque(jobs), set(), list[ProcessPoolExecutor]()
    running: dict[Future, tuple[Job, ProcessPoolExecutor]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                if not idle:
                    idle.append(_new_worker(threads))
                with suppress(BrokenExecutor):  # it died between two runs
                    pool = idle.pop()
                    running[pool.submit(_as_a_worker, work, waiting[0])] = waiting[0], pool
                    waiting.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    idle.append(pool)
                    yield future.result()
                elif job in interrupted:
                    yield job, "a run's worker died twice. If memory ran out, lower --jobs."
                else:
                    log.warning("The worker of %s died. Another goes on.", describe(job.spec))
                    interrupted.add(job)
                    waiting.appendleft(job)
    finally:
        for pool in (*idle, *(pool for _, pool in running.values())):
            pool.shutdown(kill_workers=True)


def _trouble(workers: Mapping[str, dict], address: str) -> str | None:
    """Why the cluster takes no runs, if that can be told."""
    if not workers:
        return (
            f"The scheduler has no workers. Start one: dask worker {address} "
            "--nthreads 1 --memory-limit 0"
        )
    if paused := sum(worker["status"] == "paused" for worker in workers.values()):
        return (
            f"{paused} of {len(workers)} workers are paused, near their memory limit, and take no "
            "runs. Start them again with --memory-limit 0."
        )
    return None


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError as error:
        raise EbmlibError("--scheduler needs Dask: pip install 'dask[distributed]'.") from error
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EbmlibError(
            f"no Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error


def on_cluster(
    work: Attempt, jobs: Sequence[Job], address: str, deadline: float
) -> Iterator[Outcome]:
    """Workers keep their own stores and send records back. Dask reruns a dead worker's job."""
    client = _connect(address)
    lost = (
        f"the scheduler at {address} was lost. Finished runs are stored; the same command goes on."
    )
    with client:
        futures = {
            client.submit(_as_a_worker, work, job, priority=-rank, pure=False): job
            for rank, job in enumerate(jobs)
        }
        said, look_at = None, 0.0
        while futures:
            time.sleep(0.05)
            for future in [future for future in futures if future.done()]:
                if future.cancelled():
                    raise EbmlibError(lost)
                yield futures.pop(future), _result(future)
            if time.monotonic() > look_at:
                look_at = time.monotonic() + _PATIENCE
                trouble = _trouble(_workers_of(client, lost), address)
                if trouble and trouble != said:
                    log.warning(trouble)
                said = trouble
                if trouble and time.time() > deadline:
                    return


def _result(future: Any) -> Record | str | None:
    """What a finished Dask future holds, or else why it failed."""
    try:
        return future.result()[1]
    except Exception as error:  # whatever the cluster raises, the other runs go on
        return f"{type(error).__name__}: {error}"
    finally:
        future.release()


def _workers_of(client: Any, lost: str) -> Mapping[str, dict]:
    try:
        return client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=60)["workers"]
    except (OSError, AttributeError, RuntimeError) as error:
        raise EbmlibError(lost) from error
