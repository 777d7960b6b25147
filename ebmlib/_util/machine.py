"""What this machine is, and what it has room for."""

import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from ebmlib._util.errors import InputError


@cache
def processor() -> str:
    """The CPU's model name."""
    if (information := Path("/proc/cpuinfo")).exists():
        for line in information.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def instructions() -> str:
    """The widest vectors that PyTorch uses here, such as AVX2 or AVX512."""
    return torch.backends.cpu.get_cpu_capability()


def _available_bytes() -> float:
    """The most that this process could get: memory and swap, its container's limit, its own."""
    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    process = psutil.Process()
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - process.memory_info().vms)
    return min(limits)


def check_memory(size: float, what: str, remedy: str) -> None:
    """Refuse before allocating. The system would otherwise swap, or kill the process."""
    if size > 2**26 and size > (room := _available_bytes()):
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB, and there is room for "
            f"{room / 1e9:,.1f}. {remedy}"
        )
