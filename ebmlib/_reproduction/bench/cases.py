"""Our training steps against references, interleaved so that both meet the same machine load."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ebmlib._experiments.datasets import cifar
from ebmlib._experiments.datasets.dataset import Dataset, mnist
from ebmlib._experiments.spec import RunSpec
from ebmlib._experiments.training_run import TrainingRun
from ebmlib._reproduction.bench import model_cases, references
from ebmlib._util.errors import EbmlibError, check_choice, log
from ebmlib._util.kernels import product
from ebmlib.trainer import Trainer

Timer = Callable[[], float]  # takes one round, and returns seconds per step
_ROUND_SECONDS = 0.08


def _timer(step: Callable[[], object], device: torch.device) -> Timer:
    def seconds_per_step(steps: int) -> float:
        started = references.clock(device)
        for _ in range(steps):
            step()
        return (references.clock(device) - started) / steps

    seconds_per_step(2)
    return partial(seconds_per_step, max(round(_ROUND_SECONDS / max(seconds_per_step(2), 1e-4)), 1))


def _random_data(classes: int, shape: tuple[int, ...], dtype: type) -> Dataset:
    """A step's time does not depend on what the images show, so timing needs no CIFAR."""
    y = np.arange(10_000) % classes
    x = np.random.default_rng(0).integers(256, size=(len(y), *shape), dtype=np.uint8)
    x = x if dtype is np.uint8 else (x / 255).astype(dtype)
    return Dataset(x, y, x, y, tuple(map(str, range(classes))))


_STAND_INS = {"cifar10": (10, (32, 32, 3), np.uint8), "cifar100": (100, (1024,), np.float32)}


def _in_task(task: int, device: torch.device, **settings: Any) -> TrainingRun:
    """A run that has skipped ahead to a task, with the earlier ones consolidated."""
    spec = RunSpec(iters=10**7, **settings)
    stand_in = (_STAND_INS | {"custom": (2 * spec.tasks, (784,), np.float32)}).get(spec.benchmark)
    run = TrainingRun(spec, _random_data(*stand_in) if stand_in else mnist(), device)
    for earlier in range(task):
        next(run.steps())
        assert isinstance(run.learner, Trainer)
        run.learner.end_task([run.data.train.batch(run.data.train.spread(earlier, 128))])
        run.learner.steps = (earlier + 1) * spec.iters
    return run


def _ours(device: torch.device, task: int = 1, **settings: Any) -> Timer:
    return _timer(partial(next, _in_task(task, device, **settings).steps()), device)


def _kernels(widths: tuple[int, ...], multiply: Any, device: torch.device) -> Timer:
    return _timer(references.bare_kernels(widths, multiply, device), device)


def _on_a_ready_batch(device: torch.device) -> Timer:
    run = _in_task(1, device, benchmark="cifar10")
    batch = run.load(run.stream.positions(run.learner.steps), None)
    steps = run.learner.train_on_stream(run.stream, lambda *_: batch, run.learner.steps)
    return _timer(partial(next, steps), device)


def _last_of(tasks: int, method: str, device: torch.device) -> Timer:
    settings = {"benchmark": "custom", "fingerprint": "random", "tasks": tasks, "method": method}
    return _ours(device, tasks - 1, **settings)


@dataclass(frozen=True)
class Comparison:
    """Our way to do some work, and a reference's. `needs` is a package that the latter needs."""

    work: str
    reference: str
    ours: Callable[[torch.device], Timer]
    theirs: Callable[[torch.device], Timer]
    needs: str | None = None
    most_rounds: int = 1000


def _against_avalanche(method: str, name: str) -> Comparison:
    ours, theirs = partial(_ours, method=method), partial(references.avalanche, method)
    return Comparison(f"Split-MNIST {method}", f"Avalanche {name}", ours, theirs, "avalanche")


def _late_against_early(method: str) -> Comparison:
    many, few = partial(_last_of, 50, method), partial(_last_of, 5, method)
    return Comparison(f"{method} in task 50", "in task 5", many, few)


def _bfloat16_against_float32(benchmark: str) -> Comparison:
    exact = partial(_ours, benchmark=benchmark)
    rounded = partial(exact, precision="bfloat16")
    return Comparison(f"{benchmark} ebm, bfloat16", "float32", rounded, exact)


COMPARISONS = {
    "ebm": Comparison(
        "Split-MNIST ebm",
        "two products and fused Adam",
        _ours,
        partial(_kernels, (784, 400), torch.nn.functional.linear),
    ),
    "cls": _against_avalanche("cls", "Naive"),
    "ewc": _against_avalanche("ewc", "EWC"),
    "si": _against_avalanche("si", "SI"),
    "lwf": _against_avalanche("lwf", "LwF"),
    "floor": Comparison(
        "Five products and Adam",
        "Avalanche Naive",
        partial(_kernels, (784, 400, 400), product),
        partial(references.avalanche, "cls"),
        "avalanche",
    ),
    "batching": Comparison(
        "CIFAR-10 ebm", "a ready batch", partial(_ours, benchmark="cifar10"), _on_a_ready_batch
    ),
    "masks": Comparison(
        "CIFAR-100 ebm",
        "dense masked network",
        partial(_ours, benchmark="cifar100"),
        lambda device: _timer(references.dense_masked(device), device),
    ),
    "tasks-ebm": _late_against_early("ebm"),
    "tasks-ewc": _late_against_early("ewc"),
    **{
        f"bfloat16-{benchmark}": _bfloat16_against_float32(benchmark)
        for benchmark in ("split-mnist", "permuted-mnist", "cifar10", "cifar100")
    },
    "learn": Comparison(
        "learn, per photo",
        "a bare timm loop on decoded images",
        model_cases.learn,
        model_cases.timm_loop,
        most_rounds=3,
    ),
    "one-more": Comparison(
        "One more sample, and a prediction",
        "factoring again",
        partial(model_cases.one_more, False),
        partial(model_cases.one_more, True),
        most_rounds=3,
    ),
}
# The methods that keep the most; then a user's file of MNIST's size, and of ten times that.
MEMORY: dict[str, tuple[str | int, str]] = {
    "memory-split-mnist": ("split-mnist", "ebm"),
    "memory-permuted-mnist": ("permuted-mnist", "si"),
    "memory-cifar10": ("cifar10", "ewc"),
    "memory-cifar100": ("cifar100", "si"),
    "data-1x": (60_000, "ebm"),
    "data-10x": (600_000, "ebm"),
    "photos-1x": (60, "learn"),
    "photos-10x": (600, "learn"),
}


PROFILES: dict[str, dict[str, str]] = {
    **{f"profile-{method}": {"method": method} for method in ("cls", "ewc", "si", "lwf")},
    "profile-masks": {"benchmark": "cifar100"},
    "profile-cifar10": {"benchmark": "cifar10"},
    "profile-cifar100": {"benchmark": "cifar100", "method": "cls"},
    "profile-bgd": {"benchmark": "permuted-mnist", "method": "bgd"},
}
_OPERATORS = {
    "Products": ("_linear_pointwise", "mm", "convolution", "convolution_backward"),
    "Adam": ("_fused_adam_",),
    "Gathering": ("index_select", "index_add_", "gather", "scatter_", "fill_"),
    "Arithmetic": ("addcmul", "addcmul_", "sub", "sub_", "copy_"),
    "Noise": ("normal_",),
}


def _profile(name: str, device: torch.device) -> dict[str, Any]:
    """The share of a step, in percent, that each kind of CPU kernel takes."""
    run = _in_task(1, device, **PROFILES[name])
    step = partial(next, run.steps())
    _timer(step, device)()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < 10 * _ROUND_SECONDS:
            step()
    seconds = {event.key: event.self_cpu_time_total / 1e6 for event in profile.key_averages()}
    shares = {
        kind: round(100 * sum(seconds[key] for key in seconds if key.endswith(ends)) / elapsed)
        for kind, ends in _OPERATORS.items()
    }
    shares["The rest"] = 100 - sum(shares.values())
    return {"case": name, "work": f"{run.spec.benchmark} {run.spec.method}", "shares": shares}


def _compare(name: str, rounds: int, device: torch.device) -> dict[str, Any]:
    case = COMPARISONS[name]
    rounds = min(rounds, case.most_rounds)
    timers = (case.ours(device), case.theirs(device))
    times = np.empty((rounds, 2))
    for number in range(rounds):
        for side in (number % 2, 1 - number % 2):  # take turns to go first
            times[number, side] = timers[side]()
    low, ratio, high = np.percentile(times[:, 0] / times[:, 1], (25, 50, 75)).round(3).tolist()
    ours, theirs = np.median(1000 * times, axis=0).round(2).tolist()
    found = {"ours_ms": ours, "reference_ms": theirs, "ratio": ratio, "quartiles": [low, high]}
    return {"case": name, "work": case.work, "reference": case.reference} | found


def _whole_run(name: str, device: torch.device) -> dict[str, Any]:
    """A real run in a process of its own: loading, consolidation, checkpoints and all."""
    source, method = MEMORY[name]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ebmlib", "run", "--method", method, "--store", folder]
        if name.startswith("photos"):
            photos = model_cases.write_photos(Path(folder, "photos"), int(source))
            command[3:] = ["learn", f"{folder}/model", str(photos), "--threads", "1"]
            work = f"learn, {source} photos"
        elif isinstance(source, int):
            x, y = (
                np.resize(a, (source, *a.shape[1:])) for a in (mnist().x_train, mnist().y_train)
            )
            np.savez(path := Path(folder, "data.npz"), x=x, y=y)
            command += ["--data", str(path), "--tasks", "2"]
            work = f"--data, {source:,} digits"
        else:
            command += ["--benchmark", source, "--iters", "4"]
            work = f"{source} {method}"
        with tempfile.TemporaryFile("w+") as output:
            process = subprocess.Popen(
                [*command, "--device", device.type], stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                output.seek(0)
                raise EbmlibError(f"{name} failed: {output.read()[-300:]}")
    peak = round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    seconds = round(usage.ru_utime + usage.ru_stime, 1)
    return {"case": name, "work": work, "peak_mb": peak, "cpu_seconds": seconds}


def _obstacle(name: str) -> str | None:
    """Why this case cannot run here, if it cannot."""
    if name in COMPARISONS and (needs := COMPARISONS[name].needs) and not find_spec(needs):
        return "it needs the `bench` extra (Avalanche)"
    if name in MEMORY and not hasattr(os, "wait4"):
        return "this system does not report peak memory"
    source = str(MEMORY[name][0]) if name in MEMORY else ""
    if source.startswith("cifar") and not cifar.on_disk(source):
        return f"{source} is not in EBMLIB_DATA"
    return None


def measure(names: Sequence[str], rounds: int, device: torch.device) -> Iterator[dict[str, Any]]:
    """The named cases, or all that can run here."""
    # Whole runs come first: a child's peak memory starts from its parent's.
    cases: dict[str, Callable[..., dict[str, Any]]] = {
        **dict.fromkeys(MEMORY, _whole_run),
        **dict.fromkeys(COMPARISONS, partial(_compare, rounds=rounds)),
        **dict.fromkeys(PROFILES, _profile),
    }
    for name in names:
        check_choice("case", name, cases)
        if obstacle := _obstacle(name):
            raise EbmlibError(f"cannot run {name}: {obstacle}.")
    for name in (name for name in cases if name in names or not names):
        if obstacle := _obstacle(name):
            log.warning("Skipping %s: %s.", name, obstacle)
        else:
            yield cases[name](name, device=device)


def in_words(case: dict[str, Any]) -> str:
    if "ratio" in case:
        layout = "{ours_ms:7.2f} ms  {ratio:4.2f}x ({quartiles[0]:.2f} to {quartiles[1]:.2f})"
        result = f"{layout} the time of {{reference}}".format(**case)
    elif "shares" in case:
        result = ", ".join(f"{kind.lower()} {share}%" for kind, share in case["shares"].items())
    else:
        result = "{peak_mb:7} MB at peak, {cpu_seconds} s".format(**case)
    return f"{case['work']:29} {result}"
