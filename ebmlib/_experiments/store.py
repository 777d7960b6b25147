"""Finished runs as JSON files, and unfinished ones as checkpoints."""

import json
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from ebmlib._experiments.benchmarks import BENCHMARKS
from ebmlib._experiments.datasets import cifar
from ebmlib._experiments.migration import CHECKPOINT_FORMAT, migrate_checkpoint
from ebmlib._experiments.record import Record, from_json, to_json
from ebmlib._experiments.spec import RunSpec, benchmark_of, describe, revisions
from ebmlib._util.errors import EbmlibError, log, warn
from ebmlib._util.files import check_writable, locked, read_tensors, write_atomically, write_tensors
from ebmlib._util.paths import PUBLISHED_RUNS, store_folder

State = Literal["done", "missing", "stale"]
Checkpoint = tuple[Record, dict[str, Tensor]]


def _stem(spec: RunSpec) -> str:
    return f"{spec.benchmark}_{spec.method}_{spec.key[:16]}"


def _published_fingerprint(spec: RunSpec) -> str | None:
    return benchmark_of(spec).published_fingerprint(dict(spec))


def _parse(fields: dict[str, Any], path: Path, spec: RunSpec) -> Record:
    record = from_json(fields, path)
    if record.spec != spec:
        raise ValueError("it holds another run")
    return record


def _is_current(record: Record) -> bool:
    """Whether no part has changed since the run. A record with no digest of code is trusted."""
    wanted = revisions(record.spec)
    if record.revisions == wanted:
        return True
    if record.revisions != {name: wanted[name] for name in wanted if not name.startswith("code/")}:
        return False
    warn(
        f"The stored run {describe(record.spec)} does not say what your method's code was. If you "
        "have edited it since, raise its revision."
    )
    return True


class Store:
    """The user's folder of runs, with the published runs as a second, read-only store.

    A run counts only if it used the data and weights that are on this machine. `as_published`
    waives that, for the pages that report the book's own runs.
    """

    def __init__(self, folder: Path | str | None = None, as_published: bool = False) -> None:
        self.as_published = as_published
        self.folder = Path(folder).expanduser() if folder else store_folder()

    def check_writable(self) -> None:
        check_writable(self.folder, "the store", "Choose another with --store or EBMLIB_STORE.")

    def find(self, spec: RunSpec, probes: Collection[str] = ()) -> Record | None:
        """A stored run that is not stale and has these probes."""
        for record in self._records(spec):
            if _is_current(record) and set(probes) <= record.probes.keys():
                return record
        return None

    def state(self, spec: RunSpec, probes: Collection[str] = ()) -> State:
        """Whether the run is `done`, `missing`, or `stale`: stored, but by older code."""
        if self.find(spec, probes):
            return "done"
        outdated = (not _is_current(record) for record in self._records(spec))
        return "stale" if any(outdated) else "missing"

    def save(self, record: Record) -> None:
        """Store a finished run, and remove its checkpoint."""
        spec = record.spec
        write_atomically(self.folder / f"{_stem(spec)}.json", to_json(record).encode())
        if benchmark_of(spec).download and spec.fingerprint != _published_fingerprint(spec):
            write_atomically(self._fingerprint_note(spec), spec.fingerprint.encode())
        self._checkpoint_path(spec).unlink(missing_ok=True)

    def _fingerprint_note(self, spec: RunSpec) -> Path:
        """Names the user's copy of a data set that differs from ours, so its runs count too."""
        is_apart = benchmark_of(spec).fingerprint != BENCHMARKS[spec.benchmark].fingerprint
        return self.folder / f"{spec.benchmark}{'-pixels' if is_apart else ''}.fingerprint"

    def _fingerprints(self, spec: RunSpec) -> Iterator[str]:
        """The fingerprints under which a stored run counts for this spec."""
        benchmark = benchmark_of(spec)
        if not benchmark.local_fingerprint or spec.fingerprint != _published_fingerprint(spec):
            yield spec.fingerprint
            return
        if self.as_published:
            yield spec.fingerprint
        local = benchmark.local_fingerprint(**benchmark.own_settings(dict(spec)))
        yield local
        if benchmark.download and not cifar.on_disk(benchmark.download):
            with suppress(OSError):  # with no copy here, that of a cluster's workers counts
                noted = self._fingerprint_note(spec).read_text(errors="replace")
                _, plus, weights = local.partition("+")
                yield noted.partition("+")[0] + plus + weights

    def _records(self, spec: RunSpec) -> Iterator[Record]:
        for fingerprint in self._fingerprints(spec):
            wanted = spec.model_copy(update={"fingerprint": fingerprint})
            for folder in (PUBLISHED_RUNS, self.folder):
                if record := self._read(folder / f"{_stem(wanted)}.json", wanted):
                    yield record

    def _read(self, path: Path, spec: RunSpec) -> Record | None:
        """None if the file is missing, or damaged. A damaged one is set aside."""
        try:
            record = _parse(json.loads(path.read_text(encoding="utf-8")), path, spec)
            if not record.diverged and record.accuracy is None:
                raise ValueError("tasks are missing")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise EbmlibError(f"cannot read {path}: {error.strerror}. Check --store.") from error
        except (ValueError, KeyError, TypeError, AttributeError):
            self._set_aside(path)
            return None
        return record

    def _set_aside(self, path: Path) -> None:
        outcome = "ignored"
        if path.parent == self.folder:
            with suppress(OSError):
                outcome = f"set aside as {path.replace(f'{path}.damaged').name}"
        log.warning("%s is cut off or damaged: %s. The run will be recomputed.", path, outcome)

    def claim(self, spec: RunSpec) -> AbstractContextManager[None]:
        """Hold a run against other processes."""
        waiting = f"Another process is running {describe(spec)}. Waiting for it."
        return locked(self.folder / f"{_stem(spec)}.lock", waiting)

    def _checkpoint_path(self, spec: RunSpec) -> Path:
        return self.folder / f"{_stem(spec)}.checkpoint"

    def save_checkpoint(self, record: Record, tensors: dict[str, Tensor]) -> None:
        notes = {"format": str(CHECKPOINT_FORMAT), "record": to_json(record)}
        write_tensors(self._checkpoint_path(record.spec), tensors, notes)

    def discard_checkpoint(self, spec: RunSpec) -> None:
        self._set_aside(self._checkpoint_path(spec))

    def load_checkpoint(self, spec: RunSpec, probes: Collection[str]) -> Checkpoint | None:
        """The run's checkpoint, if it is sound, current, and has these probes."""
        path = self._checkpoint_path(spec)
        if not path.exists():
            return None
        try:
            tensors, notes = read_tensors(path)
            record = _parse(migrate_checkpoint(notes, path), path, spec)
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            self._set_aside(path)
            return None
        if not _is_current(record) or not set(probes) <= record.probes.keys():
            log.warning("%s is from other code or lacks a probe. Starting over.", path)
            return None
        return record, tensors
