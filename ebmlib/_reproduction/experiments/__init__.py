"""Which runs make up each experiment. `data/experiments.yaml` lists them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ebmlib._config.defaults import Settings
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.spec import RunSpec, benchmark_of, make_spec, with_overrides
from ebmlib._reproduction.data_files import read_yaml
from ebmlib._reproduction.experiments.derived import DERIVED, printed_table
from ebmlib._reproduction.experiments.entry import Entry
from ebmlib._reproduction.experiments.grids import grid_entries
from ebmlib._util.errors import InputError, check_choice

PROFILES = ("smoke", "cpu", "paper")


def _definitions() -> dict[str, Any]:
    return read_yaml("experiments.yaml")["experiments"]


def usual_experiments() -> list[str]:
    """Those that a sweep covers when none is named."""
    return [
        name
        for name, definition in _definitions().items()
        if not (isinstance(definition, dict) and definition.get("only_by_name"))
    ]


def _listed(experiment: str, paper: bool) -> list[Entry]:
    definition = _definitions()[experiment]
    if isinstance(definition, list):
        profile = "paper" if paper else "cpu"
        return [entry for grid in definition for entry in grid_entries(grid, profile)]
    if definition["derived_from"] == "printed cells":
        return printed_table(experiment, paper)
    return list(DERIVED[definition["derived_from"]](paper))


def smoke_for(settings: Settings) -> Settings:
    """What makes a run with these settings take a moment."""
    smoke: Settings = {"iters": 3, "evaluation_limit": 40}
    if "samples" in settings:
        smoke["samples"] = settings["samples"] // 1000
    if settings.get("method") == "gaussian":
        smoke["batch_size"] = 32
    return smoke | ({} if settings.get("network") in ("raw", "pretrained") else {"width": 32})


def entries(experiment: str, profile: str) -> list[Entry]:
    """The experiment's table, cell by cell."""
    check_choice("experiment", experiment, _definitions())
    check_choice("profile", profile, PROFILES)
    found = _listed(experiment, paper=profile == "paper")
    if profile != "smoke":
        return found
    # A smoke test needs no download.
    return [
        replace(entry, settings=entry.settings | smoke_for(entry.settings), seeds=entry.seeds[:2])
        for entry in found
        if not benchmark_of(entry.spec()).download and not entry.is_reference
    ]


def changed(chosen: list[Entry], settings: Mapping[str, Any]) -> list[Entry]:
    """With these settings in every run that takes them."""
    if fixed := settings.keys() & {"seed", "benchmark", "method", "fingerprint"}:
        raise InputError(f"{min(fixed)} is the experiment's own choice. Leave it out.")
    new = [with_overrides(entry.settings, settings) for entry in chosen]
    for name in settings if new else ():
        if all(name in refusals for _, refusals in new):
            raise new[0][1][name]
    return [
        replace(entry, settings=each, is_changed=make_spec(**each) != entry.spec())
        if each != entry.settings
        else entry
        for entry, (each, _) in zip(chosen, new, strict=True)
    ]


def jobs(chosen: list[Entry]) -> list[Job]:
    """Each distinct run once, with all the probes that any entry wants of it."""
    probes: dict[RunSpec, set[str]] = {}
    for entry in chosen:
        for job in entry.jobs():
            probes.setdefault(job.spec, set()).update(job.probes)
    return [Job(spec, tuple(sorted(names))) for spec, names in probes.items()]
