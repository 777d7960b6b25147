"""From a spec to a record: look in the store, and train only what it lacks."""

import math
from collections.abc import Collection

import torch

from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.probes import check_probe
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import RunSpec, benchmark_of
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import Callback, TrainingRun
from ebmlib._util.errors import log
from ebmlib._util.isolation import check_threads, isolated
from ebmlib._util.tensors import CPU, resolve_device


def load_benchmark(spec: RunSpec, device: torch.device = CPU) -> tuple[Dataset, str]:
    """The spec's data and their fingerprint. A backbone computes its features on the device."""
    load = benchmark_of(spec).with_settings(dict(spec)).bind()
    return load(device=device) if spec.backbone else load()


def _with_its_data(spec: RunSpec, device: torch.device) -> tuple[RunSpec, Dataset]:
    """The spec under the fingerprint of the data that are really here."""
    data, fingerprint = load_benchmark(spec, device)
    if not fingerprint.startswith(spec.fingerprint):
        log.warning(
            f"Your {spec.benchmark} has fingerprint {fingerprint}, not {spec.fingerprint}. Its "
            "runs are stored apart and may differ."
        )
    return spec.model_copy(update={"fingerprint": fingerprint}), data


def find_or_train(
    spec: RunSpec,
    data: Dataset | None,
    store: Store,
    *,
    device: str,
    threads: int = 1,
    recompute: bool = False,
    probes: Collection[str] = (),
    progress: bool = True,
    deadline: float = math.inf,
    callback: Callback | None = None,
) -> Record:
    """The stored record, or else a new one, which is then stored. `data` is a user's own."""
    where = resolve_device(device)
    check_threads(threads)
    probes = [probes] if isinstance(probes, str) else probes
    for name in probes:
        check_probe(name, spec)

    def stored() -> Record | None:
        record = None if recompute else store.find(spec, probes)
        if record:
            log.info("This run is already stored. Add --recompute to train it again.")
        return record

    if record := stored():
        return record
    store.check_writable()
    with isolated(where, threads):
        if data is None:
            spec, data = _with_its_data(spec, where)
        with store.claim(spec):
            if record := stored():  # another process may have finished it while we waited
                return record
            if store.state(spec) == "stale":
                log.warning(
                    "The stored run is from before a part's code or revision changed. Training "
                    "again."
                )
            # Replacing a record must not lose the probes that it held.
            earlier = store.find(spec)
            wanted = {*probes, *(earlier.probes if earlier else ())}
            training = TrainingRun(spec, data, where, wanted)
            record = training.finish(store, progress, deadline, callback)
            store.save(record)
    return record
