"""A replayed step is the step that Python would have taken."""

import pytest
import torch
from helpers import VARIANTS, name_of, training
from torch.fx.experimental.proxy_tensor import make_fx

from ebmlib._training import cuda_graphs

CASES = [
    *VARIANTS,
    {"network": "gated-twice"},
    {"network": "masked"},
    {"network": "masked", "method": "ws-ebm", "negatives": "most-offending", "loss": "hinge"},
    {"benchmark": "cifar10", "method": "ws-ebm", "batch_size": 8},
    {"benchmark": "permuted-mnist", "method": "lwf", "tasks": 3, "batch_size": 40},
    {"fallback": "fake", "batch_size": 1},
]


@pytest.fixture
def recorded(monkeypatch):
    """Without a GPU a trace stands in. Like a graph, it freezes all but the tensors' values."""
    graphs, on_gpu = [], cuda_graphs._Graph

    def record(function, x, columns):
        graphs.append(on_gpu(function, x, columns) if x.is_cuda else make_fx(function)(x, columns))
        return graphs[-1]

    monkeypatch.setattr(cuda_graphs, "_Graph", record)
    monkeypatch.setattr(cuda_graphs, "_CALLS_BEFORE_RECORDING", 1)
    return graphs


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("settings", CASES, ids=name_of)
def test_replayed_steps_equal_plain_ones(settings, device, recorded):
    plain, replayed = (
        training(torch.device(device), ["loss"], precision="float64", **settings) for _ in range(2)
    )
    plain.finish(callback=lambda run, loss: None)
    assert not recorded
    if device == "cpu":
        replayed.learner._graphs = cuda_graphs.Graphs()
    replayed.finish()
    assert recorded
    torch.testing.assert_close(*(run._shared_weights() for run in (plain, replayed)))
    torch.testing.assert_close(*(run.record.probe("loss") for run in (plain, replayed)))


def test_a_run_on_the_cpu_records_nothing(recorded):
    training().finish()
    assert not recorded
