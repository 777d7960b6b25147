"""`learn`, `predict` and `forget`, and what they print."""

import csv
import io
import json
import sys
from argparse import Namespace
from contextlib import suppress

from .._base.errors import count, listed
from .._base.host import isolated
from .._base.tensors import resolve_device
from .._base.text import for_spreadsheets
from .._own_data import model_files
from .settings import settings_of


def _classes(number: int) -> str:
    return f"{number:,} class{'' if number == 1 else 'es'}"


def learn(arguments: Namespace) -> None:
    settings = settings_of(arguments, "method", "backbone", "label", "device")
    for name, text in settings.items():
        with suppress(ValueError):  # the file should hold numbers as numbers
            settings[name] = (
                text if name in ("label", "backbone", "method") else json.loads(text.lower())
            )
    with isolated(resolve_device(arguments.device), arguments.threads):
        found = model_files.learn(arguments.model, arguments.data, **settings)
    if arguments.json:
        print(json.dumps(found))
        return
    learned, new = found["learned"], f" New: {listed(found['new'], 10)}." * bool(found["new"])
    print(f"Learned {count(sum(learned.values()), 'sample')} of {_classes(len(learned))}.{new}")
    for kind, names in (found["columns"] or {}).items():
        if names:
            print(f"Columns of {kind}: {listed(names, 10)}.")
    on = f" on {found['backbone']}" * bool(found["backbone"])
    print(f"{arguments.model} knows {_classes(found['classes'])}, with {found['method']}{on}.")
    if found["memory"]:
        print(f"The file holds up to {count(found['memory'], 'sample')} of your data.")


def predict(arguments: Namespace) -> None:
    with isolated(resolve_device(arguments.device), arguments.threads):
        rows = model_files.predict(
            arguments.model,
            arguments.data,
            arguments.backbone,
            arguments.device,
            arguments.threshold,
        )
    if arguments.json:
        print(json.dumps(rows, indent=1))
        return
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(for_spreadsheets, row.values()) for row in rows)


def forget(arguments: Namespace) -> None:
    left = model_files.forget(arguments.model, arguments.classes)
    print(f"Forgot {listed(arguments.classes, 10)}. {arguments.model} knows {_classes(left)}.")
