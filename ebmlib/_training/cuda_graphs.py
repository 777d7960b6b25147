"""Gradients from CUDA graphs.

The papers' networks are so small that a GPU mostly waits for Python to launch the next kernel.
Nothing depends on this module but speed.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from ebmlib._training.objective import Objective
from ebmlib._training.optimisers import LossAndGradients
from ebmlib._util.tensors import Labels, distinct, sending_once, to_device
from ebmlib.losses import Loss

Differentiate = Callable[[Loss, Tensor, Labels], LossAndGradients]  # see `Trainer._differentiate`
Recordable = Callable[[Tensor, Tensor], LossAndGradients]  # the same, of inputs and label columns

_CALLS_BEFORE_RECORDING = 30  # so that a passing mix of labels is not recorded
_KEYS_KEPT = 8
_recording = Lock()  # PyTorch allows one recording at a time in a process


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class _Graph:
    """The kernels of one call. Each replay overwrites the gradients of the last."""

    def __init__(self, function: Recordable, x: Tensor, columns: Tensor) -> None:
        self._x, self._columns = x.clone(), columns.clone()
        self._graph = torch.cuda.CUDAGraph()
        usual, side = torch.cuda.current_stream(), _side_stream(x.device)
        side.wait_stream(usual)
        with sending_once() as self._constants, torch.cuda.stream(side):
            function(self._x, self._columns)  # what is set up on first use cannot be recorded
            with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
                self._loss, self._gradients = function(self._x, self._columns)
        usual.wait_stream(side)

    def __call__(self, x: Tensor, columns: Tensor) -> LossAndGradients:
        self._x.copy_(x)
        self._columns.copy_(columns)
        self._graph.replay()
        return self._loss.clone(), self._gradients


@dataclass
class _Entry:
    calls: int = 0
    graph: Recordable | None = None


class Graphs:
    """The graphs of one run."""

    def __init__(self) -> None:
        self._entry = lru_cache(_KEYS_KEPT)(lambda key: _Entry())

    def differentiate(
        self,
        by_autograd: Differentiate,
        objective: Objective,
        x: Tensor,
        candidates: Labels,
        state: Hashable,
    ) -> LossAndGradients:
        """The result of `by_autograd`, from a graph once a step of this kind is common.

        A graph freezes all but the values in its tensors. So it scores every label of the batch for
        each sample, and a tensor of columns picks the candidates. `state` must change whenever
        anything else does that the result depends on.
        """
        lowest = candidates.min()  # fake labels are negative
        present, places = distinct(candidates - lowest)
        present += lowest
        entry = self._entry((objective, state, present.tobytes(), x.shape, candidates.shape))
        entry.calls += 1
        if entry.calls <= _CALLS_BEFORE_RECORDING:
            return by_autograd(objective.loss_per_sample, x, candidates)

        def recordable(x: Tensor, columns: Tensor) -> LossAndGradients:
            def losses(energies: Tensor) -> Tensor:
                return objective.loss_per_sample(energies.gather(1, columns))

            return by_autograd(losses, x, np.tile(present, (len(x), 1)))

        columns = to_device(places, x.device)
        if entry.graph is None:
            with _recording:
                entry.graph = _Graph(recordable, x, columns)
        return entry.graph(x, columns)
