"""What each command does, and what it prints."""

import json
import sys
from argparse import Namespace

from .._base.errors import InputError, log
from .._base.files import check_writable, write_tensors
from .._base.host import isolated
from .._base.paths import data_folder
from .._base.tensors import resolve_device
from .._benchmarks.cifar import CIFAR10
from .._data import pretraining
from .._papers.claims import cell_claims, word_claims
from .._papers.figure_claims import figure_claims
from .._papers.sweep import count_states, plan
from .._runs import costs, summary
from .._runs.record import provenance
from .._runs.runner import run_on
from .._runs.spec import benchmark_of, describe, make_spec, task_names
from .._runs.store import Store
from .._studies.batch import run_all
from .._studies.jobs import Job
from .settings import settings_of

_FLAGS = ("benchmark", "objective", "stream", "tasks", "iters", "backbone")


def run(arguments: Namespace) -> None:
    settings, store = settings_of(arguments, *_FLAGS, "method", "seed"), Store(arguments.store)
    resolve_device(arguments.device)
    if arguments.plot:
        summary.check_plot_path(arguments.plot)
    if arguments.data:
        from .._own_data.readers import Source

        how = (arguments.layout, arguments.label, arguments.device, arguments.threads)
        spec, data = Source(arguments.data, *how).prepare(**settings)
    elif arguments.layout or arguments.label:
        raise InputError("--layout and --label describe your own data. Use them with --data.")
    else:
        spec, data = make_spec(**settings), None
    if (benchmark := benchmark_of(spec)).advice and (
        said := benchmark.advice(**benchmark.chosen(spec))
    ):
        log.info(said)
    if arguments.store:
        store.check_writable()
    probes = ["loss"] if arguments.plot and spec.loss else []
    if probes and not arguments.recompute and store.find(spec) and not store.find(spec, probes):
        log.info("The stored run has no training loss to draw. Add --recompute for that.")
        probes = []
    record = run_on(
        spec, data, arguments.device, arguments.threads, store, arguments.recompute, probes
    )
    names = task_names(spec, data.classes if data else None)
    if arguments.json:
        fields = record.model_dump(mode="json", exclude={"probes"})
        print(
            json.dumps(fields | {"task_classes": names} | ({"data": data.as_read} if data else {}))
        )
    else:
        print(summary.as_text(record, names))
        if data:
            print(summary.what_was_read(data.as_read))
    if arguments.plot:
        summary.save_plot(record, names, arguments.plot)


def compare(arguments: Namespace) -> None:
    from .._studies import comparison, reports

    keywords = ("data", "label", "layout", "device", "threads", "store", "jobs", "scheduler")
    settings = settings_of(arguments, *_FLAGS, *keywords, "seeds", "recompute")
    if arguments.plot:
        summary.check_plot_path(arguments.plot)
    frame = comparison.compare(arguments.method, **settings)
    if arguments.json:
        print(frame.to_json(orient="records", indent=1, double_precision=15))
    else:
        form = reports.as_csv if arguments.csv else reports.as_latex if arguments.latex else None
        print((form or reports.as_text)(frame))
    if arguments.plot:
        reports.save_plot(frame, arguments.plot)


def _planned(arguments: Namespace) -> list[Job]:
    chosen = (arguments.experiments, arguments.profile, arguments.benchmark, arguments.seeds)
    return plan(*chosen, settings_of(arguments))


def sweep(arguments: Namespace) -> None:
    store, planned = Store(arguments.store), _planned(arguments)
    missing = [job for job in planned if not store.find(job.spec, job.probes)]
    cost = costs.in_words(costs.pace() * costs.total_seconds(job.spec for job in missing))
    summary = f"{len(missing)} of {len(planned)} runs to do, about {cost} on one core."
    if arguments.dry_run:
        for job in missing:
            print(
                f"{costs.in_words(costs.pace() * costs.seconds(job.spec)):>8}  {describe(job.spec)}"
            )
        print(summary)
        return
    log.info(summary)
    run_all(
        missing,
        store,
        device=arguments.device,
        threads=arguments.threads,
        workers=arguments.jobs,
        scheduler=arguments.scheduler,
        minutes=arguments.minutes,
    )


def status(arguments: Namespace) -> None:
    counts = count_states(_planned(arguments), Store(arguments.store))
    in_words = ", ".join(f"{number} {state}" for state, number in counts.items())
    print(json.dumps(counts) if arguments.json else f"Profile {arguments.profile}: {in_words}.")


def claims(arguments: Namespace) -> None:
    store = Store(arguments.store)
    found = cell_claims(store)
    if arguments.json:
        print(json.dumps([claim.as_dict() for claim in found], indent=1))
        return
    print(f"{'paper':10} table {'row':26} {'column':18} published measured seeds verdict")
    for claim in found:
        cell, mean = claim.cell, claim.result.mean
        print(
            f"{cell.paper:10} {cell.table:5} {cell.row:26} {cell.column:18} {cell.accuracy:9.2f} "
            f"{'-' if mean is None else format(mean, '.2f'):>8} "
            f"{len(claim.result.accuracies):5} {claim.verdict}{claim.result.warning}"
            + f" (cause {claim.cause_status})" * bool(claim.cause)
            + " (our convolutions)" * claim.result.entry.has_our_convolutions
        )
    print()
    for statement in (*word_claims(store), *figure_claims(store)):
        side = f", {statement.direction}" * (statement.verdict == "indicative")
        print(f"{statement.text}: {statement.verdict}{side} ({statement.evidence})")


def book(arguments: Namespace) -> None:
    from . import site

    page = site.build(
        arguments.chapters, arguments.profile, arguments.out, arguments.self_contained
    )
    print(f"Open {page}")


def bench(arguments: Namespace) -> None:
    from .bench import in_words, measure

    device, found = resolve_device(arguments.device), []
    with isolated(device, arguments.threads):
        machine = provenance(device)
        for case in measure(arguments.cases, arguments.rounds, device):
            found.append(case)
            print(in_words(case), file=sys.stderr if arguments.json else sys.stdout, flush=True)
    if arguments.json:
        print(
            json.dumps({"machine": machine, "rounds": arguments.rounds, "cases": found}, indent=1)
        )


def pretrain(arguments: Namespace) -> None:
    path = arguments.out or data_folder() / pretraining.FILE_NAME
    device = resolve_device(arguments.device)
    if path.is_dir():
        raise InputError(f"--out {path} is a folder. Name a file.")
    check_writable(path.parent, "the folder", "Choose another with --out.")
    with isolated(device, arguments.threads):
        data, _ = CIFAR10.make()
        weights, notes = pretraining.pretrain(data, arguments.epochs, 0, device, arguments.bfloat16)
    write_tensors(path, weights, notes)
    print(f"CIFAR-10 test accuracy {notes['cifar10_accuracy']}%. Wrote {path}.")
