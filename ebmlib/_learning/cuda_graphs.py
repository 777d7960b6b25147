"""Gradients from CUDA graphs.

The papers' networks are so small that a GPU mostly waits for Python to launch the next kernel.
Nothing depends on this module but speed.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock

import torch
from torch import Tensor

from .._base.tensors import sending_once

# Inputs and label columns to the loss and its gradients.
Differentiate = Callable[[Tensor, Tensor], tuple[Tensor, list[Tensor]]]

_CALLS_BEFORE_RECORDING = 30  # so that a passing mix of labels is not recorded
_KEYS_KEPT = 8
_recording = Lock()  # PyTorch allows one recording at a time in a process


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class _Graph:
    """The kernels of one call. Each replay overwrites the gradients of the last."""

    def __init__(self, function: Differentiate, x: Tensor, columns: Tensor) -> None:
        self._x, self._columns = x.clone(), columns.clone()
        self._graph = torch.cuda.CUDAGraph()
        usual, side = torch.cuda.current_stream(), _side_stream(x.device)
        side.wait_stream(usual)
        with sending_once() as self._constants, torch.cuda.stream(side):
            function(self._x, self._columns)  # what is set up on first use cannot be recorded
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._loss, self._gradients = function(self._x, self._columns)
        usual.wait_stream(side)

    def __call__(self, x: Tensor, columns: Tensor) -> tuple[Tensor, list[Tensor]]:
        self._x.copy_(x)
        self._columns.copy_(columns)
        self._graph.replay()
        return self._loss.clone(), self._gradients


@dataclass
class _Entry:
    calls: int = 0
    graph: Differentiate | None = None


class Graphs:
    """The graphs of one run."""

    def __init__(self) -> None:
        self._entry = lru_cache(_KEYS_KEPT)(lambda key: _Entry())

    def replay(
        self, key: Hashable, function: Differentiate, x: Tensor, columns: Tensor
    ) -> tuple[Tensor, list[Tensor]] | None:
        """The function's result, or None until the key has come often enough to be recorded.

        The key holds all that the function depends on, apart from the values in its tensors.
        """
        entry = self._entry((key, x.shape, columns.shape))
        entry.calls += 1
        if entry.calls <= _CALLS_BEFORE_RECORDING:
            return None
        if entry.graph is None:
            with _recording:
                entry.graph = _Graph(function, x, columns)
        return entry.graph(x, columns)
