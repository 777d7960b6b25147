"""A run to be made, and all that a worker needs to make it."""

import logging
import pickle
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cloudpickle

from .._base.errors import EbmlibError, InputError, log
from .._base.parts import REGISTRIES
from .._data.datasets import Dataset
from .._runs.record import Record
from .._runs.runner import OutOfTimeError, run_on
from .._runs.spec import RunSpec, approach_of
from .._runs.store import Store


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    probes: tuple[str, ...] = ()
    data: Dataset | None = None


Outcome = tuple[Job, Record | str | None]  # text says why there is no record; None, out of time


def packed_parts(jobs: Iterable[Job]) -> bytes:
    """The user's parts with their code, since a worker may not have the files, or newer ones."""
    used = {item for job in jobs for item in approach_of(job.spec).parts(job.spec).items()}
    own = [(axis, replace(p, code=partial(int, p.code()))) for axis, p in used if p.code]
    modules = {module for _, part in used for module in getattr(part.code, "modules", ())}
    with ExitStack() as stack:
        for module in modules:
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(own)
        except (pickle.PicklingError, TypeError) as error:
            names = ", ".join(repr(part.name) for _, part in own)
            raise InputError(
                f"{names} cannot be sent to workers ({error}). Set jobs to 1."
            ) from error


def attempt(
    job: Job,
    device: str,
    threads: int,
    folder: Path | None,
    deadline: float,
    recompute: bool,
    parts: bytes = b"",
) -> Outcome:
    """One run's failure must not stop the others."""
    if time.time() > deadline:
        return job, None
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        for axis, part in pickle.loads(parts) if parts else ():
            REGISTRIES[axis][part.name] = part
        how = (device, threads, Store(folder), recompute, job.probes, False, deadline)
        return replace(job, data=None), run_on(job.spec, job.data, *how)
    except OutOfTimeError:
        return job, None
    except EbmlibError as error:
        return job, str(error)
    except Exception as error:
        return job, f"{type(error).__name__}: {error}"
    finally:
        log.setLevel(level)
