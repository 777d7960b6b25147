"""What this processor is."""

import platform
from functools import cache
from pathlib import Path

import torch


@cache
def processor() -> str:
    if (information := Path("/proc/cpuinfo")).exists():
        for line in information.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def instructions() -> str:
    """The widest vectors that PyTorch uses here, such as AVX2 or AVX512."""
    return torch.backends.cpu.get_cpu_capability()
