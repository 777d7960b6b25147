"""A chapter's parameters, and the runs that follow from them."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
import yaml
from pydantic import BaseModel, Field, ValidationError, create_model, field_validator

from ebmlib._experiments import costs
from ebmlib._experiments.benchmarks import BENCHMARKS
from ebmlib._experiments.record import Record
from ebmlib._experiments.run import run
from ebmlib._experiments.runner import find_or_train
from ebmlib._experiments.spec import (
    RunSpec,
    benchmark_of,
    make_spec,
    task_names,
    with_overrides,
    without_effect,
)
from ebmlib._experiments.store import Store
from ebmlib._reproduction.experiments import Entry, changed, entries, jobs, smoke_for
from ebmlib._reproduction.experiments.entry import without_spare_references
from ebmlib._reproduction.results import Result, stored
from ebmlib._util.errors import EbmlibError, InputError, check_choice, count
from ebmlib._util.isolation import tune_process
from ebmlib._util.tensors import resolve_device
from ebmlib._util.validation import Seed, explain
from ebmlib.book import tables
from ebmlib.book._style import use_style
from ebmlib.book._text import Markdown, say, show


class _Parameters(BaseModel):
    profile: Literal["smoke", "cpu", "paper"]
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)] | None
    iters: Annotated[int, Field(gt=0)] | None
    device: Literal["auto", "cpu", "cuda"]
    recompute: bool
    budget_minutes: Annotated[float, Field(ge=0)]
    settings: dict[str, Any] | None

    @field_validator("settings", mode="before")
    @classmethod
    def _as_mapping(cls, value: Any) -> Any:
        if isinstance(value, str):
            with suppress(yaml.YAMLError):
                return None if value == "None" else yaml.safe_load(value)
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_for_numbers(cls, value: Any, info: Any) -> Any:
        values = value if isinstance(value, list | tuple) else [value]
        is_flag = cls.model_fields[info.field_name].annotation is bool
        if not is_flag and any(isinstance(item, bool) for item in values):
            raise InputError(f"{info.field_name} cannot be {value}.")
        return value

    @field_validator("seeds", "benchmarks", mode="before", check_fields=False)
    @classmethod
    def _as_list(cls, value: Any, info: Any) -> Any:
        """Papermill's -p passes a list as text. A bare number of seeds counts from seed 0."""
        if isinstance(value, str) and value not in ("None", "null"):
            with suppress(yaml.YAMLError):
                is_list = value.isdecimal() or value.startswith("[")
                value = yaml.safe_load(value if is_list else f"[{value.strip('()')}]")
        if info.field_name == "seeds" and type(value) is int:
            if not 0 < value <= 1000:
                raise InputError(f"seeds cannot be {value}: give a count up to 1000, or a list.")
            return range(value)
        return None if value in ("None", "null") else value


def _injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """Papermill only warns about a mistyped name. Its cell is in IPython's history: read it."""
    cells = [cell for cell in namespace.get("In", ()) if cell.startswith("# Parameters\n")]
    return re.findall(r"^(?!PAPERMILL_)(\w+) = ", "\n".join(cells), flags=re.MULTILINE)


class Results(list[Result]):
    """An experiment's results. Index by row, or by (row, column)."""

    def at(self, row: str, column: str | None = None) -> Result:
        return next(r for r in self if r.entry.row == row and column in (None, r.entry.column))

    def where(self, *columns: str) -> "Results":
        return Results(result for result in self if result.entry.column in columns)


class Chapter:
    """Checks the parameters in `namespace`: those that all chapters have, and `own` (by type)."""

    def __init__(self, namespace: Mapping[str, Any], **own: Any) -> None:
        fields: dict[str, Any] = {name: (kind, ...) for name, kind in own.items()}
        model = create_model("Parameters", __base__=_Parameters, **fields)
        for name in _injected_names(namespace):
            check_choice("parameter", name, model.model_fields)
        namespace = {"settings": None, **namespace}
        try:
            self._parameters = model(**{name: namespace[name] for name in model.model_fields})
        except ValidationError as error:
            raise InputError(f"parameter {explain(error)}") from None
        resolve_device(self.device)
        self._benchmarks = getattr(self._parameters, "benchmarks", None)
        for name in self._benchmarks or ():
            check_choice("name in benchmarks", name, BENCHMARKS)
        self.settings = self._parameters.settings or {}
        changed([], self.settings)
        without_effect(self.settings | {"network": None})  # which names an unknown field
        self._is_strict = self.is_published and not self._benchmarks
        self._used: set[RunSpec] = set()
        self._spent, self._store = 0.0, Store(as_published=self.is_published)
        self._fresh: dict[RunSpec, Record] = {}
        torch.set_num_threads(1)  # as in the published runs; chapters also run side by side
        tune_process()
        use_style()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parameters, name)

    @property
    def is_published(self) -> bool:
        """Whether the parameters are those of the published book."""
        return self.profile == "cpu" and not (
            self.seeds or self.iters or self.recompute or self.settings
        )

    def results(self, *experiments: str, allow_gaps: bool = False) -> Any:
        """The `Results` of each experiment, after training what the stores lack.

        With `allow_gaps`, the published book shows a missing run as not run, and trains nothing.
        """
        groups = [self._entries(name) for name in experiments]
        each = iter(changed([entry for group in groups for entry in group], self.settings))
        chosen = [[next(each) for _ in group] for group in groups]
        self._used |= {job.spec for group in chosen for job in jobs(group)}
        if not (allow_gaps and self.is_published):
            self._train([entry for group in chosen for entry in group])
        found = [Results(map(self._collect, group)) for group in chosen]
        return found[0] if len(found) == 1 else found

    def changes(self, method: str) -> dict[str, Any]:
        """What the parameters change in a run of this method. The run is charged to the budget."""
        settings, _ = with_overrides(self._scheduled({"method": method}), self.settings)
        self.spend(costs.seconds(make_spec(**settings)), 1)
        return {name: settings[name] for name in settings.keys() - {"method"}}

    def sizes(self, **usual: Any) -> list[Any]:
        """The `iters`, `width` or `lr` of a live cell, unless a parameter says otherwise."""
        smoke = smoke_for({}) if self.profile == "smoke" else {}
        given = smoke | ({"iters": self.iters} if self.iters else {}) | self.settings
        spec = make_spec(**{name: given.get(name, usual[name]) for name in usual})
        if "iters" in usual and spec.iters > usual["iters"]:
            self.spend(costs.seconds(spec), 1)
        return [getattr(spec, name) for name in usual]

    @property
    def seed(self) -> int:
        """Of the live cells."""
        return self.seeds[0] if self.seeds else 0

    @contextmanager
    def finding(self, is_quiet: bool = False) -> Iterator[None]:
        """Prose with the assertions that it rests on. In the published book they must hold."""
        try:
            yield
        except Exception:  # other runs may fail an assertion, or lack what it names
            if self._is_strict:
                raise
            if not is_quiet:
                show("*The published book draws a conclusion here that these runs do not support.*")

    def check(self) -> AbstractContextManager[None]:
        """The same for a caption, or for a live result that other parameters may well change."""
        return self.finding(is_quiet=True)

    def verdicts(self, *beginnings: str) -> Markdown:
        if self.settings:
            return say("Runs with changed settings earn no verdict.")
        return tables.statements(*beginnings)

    def cost(self) -> Markdown:
        if not self._used:
            return say("This page uses no stored run.")
        seconds = math.fsum(map(costs.seconds, self._used))
        needs_cifar = any(benchmark_of(spec).download for spec in self._used)
        needs = " It needs CIFAR." if needs_cifar else ""
        return say(
            f"This page uses {count(len(self._used), 'stored run')}. With `recompute`, training "
            f"them again takes about {costs.in_words(seconds)} on one core.{needs}"
        )

    def run_on_file(
        self, path: Path | str, label: str | None = None, **settings: Any
    ) -> tuple[Record, list[list[str]]]:
        """What `ebmlib run --data` does. Also returns the classes of each task."""
        from ebmlib._experiments.own_data import DataSource

        source = DataSource(path, label=label)
        spec, data = source.prepare(**self._scheduled(settings) | self.settings)
        if self.recompute or not self._store.find(spec):
            self.spend(costs.seconds(spec), 1)
        record = find_or_train(
            spec, data, self._store, device=self.device, recompute=self.recompute
        )
        return record, task_names(spec, data.classes)

    def _scheduled(self, settings: dict[str, Any]) -> dict[str, Any]:
        smoke = smoke_for(settings) if self.profile == "smoke" else {}
        return smoke | settings | ({"iters": self.iters} if self.iters else {})

    def spend(self, seconds: float, runs: int) -> None:
        """Say what some runs will cost, or stop if the budget does not cover them."""
        self._spent += (seconds := seconds * costs.pace())
        cost = f"{count(runs, 'run')} to train, about {costs.in_words(seconds)} on one core"
        if self._spent > 60 * self.budget_minutes:
            raise EbmlibError(
                f"{cost}, but budget_minutes is {self.budget_minutes:g}. Raise it to "
                f"{math.ceil(self._spent / 60)} or more, or ask for fewer seeds or iters."
            )
        if not self.is_published:
            print(f"{cost}.")

    def _entries(self, experiment: str) -> list[Entry]:
        chosen = []
        for entry in entries(experiment, self.profile):
            if self._benchmarks and entry.spec().benchmark not in self._benchmarks:
                continue
            settings = self._scheduled(entry.settings)
            seeds = tuple(dict.fromkeys(self.seeds or entry.seeds))
            chosen.append(replace(entry, settings=settings, seeds=seeds))
        return without_spare_references(chosen)

    def _train(self, chosen: list[Entry]) -> None:
        missing = [
            job
            for job in jobs(chosen)
            if (self.recompute and job.spec not in self._fresh)
            or not self._store.find(job.spec, job.probes)
        ]
        if missing:
            self.spend(costs.total_seconds(job.spec for job in missing), len(missing))
        for job in missing:
            self._fresh[job.spec] = run(
                job.spec, device=self.device, recompute=self.recompute, probes=job.probes
            )

    def _collect(self, entry: Entry) -> Result:
        if self.recompute:
            return Result(entry, [self._fresh[job.spec] for job in entry.jobs()])
        return stored(entry, self._store)
