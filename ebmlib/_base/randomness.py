"""Named random streams."""

import hashlib
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray
from torch.utils._python_dispatch import TorchDispatchMode


class _HashedSeed(ISeedSequence):
    """Several times cheaper than NumPy's own seeding, which matters once per step."""

    def __init__(self, *parts: object) -> None:
        self.text = "/".join(map(str, parts)).encode()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray:
        words = np.dtype(dtype)
        return np.frombuffer(hashlib.shake_128(self.text).digest(n_words * words.itemsize), words)


def random_stream(seed: int, name: str, *counters: int) -> np.random.Generator:
    """Random numbers that depend on the arguments alone.

    Nothing carries over between draws, so a probe cannot disturb training, and a checkpoint
    needs only the step number.
    """
    hashed: Any = _HashedSeed(seed, name, *counters)
    return np.random.Generator(np.random.PCG64(hashed))


def derived_seed(seed: int, name: str, *counters: int) -> int:
    return int(random_stream(seed, name, *counters).integers(2**63))


def torch_stream(seed: int, name: str, *counters: int, device: str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, name, *counters))


class OwnRandomness(TorchDispatchMode):
    """Gives a user's layers, such as dropout, a generator of their own, in this thread alone.

    Seeding the global one would make other threads' random numbers repeat.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.has_drawn = False
        self.generator = cache(lambda device: torch.Generator(device).manual_seed(seed))

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in operator.tags or kwargs.get("generator"):
            return operator(*args, **kwargs)
        self.has_drawn = True
        device = args[0].device if torch.is_tensor(args[0]) else kwargs.get("device") or "cpu"
        packet = operator.overloadpacket
        if any("generator" in name for name in packet.overloads()) or "generator" in str(
            operator._schema
        ):
            with suppress(RuntimeError):  # no form of the operator takes these arguments
                return packet(*args, **kwargs | {"generator": self.generator(str(device))})
        return operator(*args, **kwargs)
