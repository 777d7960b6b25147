"""The settings of the process that decide a run's rounding and speed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each large activation to the system, to fault it in next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 * 2**20)
        mallopt(trim_threshold, 256 * 2**20)


@contextmanager
def training_settings(threads: int) -> Iterator[None]:
    """Fix what decides a run's rounding and speed, and restore the caller's settings after."""
    _keep_freed_memory()
    threads_before = torch.get_num_threads()
    flushed_before = torch.tensor(1e-30, dtype=torch.float32).mul(1e-10).item() == 0
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments for idle weights decay into slow denormals
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_flush_denormal(flushed_before)
        torch.set_num_threads(threads_before)
