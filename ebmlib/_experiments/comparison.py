"""`ebmlib.compare`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ebmlib._config.defaults import Settings
from ebmlib._experiments.batch import run_all
from ebmlib._experiments.benchmarks.custom import CUSTOM
from ebmlib._experiments.intervals import paired_interval
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.own_data import DataSource
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import make_spec, without_effect
from ebmlib._experiments.store import Store
from ebmlib._util.errors import InputError, log
from ebmlib._util.tensors import resolve_device
from ebmlib._util.validation import PositiveInt, checked

MEASURES = ("accuracy", "incremental_accuracy", "task_il_accuracy", "bwt", "forgetting")
_MOST_SEEDS = 1000


def _named_method(method: Any) -> tuple[str, Settings]:
    """The name and settings of one item of `methods`."""
    if isinstance(method, Mapping):
        rest = ",".join(f"{name}={method[name]}" for name in method if name != "method")
        name = method.get("method", "ebm")
        return f"{name}:{rest}" if rest else name, dict(method)
    name, _, rest = str(method).partition(":")
    pairs = [pair.partition("=") for pair in re.split(r",(?=[\w-]+=)", rest) if pair]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"write a method as NAME or NAME:FIELD=VALUE,FIELD=VALUE, not {method!r}.")
    return str(method), {"method": name} | {key.replace("-", "_"): value for key, _, value in pairs}


def _named_methods(methods: Any, shared: Settings) -> dict[str, Settings]:
    """Each method's settings by its name, with the shared ones that have an effect on it."""
    if isinstance(methods, Mapping):
        listed = [(str(name), _named_method(method)[1]) for name, method in methods.items()]
    else:
        listed = [
            _named_method(method) for method in ([methods] if isinstance(methods, str) else methods)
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
    is_count = isinstance(seeds, Integral) and not isinstance(seeds, bool)
    if is_count and 0 < int(seeds) <= _MOST_SEEDS:
        return list(range(seeds))
    is_list = isinstance(seeds, Iterable) and not isinstance(seeds, str)
    if is_list and (chosen := list(dict.fromkeys(seeds))):
        return chosen
    raise InputError(f"seeds cannot be {seeds!r}: give a count up to {_MOST_SEEDS}, or a list.")


def _row(name: str, record: Record) -> dict[str, Any]:
    return (
        {"method": name, "seed": record.spec.seed}
        | {field: np.nan if record.diverged else getattr(record, field) for field in MEASURES}
        | {"train_seconds": record.train_seconds, "state_mb": (record.state_bytes or 0) / 1e6}
        | {"tasks": record.spec.tasks, "iters": record.spec.iters, "diverged": record.diverged}
    )


def _summarised(runs: pd.DataFrame) -> pd.DataFrame:
    """With each method's mean, and its lead over the first method, in each of its rows."""
    by_method = runs.groupby("method", sort=False).accuracy
    runs = runs.assign(
        accuracy_mean=by_method.transform("mean"),
        accuracy_sd=by_method.transform("std"),
        lead=np.nan,
        lead_low=np.nan,
        lead_high=np.nan,
    )
    first, *others = (rows for _, rows in runs.groupby("method", sort=False))
    for rows in others:
        leads = (rows.accuracy - rows.seed.map(first.set_index("seed").accuracy)).dropna()
        runs.loc[rows.index, "lead"] = leads.mean()
        if len(leads) > 1:
            runs.loc[rows.index, ["lead_low", "lead_high"]] = paired_interval(leads.tolist())
    return runs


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
        jobs = checked("jobs", jobs, PositiveInt)
    if data is None and (label or layout):
        raise InputError("label and layout describe your own data. Use them with `data`.")
    if data is not None and settings.setdefault("benchmark", CUSTOM.name) != CUSTOM.name:
        raise InputError("there is both a benchmark and your own data. Keep one.")
    source, planned = DataSource(data, layout, label, device, threads), []
    chosen = _seeds(seeds)
    for name, own in _named_methods(methods, settings).items():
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
    fresh = run_all(
        missing,
        where,
        device=device,
        threads=threads,
        workers=jobs,
        scheduler=scheduler,
        recompute=recompute,
    )
    records = [(name, fresh.get(job.spec) or where.find(job.spec)) for name, job in planned]
    return _summarised(pd.DataFrame([_row(name, record) for name, record in records if record]))
