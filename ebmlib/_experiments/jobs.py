"""A run to be made, and all that a worker needs to make it."""

import copy
import logging
import pickle
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType

import cloudpickle

from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.record import Record
from ebmlib._experiments.runner import find_or_train
from ebmlib._experiments.spec import RunSpec, parts_of
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import OutOfTimeError
from ebmlib._util.errors import EbmlibError, InputError, log
from ebmlib._util.parts import REGISTRIES


@dataclass(frozen=True)
class Job:
    """A spec, the probes to take, and the data if it is a user's."""

    spec: RunSpec
    probes: tuple[str, ...] = ()
    data: Dataset | None = None


Outcome = tuple[Job, Record | str | None]  # text says why there is no record; None, out of time


def packed_parts(jobs: Iterable[Job]) -> bytes:
    """The user's parts with their code, since a worker may not have the files, or newer ones."""
    used = {item for job in jobs for item in parts_of(job.spec).items()}
    own, modules = [], set[ModuleType]()
    for kind, part in used:
        if part.code_digest:
            modules |= getattr(part.code_digest, "modules", set())
            frozen = copy.copy(part)
            frozen.code_digest = partial(int, part.code_digest())  # as it is here, and now
            own.append((kind, frozen))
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
    """Make one run, in a worker or here. Its failure must not stop the others."""
    if time.time() > deadline:
        return job, None
    level = log.level
    log.setLevel(logging.WARNING)
    try:
        for kind, part in pickle.loads(parts) if parts else ():
            REGISTRIES[kind][part.name] = part
        record = find_or_train(
            job.spec,
            job.data,
            Store(folder),
            device=device,
            threads=threads,
            recompute=recompute,
            probes=job.probes,
            progress=False,
            deadline=deadline,
        )
        return replace(job, data=None), record
    except OutOfTimeError:
        return job, None
    except EbmlibError as error:
        return job, str(error)
    except Exception as error:
        return job, f"{type(error).__name__}: {error}"
    finally:
        log.setLevel(level)
