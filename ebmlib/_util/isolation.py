"""Keeping a call and the program around it from disturbing each other."""

import ctypes
import platform
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock, Thread
from typing import Any

import numpy as np
import torch

from ebmlib._util.errors import InputError

_MOST_THREADS = 1024
_switches = Lock()
_holders: Counter[tuple[int, str]] = Counter()
_as_found: dict[tuple[int, str], object] = {}


def tune_process() -> None:
    """Stop glibc from returning each large activation to the system, to fault it in next step.

    This cannot be undone, so it is for our own commands, workers and chapters alone.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 * 2**20)
        mallopt(trim_threshold, 256 * 2**20)


@contextmanager
def _switched(owner: object, name: str, *acceptable: object) -> Iterator[None]:
    """PyTorch keeps these for the whole process, so touch one only if it would change a result."""
    key = (id(owner), name)
    with _switches:
        _holders[key] += 1
        if (found := getattr(owner, name)) not in acceptable:
            _as_found[key] = found
            setattr(owner, name, acceptable[0])
    try:
        yield
    finally:
        with _switches:
            _holders[key] -= 1
            if not _holders[key] and key in _as_found:
                if "none" in acceptable:  # the value may have been inherited, and should stay so
                    setattr(owner, name, "none")
                if getattr(owner, name) != (found := _as_found.pop(key)):
                    setattr(owner, name, found)


def _in_another_thread(function: Callable[[], object]) -> None:
    (thread := Thread(target=function)).start()
    thread.join()


def _set_threads_here(threads: int) -> None:
    """PyTorch's call also sets what new threads start with. Put that back, from a new thread."""
    usual: list[int] = []
    with _switches:
        _in_another_thread(lambda: usual.append(torch.get_num_threads()))
        torch.set_num_threads(threads)
        _in_another_thread(lambda: torch.set_num_threads(usual[0]))


def check_threads(threads: int) -> None:
    if not 1 <= threads <= _MOST_THREADS:
        raise InputError(f"threads must be at least 1 and at most {_MOST_THREADS}, not {threads}.")


@contextmanager
def _threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    if threads is None or threads == before:
        yield
        return
    check_threads(threads)
    _set_threads_here(threads)
    try:
        yield
    finally:
        _set_threads_here(before)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's moments for idle weights decay into slow denormals."""
    # Threads inherit the flag for good, so PyTorch's pool has to start before it is set.
    tiny = torch.full((2**15 * torch.get_num_threads(),), 1e-30, dtype=torch.float32)
    before = tiny.mul_(1)[0].mul(1e-10).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)


@contextmanager
def isolated(device: torch.device, threads: int | None = None) -> Iterator[None]:
    """PyTorch's and NumPy's defaults, whatever the caller has set, and the caller's again after.

    The default dtype is not among them: the library names the dtype of every tensor it makes.
    """
    backends: Any = torch.backends
    cpu, gpu = backends.mkldnn, backends.cudnn
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(torch.inference_mode(False))  # which also switches gradients on
        if torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type):
            enter(torch.autocast(device.type, enabled=False))
        if torch.is_anomaly_enabled():
            enter(torch.autograd.set_detect_anomaly(False))
        if torch.get_default_device().type != "cpu":
            enter(torch.device("cpu"))
        enter(np.errstate(all="warn", under="ignore"))
        enter(_switched(cpu, "enabled", True))
        for kernels in (cpu.matmul, cpu.conv, cpu.rnn):
            enter(_switched(kernels, "fp32_precision", "ieee", "none"))
        if device.type == "cuda":
            for kernels in (backends.cuda.matmul, gpu.conv, gpu.rnn):
                enter(_switched(kernels, "fp32_precision", "ieee", "none"))
            enter(_switched(gpu, "benchmark", False))
        enter(_threads(threads))
        enter(_flushing_denormals())
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error):
                raise InputError(
                    "memory ran out. Use a smaller width or batch_size, or less data."
                ) from error
            raise
