"""Which of the papers' runs a sweep covers, and in what order."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ebmlib._experiments import costs
from ebmlib._experiments.benchmarks import BENCHMARKS
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.store import Store
from ebmlib._reproduction.experiments import changed, entries, jobs, usual_experiments
from ebmlib._util.errors import check_choice


def plan(
    experiments: Sequence[str],
    profile: str,
    benchmarks: Sequence[str] = (),
    seeds: int | None = None,
    settings: Mapping[str, Any] = {},
) -> list[Job]:
    """The runs of these experiments (or of all), seed 0 of every cell before any second seed."""
    for benchmark in benchmarks:
        check_choice("benchmark", benchmark, BENCHMARKS)
    names = experiments or usual_experiments()
    chosen = [entry for name in names for entry in entries(name, profile)]
    wanted = [
        job
        for job in jobs(changed(chosen, settings))
        if (not benchmarks or job.spec.benchmark in benchmarks)
        and (seeds is None or job.spec.seed < seeds)
    ]
    return sorted(wanted, key=lambda job: (job.spec.seed, costs.seconds(job.spec)))


def count_states(planned: Sequence[Job], store: Store) -> dict[str, int]:
    states = Counter(store.state(job.spec, job.probes) for job in planned)
    return {"done": states["done"], "missing": states["missing"], "stale": states["stale"]}
