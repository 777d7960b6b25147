"""Which runs make up each experiment, under each profile."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._base.errors import InputError, check_choice
from ..._runs.spec import RunSpec, benchmark_of, make_spec, taking
from ..._studies.jobs import Job
from ..cells import Settings
from . import beyond, controls, printed
from .entry import Entry

PROFILES = ("smoke", "cpu", "paper")
EXPERIMENTS = printed.EXPERIMENTS | controls.EXPERIMENTS | beyond.EXPERIMENTS


def smoke_for(settings: Settings) -> Settings:
    """What makes a run with these settings take a moment."""
    smoke: Settings = {"iters": 3, "evaluation_limit": 40}
    if "samples" in settings:
        smoke["samples"] = settings.get("samples", 1_000_000) // 1000
    if settings.get("method") == "gaussian":
        smoke["batch_size"] = 32
    return smoke | ({} if settings.get("network") in ("raw", "pretrained") else {"width": 32})


def entries(experiment: str, profile: str) -> list[Entry]:
    check_choice("experiment", experiment, EXPERIMENTS)
    check_choice("profile", profile, PROFILES)
    found = list(EXPERIMENTS[experiment](profile == "paper"))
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
    new = [taking(entry.settings, settings) for entry in chosen]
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
