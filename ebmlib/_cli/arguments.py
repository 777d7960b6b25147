"""The commands and their flags. Nothing here imports PyTorch, so that `--help` is quick."""

import argparse
import math
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NoReturn

_METHODS = "ebm, ws-ebm, cls, ewc, online-ewc, si, lwf, mas, bgd, joint or gaussian"
_DATA = "images in one folder per class, a CSV, TSV or Parquet table, or an .npz"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ebmlib: error: {message}. See `{self.prog} --help`.\n")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text}")
    return int(text)


def _minutes(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text}")


def _add_machine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--threads", type=_count, default=1, metavar="N", help="CPU threads per run (default: 1)"
    )


def _add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", type=Path, metavar="DIR", help="folder of runs (default: EBMLIB_STORE)"
    )


def _add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", choices=("smoke", "cpu", "paper"), default="cpu")


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON on standard output")


def _add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "experiments", nargs="*", metavar="EXPERIMENT", help="table1, table2, ... (default: all)"
    )
    _add_profile(parser)
    parser.add_argument(
        "--benchmark", action="append", default=[], metavar="NAME", help="only this benchmark"
    )
    parser.add_argument("--seeds", type=_count, metavar="N", help="only the first N seeds")
    _add_settings(parser)
    _add_store(parser)


def _add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="FIELD=VALUE",
        help="any other field of RunSpec",
    )
    _add_imports(parser)


def _add_imports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FILE",
        help="your file or module, which registers parts of your own",
    )


def _add_backbone(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backbone", metavar="NAME", help="a timm model or a folder, perhaps with @PIXELS; or none"
    )


def _add_label(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", metavar="COLUMN", help="a table's column of labels")


def _add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=_count, metavar="N", help="runs at once (default: cores)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="send the runs to a Dask cluster")


def _add_experiment(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--benchmark",
        metavar="NAME",
        help="split-mnist, permuted-mnist, cifar10, cifar100, octants, random-images or "
        "cifar10-random-labels",
    )
    source.add_argument("--data", type=Path, metavar="PATH", help=f"{_DATA}; needs --tasks")
    _add_label(parser)
    parser.add_argument(
        "--layout",
        choices=("channels-first", "channels-last", "features"),
        help="what the axes of an .npz's samples are",
    )
    _add_backbone(parser)
    parser.add_argument("--objective", choices=("softmax", "ebm"))
    parser.add_argument("--stream", choices=("aware", "agnostic"))
    parser.add_argument("--tasks", type=_count, metavar="N", help="number of tasks")
    parser.add_argument("--iters", type=_count, metavar="N", help="optimiser steps per task")
    _add_settings(parser)
    _add_machine(parser)
    _add_store(parser)
    parser.add_argument("--recompute", action="store_true", help="train even what is stored")


def _add_run(run: argparse.ArgumentParser) -> None:
    run.add_argument("--method", required=True, metavar="NAME", help=_METHODS)
    _add_experiment(run)
    run.add_argument("--seed", type=int, metavar="N")
    run.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw accuracy by task, and the training loss"
    )
    _add_json(run)


def _add_compare(compare: argparse.ArgumentParser) -> None:
    compare.add_argument(
        "--method",
        required=True,
        action="extend",
        nargs="+",
        metavar="NAME",
        help=f"{_METHODS}; or with settings of its own, as in ebm:loss=hinge,margin=2",
    )
    _add_experiment(compare)
    compare.add_argument("--seeds", type=_count, default=3, metavar="N", help="default: 3")
    _add_workers(compare)
    compare.add_argument("--plot", type=Path, metavar="FILE", help="draw each seed's accuracy")
    form = compare.add_mutually_exclusive_group()
    form.add_argument("--csv", action="store_true", help="print a row for each run")
    form.add_argument("--latex", action="store_true", help="print the summary as LaTeX")
    form.add_argument("--json", action="store_true", help="print an object for each run")


def _add_model_commands(command: Callable[[str, str], argparse.ArgumentParser]) -> None:
    learn = command("learn", "teach a model new data, and make it if it is not there")
    predict = command("predict", "label data with a model, as CSV")
    forget = command("forget", "take classes out of a model")
    for parser in (learn, predict, forget):
        parser.add_argument("model", type=Path, metavar="MODEL", help="the model's file")
    learn.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    _add_label(learn)
    learn.add_argument("--method", metavar="NAME", help="default: gaussian")
    _add_settings(learn)
    predict.add_argument(
        "data", type=Path, nargs="+", metavar="DATA", help="images or folders, a table, or an .npz"
    )
    predict.add_argument("--threshold", type=float, metavar="X", help="unknown above this novelty")
    for parser in (learn, predict):
        _add_backbone(parser)
        parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
        parser.add_argument("--threads", type=_count, metavar="N", help="default: one per core")
        _add_json(parser)
    forget.add_argument("classes", nargs="+", metavar="CLASS")
    for parser in (predict, forget):
        _add_imports(parser)


def parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ebmlib", description="Energy-based models for continual learning.")
    parser.add_argument("--version", action="version", version=metadata.version("ebmlib"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    _add_run(command("run", "train one model, or show its stored result"))
    _add_compare(command("compare", "run several methods over seeds, and compare them"))
    _add_model_commands(command)

    sweep = command("sweep", "run what is missing from experiments")
    _add_selection(sweep)
    _add_workers(sweep)
    sweep.add_argument(
        "--minutes", type=_minutes, default=math.inf, metavar="N", help="then stop, at a checkpoint"
    )
    sweep.add_argument("--dry-run", action="store_true", help="list the runs and their cost")
    _add_machine(sweep)

    status = command("status", "count done, missing and stale runs")
    _add_selection(status)
    _add_json(status)

    claims = command("claims", "compare each published number with ours")
    _add_store(claims)
    _add_json(claims)

    book = command("book", "execute the chapters and build the site")
    book.add_argument("chapters", nargs="*", metavar="CHAPTER", help="execute only these")
    _add_profile(book)
    book.add_argument("--out", type=Path, default=Path("_build"), metavar="DIR")
    book.add_argument(
        "--self-contained", action="store_true", help="make a site with no outside request"
    )

    bench = command("bench", "time training steps against references")
    bench.add_argument("cases", nargs="*", metavar="CASE", help="default: all that can run here")
    bench.add_argument("--rounds", type=_count, default=25, metavar="N")
    _add_machine(bench)
    _add_json(bench)

    pretrain = command("pretrain", "train the CIFAR-100 convolutions on CIFAR-10")
    pretrain.add_argument("--epochs", type=_count, default=100, metavar="N")
    pretrain.add_argument(
        "--bfloat16", action="store_true", help="mixed precision: faster where the CPU has it"
    )
    pretrain.add_argument(
        "--out", type=Path, metavar="FILE", help="default: in EBMLIB_DATA, where runs look first"
    )
    _add_machine(pretrain)
    return parser
