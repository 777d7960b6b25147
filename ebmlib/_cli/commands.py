"""What each command does, and what it prints."""

import json
import sys
from argparse import Namespace

from ebmlib._cli.settings import settings_of
from ebmlib._experiments import costs, summary
from ebmlib._experiments.batch import run_all
from ebmlib._experiments.benchmarks.cifar import CIFAR10
from ebmlib._experiments.datasets import pretraining
from ebmlib._experiments.jobs import Job
from ebmlib._experiments.record import Record, provenance
from ebmlib._experiments.runner import find_or_train
from ebmlib._experiments.spec import benchmark_of, describe, make_spec, task_names
from ebmlib._experiments.store import Store
from ebmlib._reproduction.claims import cell_claims, word_claims
from ebmlib._reproduction.figure_claims import figure_claims
from ebmlib._reproduction.sweep import count_states, plan
from ebmlib._util.errors import InputError, log
from ebmlib._util.files import check_writable, write_tensors
from ebmlib._util.isolation import isolated
from ebmlib._util.paths import data_folder
from ebmlib._util.tensors import resolve_device

_FLAGS = ("benchmark", "objective", "stream", "tasks", "iters", "backbone")


def run(arguments: Namespace) -> None:
    """Train one model or find its stored record, and print it."""
    settings, store = settings_of(arguments, *_FLAGS, "method", "seed"), Store(arguments.store)
    resolve_device(arguments.device)
    if arguments.plot:
        summary.check_plot_path(arguments.plot)
    if arguments.data:
        from ebmlib._experiments.own_data import DataSource

        how = (arguments.layout, arguments.label, arguments.device, arguments.threads)
        spec, data = DataSource(arguments.data, *how).prepare(**settings)
    elif arguments.layout or arguments.label:
        raise InputError("--layout and --label describe your own data. Use them with --data.")
    else:
        spec, data = make_spec(**settings), None
    benchmark = benchmark_of(spec)
    if benchmark.advice and (advice := benchmark.advice(**benchmark.own_settings(dict(spec)))):
        log.info(advice)
    if arguments.store:
        store.check_writable()
    probes = ["loss"] if arguments.plot and spec.loss else []
    if probes and not arguments.recompute and store.find(spec) and not store.find(spec, probes):
        log.info("The stored run has no training loss to draw. Add --recompute for that.")
        probes = []
    record = find_or_train(
        spec,
        data,
        store,
        device=arguments.device,
        threads=arguments.threads,
        recompute=arguments.recompute,
        probes=probes,
    )
    names = task_names(spec, data.classes if data else None)
    _print_run(record, names, data.summary if data else None, arguments.json)
    if arguments.plot:
        summary.save_plot(record, names, arguments.plot)


def _print_run(record: Record, names: list[list[str]], data: dict | None, as_json: bool) -> None:
    if as_json:
        fields = record.model_dump(mode="json", exclude={"probes"}) | {"task_classes": names}
        print(json.dumps(fields | ({"data": data} if data else {})))
        return
    print(summary.as_text(record, names))
    if data:
        print(summary.what_was_read(data))


def compare(arguments: Namespace) -> None:
    """Run several methods over seeds, and print their table."""
    from ebmlib._experiments import comparison, reports

    keywords = ("data", "label", "layout", "device", "threads", "store", "jobs", "scheduler")
    settings = settings_of(arguments, *_FLAGS, *keywords, "seeds", "recompute")
    if arguments.plot:
        summary.check_plot_path(arguments.plot)
    frame = comparison.compare(arguments.method, **settings)
    if arguments.json:
        print(frame.to_json(orient="records", indent=1, double_precision=15))
    elif arguments.csv:
        print(reports.as_csv(frame))
    else:
        print(reports.as_latex(frame) if arguments.latex else reports.as_text(frame))
    if arguments.plot:
        reports.save_plot(frame, arguments.plot)


def _planned(arguments: Namespace) -> list[Job]:
    chosen = (arguments.experiments, arguments.profile, arguments.benchmark, arguments.seeds)
    return plan(*chosen, settings_of(arguments))


def sweep(arguments: Namespace) -> None:
    """Run what the named experiments lack, or list it."""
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
    """Count the experiments' done, missing and stale runs."""
    counts = count_states(_planned(arguments), Store(arguments.store))
    in_words = ", ".join(f"{number} {state}" for state, number in counts.items())
    print(json.dumps(counts) if arguments.json else f"Profile {arguments.profile}: {in_words}.")


def claims(arguments: Namespace) -> None:
    """Print the verdict on each published number and statement."""
    store = Store(arguments.store)
    found = cell_claims(store)
    if arguments.json:
        print(json.dumps([claim.as_dict() for claim in found], indent=1))
        return
    print(f"{'paper':10} table {'row':26} {'column':18} published measured seeds verdict")
    for claim in found:
        cell, mean = claim.cell, claim.result.mean
        cause = f" (cause {claim.cause_status})" if claim.cause else ""
        features = " (our convolutions)" if claim.result.entry.has_our_convolutions else ""
        print(
            f"{cell.paper:10} {cell.table:5} {cell.row:26} {cell.column:18} {cell.accuracy:9.2f} "
            f"{'-' if mean is None else format(mean, '.2f'):>8} "
            f"{len(claim.result.accuracies):5} {claim.verdict}{claim.result.warning}"
            f"{cause}{features}"
        )
    print()
    for statement in (*word_claims(store), *figure_claims(store)):
        side = f", {statement.direction}" if statement.verdict == "indicative" else ""
        print(f"{statement.text}: {statement.verdict}{side} ({statement.evidence})")


def book(arguments: Namespace) -> None:
    """Execute the chapters and build the site."""
    from ebmlib._reproduction import site

    page = site.build(
        arguments.chapters, arguments.profile, arguments.out, arguments.self_contained
    )
    print(f"Open {page}")


def bench(arguments: Namespace) -> None:
    """Time each case, and print it as soon as it ends."""
    from ebmlib._reproduction.bench.cases import in_words, measure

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
    """Train the CIFAR-100 convolutions, and write their weights."""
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
