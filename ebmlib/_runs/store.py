"""Finished runs as JSON files, and unfinished ones as checkpoints."""

import json
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Literal

from torch import Tensor

from .._base.errors import EbmlibError, log, notice
from .._base.files import check_writable, held, read_tensors, write_atomically, write_tensors
from .._base.paths import PUBLISHED_RUNS, store_folder
from .._benchmarks.benchmark import BENCHMARKS
from .._data import cifar
from .record import FORMAT, Record, from_json, to_json
from .spec import RunSpec, benchmark_of, describe, revisions

State = Literal["done", "missing", "stale"]
Checkpoint = tuple[Record, dict[str, Tensor]]

CHECKPOINT_FORMAT = 2  # 1 has no checksum


def _stem(spec: RunSpec) -> str:
    return f"{spec.benchmark}_{spec.method}_{spec.key[:16]}"


def _usual(spec: RunSpec) -> str | None:
    return benchmark_of(spec).usual_fingerprint(dict(spec))


def _refuse_newer(path: Path, found: object, known: int) -> None:
    if isinstance(found, int) and found > known:
        raise EbmlibError(f"{path} has format {found}, from a newer ebmlib. Upgrade to read it.")


def _parse(text: str, path: Path, spec: RunSpec) -> Record:
    fields = json.loads(text)
    _refuse_newer(path, fields["format"], FORMAT)
    record = from_json(fields)
    if record.spec != spec:
        raise ValueError("it holds another run")
    return record


def _is_current(record: Record) -> bool:
    wanted = revisions(record.spec)
    if record.revisions == wanted:
        return True
    if record.revisions != {name: wanted[name] for name in wanted if not name.startswith("code/")}:
        return False
    notice(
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
        if self.find(spec, probes):
            return "done"
        outdated = (not _is_current(record) for record in self._records(spec))
        return "stale" if any(outdated) else "missing"

    def save(self, record: Record) -> None:
        spec = record.spec
        write_atomically(self.folder / f"{_stem(spec)}.json", to_json(record).encode())
        if benchmark_of(spec).download and spec.fingerprint != _usual(spec):
            write_atomically(self._fingerprint_note(spec), spec.fingerprint.encode())
        self._checkpoint_path(spec).unlink(missing_ok=True)

    def _fingerprint_note(self, spec: RunSpec) -> Path:
        """Names the user's copy of a data set that differs from ours, so its runs count too."""
        is_apart = benchmark_of(spec).fingerprint != BENCHMARKS[spec.benchmark].fingerprint
        return self.folder / f"{spec.benchmark}{'-pixels' * is_apart}.fingerprint"

    def _fingerprints(self, spec: RunSpec) -> Iterator[str]:
        benchmark = benchmark_of(spec)
        is_open = benchmark.here and spec.fingerprint == _usual(spec)
        if self.as_published or not is_open:
            yield spec.fingerprint
        if benchmark.here and is_open:
            yield (here := benchmark.here(**benchmark.chosen(spec)))
            if benchmark.download and not cifar.on_disk(benchmark.download):
                with suppress(OSError):  # with no copy here, that of a cluster's workers counts
                    images = (
                        self._fingerprint_note(spec).read_text(errors="replace").partition("+")[0]
                    )
                    yield images + "".join(here.partition("+")[1:])

    def _records(self, spec: RunSpec) -> Iterator[Record]:
        for fingerprint in self._fingerprints(spec):
            wanted = spec.model_copy(update={"fingerprint": fingerprint})
            for folder in (PUBLISHED_RUNS, self.folder):
                if record := self._read(folder / f"{_stem(wanted)}.json", wanted):
                    yield record

    def _read(self, path: Path, spec: RunSpec) -> Record | None:
        try:
            record = _parse(path.read_text(encoding="utf-8"), path, spec)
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
        return held(self.folder / f"{_stem(spec)}.lock", waiting)

    def _checkpoint_path(self, spec: RunSpec) -> Path:
        return self.folder / f"{_stem(spec)}.checkpoint"

    def save_checkpoint(self, record: Record, tensors: dict[str, Tensor]) -> None:
        notes = {"format": str(CHECKPOINT_FORMAT), "record": to_json(record)}
        write_tensors(self._checkpoint_path(record.spec), tensors, notes)

    def discard_checkpoint(self, spec: RunSpec) -> None:
        self._set_aside(self._checkpoint_path(spec))

    def load_checkpoint(self, spec: RunSpec, probes: Collection[str]) -> Checkpoint | None:
        path = self._checkpoint_path(spec)
        if not path.exists():
            return None
        try:
            tensors, notes = read_tensors(path)
            _refuse_newer(path, int(notes["format"]), CHECKPOINT_FORMAT)
            if notes["format"] != "1" and "checksum" not in notes:
                raise ValueError("its checksum is missing")
            record = _parse(notes["record"], path, spec)
        except (OSError, ValueError, KeyError, TypeError):
            self._set_aside(path)
            return None
        if not _is_current(record) or not set(probes) <= record.probes.keys():
            log.warning("%s is from other code or lacks a probe. Starting over.", path)
            return None
        return record, tensors
