"""What `ebmlib bench` compares with: plain PyTorch, and Avalanche."""

import time
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._training.optimisers import Adam

_BATCH = 128


def clock(device: torch.device) -> float:
    """CPU time where one thread does all the work: other tenants of the machine disturb it less."""
    if device.type == "cuda":
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1:
        return time.thread_time()
    return time.perf_counter()


def bare_kernels(
    widths: tuple[int, ...], multiply: Callable[[Tensor, Tensor], Tensor], device: torch.device
) -> Callable[[], None]:
    """A dense network's unavoidable work: its large products, forward and back, and fused Adam."""
    inputs = [torch.rand(_BATCH, width, device=device) for width in widths]
    weights = {
        str(layer): torch.randn(outputs, width, device=device)
        for layer, (width, outputs) in enumerate(pairwise(widths))
    }
    adam = Adam(1e-4)

    def step() -> None:
        gradients = []
        for layer, weight in enumerate(weights.values()):
            x, upstream = inputs[layer : layer + 2]
            multiply(x, weight)
            gradients.append(multiply(upstream.T, x.T))
            if layer:
                multiply(upstream, weight.T)
        adam.apply(weights, gradients)

    return step


def dense_masked(device: torch.device) -> Callable[[], None]:
    """Table 10a as printed, on ready features and one negative."""
    first, second, readout = layers = nn.Sequential(
        nn.Linear(1024, 2000), nn.Linear(2000, 2000), nn.Linear(2000, 1)
    ).to(device)
    optimiser = torch.optim.Adam(layers.parameters(), 1e-4, fused=True)
    masks = (torch.rand(2, 10, 2000, device=device) < 0.15).float()
    x, labels = (
        torch.rand(_BATCH, 1024, device=device),
        torch.randint(10, (_BATCH, 2), device=device),
    )

    def step() -> None:
        hidden = first(x).relu()[:, None] * masks[0, labels]
        energies = readout(second(hidden).relu() * masks[1, labels])[..., 0]
        optimiser.zero_grad()
        functional.cross_entropy(-energies, torch.zeros_like(labels[:, 0])).backward()
        optimiser.step()

    return step


def avalanche(method: str, device: torch.device) -> Callable[[], float]:
    """Table 7b in Avalanche at its best: tensors in memory, fused Adam, no metrics or logging.

    Only the second task's training epoch is timed, with the regulariser at work.
    """
    with warnings.catch_warnings(action="ignore"):
        from avalanche import training
        from avalanche.benchmarks import benchmark_from_datasets
        from avalanche.benchmarks.utils import DataAttribute, TaskAwareClassificationDataset
        from avalanche.training.plugins import EvaluationPlugin, SupervisedPlugin

    def task(digits: tuple[int, int], steps: int) -> Any:
        rows = np.flatnonzero(np.isin(mnist().y_train, digits))[: steps * _BATCH]
        x, y = (
            torch.tensor(mnist().x_train[rows]).flatten(1) / 255,
            torch.tensor(mnist().y_train[rows]),
        )
        data = torch.utils.data.TensorDataset(x, y, torch.zeros_like(y))
        columns = {"targets": y.tolist(), "targets_task_labels": [0] * len(y)}
        attributes = [DataAttribute(values, name) for name, values in columns.items()]
        return TaskAwareClassificationDataset([data], data_attributes=attributes)

    steps = 20
    stream = benchmark_from_datasets(train=[task((0, 1), 2), task((2, 3), steps)]).train_stream
    strategies: dict[str, tuple[Any, dict[str, float]]] = {
        "cls": (training.Naive, {}),
        "ewc": (training.EWC, {"ewc_lambda": 100}),
        "si": (training.SynapticIntelligence, {"si_lambda": 1, "eps": 0.1}),
        "lwf": (training.LwF, {"alpha": 1, "temperature": 2}),
    }
    strategy, settings = strategies[method]

    class Stopwatch(SupervisedPlugin):
        def before_training_epoch(self, *arguments: Any, **keywords: Any) -> None:
            self.started = clock(device)

        def after_training_epoch(self, *arguments: Any, **keywords: Any) -> None:
            self.seconds = clock(device) - self.started

    def one_round() -> float:
        model = nn.Sequential(
            nn.Linear(784, 400), nn.ReLU(), nn.Linear(400, 400), nn.ReLU(), nn.Linear(400, 10)
        ).to(device)
        stopwatch = Stopwatch()
        with warnings.catch_warnings(action="ignore"):
            learner = strategy(
                model=model,
                optimizer=torch.optim.Adam(model.parameters(), 1e-4, fused=True),
                criterion=nn.CrossEntropyLoss(),
                train_mb_size=_BATCH,
                device=device,
                plugins=[stopwatch],
                evaluator=EvaluationPlugin(loggers=[]),
                **settings,
            )
            for experience in stream:
                learner.train(experience, num_workers=0, pin_memory=False)
        return stopwatch.seconds / steps

    return one_round
