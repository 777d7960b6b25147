"""`learn`, `predict` and `forget`, and what they print."""

import csv
import io
import json
import os
import sys
import unicodedata
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ebmlib._cli.settings import settings_of
from ebmlib._estimator.classifier import ContinualClassifier
from ebmlib._inputs import backbones
from ebmlib._inputs.loading import kind_of
from ebmlib._util.errors import EbmlibError, InputError, count, listed
from ebmlib._util.file_versions import signature
from ebmlib._util.files import check_writable, locked
from ebmlib._util.isolation import isolated
from ebmlib._util.tensors import resolve_device
from ebmlib._util.text import for_spreadsheets
from ebmlib.methods import METHODS


@contextmanager
def _changing(path: Path) -> Iterator[Callable[[ContinualClassifier], None]]:
    """Yields the way to save. Another call waits, and then starts from what this one saved."""
    real = Path(os.path.realpath(path))
    if real.is_dir():
        raise InputError(f"{path} is a folder. The model's file comes first, then the data.")
    if not real.parent.is_dir():
        raise InputError(f"the folder {real.parent} does not exist.")
    check_writable(real.parent, "the folder", "Keep the model elsewhere.")
    lock = real.with_name(f"{real.name}.lock")
    with locked(lock, f"Another process is changing {path}. Waiting for it."):
        before = real.exists() and signature(real)

        def save(model: ContinualClassifier) -> None:
            if before != (real.exists() and signature(real)):
                raise EbmlibError(f"another process changed {path} meanwhile. Run this again.")
            model.save(real)

        yield save


def _new_model(data: Path, method: str, backbone: str | None, device: str) -> ContinualClassifier:
    """With the settings that suit this kind of data, and that leave nothing to tune."""
    kind = kind_of(data)
    return ContinualClassifier(
        method,
        random_state=0,
        backbone=backbone or (backbones.DEFAULT if kind == "photos" else None),
        shrinkage=None if METHODS.lookup(method).uses_gradients else "auto",
        encode=kind == "table",
        calibrate=True,
        device=device,
    )


def _as_parameters(model: ContinualClassifier, settings: dict[str, Any]) -> dict[str, Any]:
    """`--set` takes the estimator's parameters and the settings of a run alike."""
    names = {"seed": "random_state"}
    if not METHODS.lookup(settings.get("method", model.method)).uses_gradients:
        names["network"] = "features"
    own = model.get_params(deep=False).keys() - {"trunk", "settings", "device", "encode"}
    parameters, others = {}, {}
    for name, value in settings.items():
        with suppress(ValueError):  # the file should hold numbers as numbers
            value = value if name == "method" else json.loads(value.lower())
        if names.get(name, name) in own:
            parameters[names.get(name, name)] = value
        else:
            others[name] = value
    if others:
        parameters["settings"] = {**(model.settings or {}), **others}
    return parameters


def learn(arguments: Namespace) -> None:
    """Teach a model's file one more task, and make the file if it is not there."""
    settings = settings_of(arguments, "method", "backbone", "label", "device")
    backbone, label = settings.pop("backbone", None), settings.pop("label", None)
    path, device = arguments.model, settings.pop("device")
    with isolated(resolve_device(device), arguments.threads), _changing(path) as save:
        if path.exists():
            model = ContinualClassifier.load(path, device=device, backbone=backbone)
        else:
            model = _new_model(arguments.data, settings.get("method", "gaussian"), backbone, device)
        model.set_params(**_as_parameters(model, settings))
        summary = model.learn_file(arguments.data, label)
        save(model)
    print(json.dumps(summary) if arguments.json else "\n".join(_in_words(summary, path)))


def _classes(number: int) -> str:
    return count(number, "class", "classes")


def _in_words(summary: dict[str, Any], path: Path) -> Iterator[str]:
    learned = summary["learned"]
    new = f" New: {listed(summary['new'], 10)}." if summary["new"] else ""
    yield f"Learned {count(sum(learned.values()), 'sample')} of {_classes(len(learned))}.{new}"
    for kind, names in (summary["columns"] or {}).items():
        if names:
            yield f"Columns of {kind}: {listed(names, 10)}."
    backbone = f" on {summary['backbone']}" if summary["backbone"] else ""
    yield f"{path} knows {_classes(summary['classes'])}, with {summary['method']}{backbone}."
    if summary["memory"]:
        yield f"The file holds up to {count(summary['memory'], 'sample')} of your data."


def predict(arguments: Namespace) -> None:
    """Print a row for each sample, as CSV or JSON."""
    with isolated(resolve_device(arguments.device), arguments.threads):
        model = ContinualClassifier.load(
            arguments.model, device=arguments.device, backbone=arguments.backbone
        )
        rows = model.predict_files(arguments.data, arguments.threshold)
    if arguments.json:
        print(json.dumps(rows, indent=1))
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(for_spreadsheets, row.values()) for row in rows)


def forget(arguments: Namespace) -> None:
    """Take classes out of a model's file. Their names match however accents are encoded."""
    path, names = (
        arguments.model,
        [unicodedata.normalize("NFC", name) for name in arguments.classes],
    )
    with _changing(path) as save:
        model = ContinualClassifier.load(path, device="cpu")
        known = {
            unicodedata.normalize("NFC", str(label)): label for label in model.classes_.tolist()
        }
        save(model.forget([known.get(name, name) for name in names]))
    print(f"Forgot {listed(names, 10)}. {path} knows {_classes(len(model.classes_))}.")
