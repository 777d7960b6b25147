"""`ebmlib.compare`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from .._base.errors import InputError, log
from .._base.parts import Count, checked
from .._base.tensors import resolve_device
from .._benchmarks.custom import CUSTOM
from .._own_data import readers
from .._runs import measures
from .._runs.record import Record
from .._runs.spec import make_spec, without_effect
from .._runs.store import Store
from .batch import run_all
from .jobs import Job

Settings = dict[str, Any]
MEASURES = ("accuracy", "incremental_accuracy", "task_il_accuracy", "bwt", "forgetting")
_MOST_SEEDS = 1000


def _entrant(method: Any) -> tuple[str, Settings]:
    if isinstance(method, Mapping):
        rest = ",".join(f"{name}={method[name]}" for name in method if name != "method")
        return method.get("method", "ebm") + f":{rest}" * bool(rest), dict(method)
    name, _, rest = str(method).partition(":")
    pairs = [pair.partition("=") for pair in re.split(r",(?=[\w-]+=)", rest) if pair]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"write a method as NAME or NAME:FIELD=VALUE,FIELD=VALUE, not {method!r}.")
    return str(method), {"method": name} | {key.replace("-", "_"): value for key, _, value in pairs}


def _entrants(methods: Any, shared: Settings) -> dict[str, Settings]:
    """Each takes the shared settings that have an effect on it."""
    if isinstance(methods, Mapping):
        listed = [(str(name), _entrant(method)[1]) for name, method in methods.items()]
    else:
        listed = [
            _entrant(method) for method in ([methods] if isinstance(methods, str) else methods)
        ]
    if not listed:
        raise InputError("there is no method to compare.")
    if twice := [name for name, times in Counter(name for name, _ in listed).items() if times > 1]:
        raise InputError(f"{twice[0]} is named twice. Keep one.")
    for _, own in listed:
        if fixed := (shared.keys() & {"method", "seed"}) | (own.keys() & {"seed"}):
            raise InputError(f"{min(fixed)} follows from the methods and seeds. Leave it out.")
    idle = {name: set(without_effect(shared | own)) - own.keys() for name, own in listed}
    everywhere = set.intersection(*idle.values())  # these stay, and `RunSpec` refuses them
    for name in idle:
        if left_out := sorted(idle[name] - everywhere):
            log.info("%s does not take %s.", name, ", ".join(left_out))
    return {
        name: {key: shared[key] for key in shared.keys() - (idle[name] - everywhere)} | own
        for name, own in listed
    }


def _seeds(seeds: Any) -> list[int]:
    if (
        isinstance(seeds, Integral)
        and not isinstance(seeds, bool)
        and 0 < int(seeds) <= _MOST_SEEDS
    ):
        return list(range(seeds))
    if (
        isinstance(seeds, Iterable)
        and not isinstance(seeds, str)
        and (chosen := list(dict.fromkeys(seeds)))
    ):
        return chosen
    raise InputError(f"seeds cannot be {seeds!r}: give a count up to {_MOST_SEEDS}, or a list.")


def _row(name: str, record: Record) -> dict[str, Any]:
    return (
        {"method": name, "seed": record.spec.seed}
        | {field: np.nan if record.diverged else getattr(record, field) for field in MEASURES}
        | {"train_seconds": record.train_seconds, "state_mb": measures.state_bytes(record) / 1e6}
        | {"tasks": record.spec.tasks, "iters": record.spec.iters, "diverged": record.diverged}
    )


def _summarised(runs: pd.DataFrame) -> pd.DataFrame:
    by_method = runs.groupby("method", sort=False)
    first = runs[runs.method == runs.method[0]].set_index("seed").accuracy
    leads = (runs.accuracy - runs.seed.map(first)).where(runs.method != runs.method[0])
    paired = leads.groupby(runs.method)
    half = stats.t.ppf(0.975, paired.transform("count") - 1) * paired.transform("sem")
    return runs.assign(
        accuracy_mean=by_method.accuracy.transform("mean"),
        accuracy_sd=by_method.accuracy.transform("std"),
        lead=paired.transform("mean"),
        lead_low=paired.transform("mean") - half,
        lead_high=paired.transform("mean") + half,
    )


def compare(
    methods: Any,
    seeds: int | Iterable[int] = 3,
    data: Any = None,
    *,
    label: str | None = None,
    layout: str | None = None,
    device: str = "auto",
    threads: int = 1,
    store: Path | str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    recompute: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Run several methods over seeds, in parallel and through the store.

    Args:
        methods: A list of names, such as `"cls"` or `"ebm:loss=hinge,margin=2"`, or of dictionaries
            of `RunSpec` fields. A dictionary of those gives them names of your choice.
        seeds: A count, or a list.
        data: Your own, as for `run`. It needs `tasks`.
        jobs: Runs at once; by default one per core.
        scheduler: The address of a Dask scheduler.
        settings: Fields of `RunSpec`, for every method that takes them.

    The other keywords are those of `run`.

    Returns:
        A data frame with one row per run. It has `method`, `seed`, `accuracy`,
        `incremental_accuracy`, `task_il_accuracy`, `bwt`, `forgetting`, `train_seconds`,
        `state_mb`, `tasks`, `iters` and `diverged`. Each row also has its method's `accuracy_mean`
        and `accuracy_sd`, and its `lead` over the first method, paired by seed, with Student's 95%
        interval from `lead_low` to `lead_high`.
    """
    resolve_device(device)
    if jobs is not None:
        jobs = checked("jobs", jobs, Count)
    if data is None and (label or layout):
        raise InputError("label and layout describe your own data. Use them with `data`.")
    if data is not None and settings.setdefault("benchmark", CUSTOM.name) != CUSTOM.name:
        raise InputError("there is both a benchmark and your own data. Keep one.")
    source, planned = readers.Source(data, layout, label, device, threads), []
    chosen = _seeds(seeds)
    for name, own in _entrants(methods, settings).items():
        if data is None:
            spec, dataset = make_spec(**own), None
        else:
            spec, dataset = source.prepare(**{key: own[key] for key in own.keys() - {"benchmark"}})
        for seed in chosen:
            seeded = spec.model_copy(update={"seed": make_spec(seed=seed).seed})
            planned.append((name, Job(seeded, data=dataset)))

    where = Store(store)
    distinct = {job.spec: job for _, job in planned}.values()
    missing = [job for job in distinct if recompute or not where.find(job.spec)]
    how = {"device": device, "threads": threads, "workers": jobs, "scheduler": scheduler}
    fresh = run_all(missing, where, recompute=recompute, **how)  # type: ignore[arg-type]
    records = [(name, fresh.get(job.spec) or where.find(job.spec)) for name, job in planned]
    return _summarised(pd.DataFrame([_row(name, record) for name, record in records if record]))
