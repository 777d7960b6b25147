"""Named random streams."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray
from torch.utils._python_dispatch import TorchDispatchMode

T = TypeVar("T")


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


class StepStreams:
    """`random_stream(seed, name, step)` for one step after another.

    They are made many at a time, which is ten times cheaper than one between two large products.
    """

    _AT_ONCE = 32

    def __init__(self, name: str) -> None:
        self.name = name
        self._unused: dict[tuple[int, int], np.random.Generator] = {}

    def take(self, seed: int, step: int) -> np.random.Generator:
        if (seed, step) not in self._unused:
            steps = range(step, step + self._AT_ONCE)
            self._unused = {(seed, each): random_stream(seed, self.name, each) for each in steps}
        return self._unused.pop((seed, step))

    def __reduce__(self) -> tuple[type, tuple[str]]:
        """A copy starts empty."""
        return type(self), (self.name,)


def derived_seed(seed: int, name: str, *counters: int) -> int:
    """The first number of a `random_stream`, to seed something else with."""
    return int(random_stream(seed, name, *counters).integers(2**63))


def torch_stream(seed: int, name: str, *counters: int, device: str = "cpu") -> torch.Generator:
    """The same as `random_stream`, for PyTorch."""
    return torch.Generator(device).manual_seed(derived_seed(seed, name, *counters))


class PrivateGenerator(TorchDispatchMode):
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
        signatures = [*packet.overloads(), str(operator._schema)]
        if any("generator" in signature for signature in signatures):
            with suppress(RuntimeError):  # no form of the operator takes these arguments
                return packet(*args, **kwargs | {"generator": self.generator(str(device))})
        return operator(*args, **kwargs)


class StepSeeder:
    """Runs each step of a user's code under a `PrivateGenerator` that follows from the seed.

    That slows every PyTorch call. So if the first steps draw nothing, the rest run without it.
    """

    _TRIAL_STEPS = 24

    def __init__(self, name: str) -> None:
        self.name, self._has_drawn, self._steps_tried = name, False, 0

    def call(self, seed: int, step: int, function: Callable[..., T], *arguments: Any) -> T:
        """Call the function, as the step of this number."""
        if self._steps_tried >= self._TRIAL_STEPS and not self._has_drawn:
            return function(*arguments)
        with PrivateGenerator(derived_seed(seed, self.name, step)) as generator:
            result = function(*arguments)
        self._has_drawn |= generator.has_drawn
        self._steps_tried += 1
        return result

    def restart(self) -> None:
        """Try again, since a new task may take another path through the code."""
        self._has_drawn, self._steps_tried = False, 0
