"""Every tensor follows the device, and a step never waits for it."""

from itertools import islice

import numpy as np
import pytest
import torch
from helpers import VARIANTS, build_learner, name_of, results, tiny_spec, training
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import ebmlib
from ebmlib._experiments.training_run import TrainingRun
from ebmlib.models._networks import CONVOLUTIONAL, DENSE

CASES = [
    *VARIANTS,
    *({"network": name} for name in DENSE),
    *({"benchmark": "cifar10", "network": name} for name in CONVOLUTIONAL),
    {"benchmark": "cifar10", "method": "ewc"},
    *({"benchmark": name} for name in ("split-mnist", "permuted-mnist", "cifar100")),
    {"negatives": "most-offending", "loss": "hinge", "tasks": 2},
    {"fallback": "fake", "batch_size": 1},
]


class OneDevice(TorchDispatchMode):
    """The meta device lets some operators mix in CPU tensors. A GPU would refuse, or wait."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        devices = {tensor.device.type for tensor in tensors if tensor.ndim}
        assert len(devices) < 2, f"{operator} mixes devices"
        return operator(*args, **kwargs or {})


def two_tasks(run):
    return list(islice(run.steps(), 2 * run.spec.iters))[-1]


@pytest.mark.parametrize("settings", CASES, ids=name_of)
def test_steps_run_on_the_meta_device(settings, monkeypatch):
    """Meta tensors hold no values, so any read by the host fails too."""
    monkeypatch.setattr(TrainingRun, "_shared_weights", lambda self: None)
    samples = {"weight_samples": 1} if settings.get("method") == "bgd" else {}
    run = training(torch.device("meta"), iters=2, **samples | {"batch_size": 8} | settings)
    with OneDevice():
        assert two_tasks(run).is_meta
        assert run.learner.energies(run.data.test.batch(np.arange(3))[0]).is_meta
    states = (
        run.learner.model.state_dict(),
        run.learner.optimiser.state,
        run.learner.regulariser.state,
    )
    assert all(tensor.is_meta for state in states for tensor in state.values())


def test_the_guard_notices_a_stray_cpu_tensor():
    with pytest.raises(AssertionError, match="mixes devices"), OneDevice():
        torch.empty(3, device="meta").index_select(0, torch.tensor([1]))


def test_labels_and_negatives_do_not_depend_on_the_device():
    spec, drawn = tiny_spec(), {"cpu": [], "meta": []}
    for device, calls in drawn.items():
        learner = build_learner(spec, (2,), torch.device(device))
        learner._differentiate = lambda loss, x, candidates, learner=learner, calls=calls: (
            calls.append(candidates.tolist()),
            [torch.zeros_like(tensor) for tensor in learner.parameters.values()],
        )
        for _ in range(3):
            learner._step(torch.empty(20, 2, device=device), np.arange(20) % 5, np.arange(20))
    assert drawn["cpu"] == drawn["meta"]
    assert drawn["cpu"][0] != drawn["cpu"][1]


@pytest.mark.parametrize("method", ["ebm", "lwf", "ewc"])
def test_bfloat16_stays_near_float32_without_equalling_it(method):
    runs = [training(method=method, precision=name) for name in ("float32", "bfloat16")]
    exact, rounded = (run.finish().entropy[-1] for run in runs)
    assert rounded == pytest.approx(exact, rel=0.01)
    assert not torch.equal(*(run._shared_weights() for run in runs))


@pytest.mark.cuda
@pytest.mark.parametrize(
    "settings", [case for case in CASES if case.get("method") != "bgd"], ids=name_of
)
def test_cuda_equals_cpu(settings):
    """BGD is left out: it draws its weight noise on the device."""
    runs = [
        training(torch.device(name), precision="float64", **settings) for name in ("cpu", "cuda")
    ]
    on_cpu, on_gpu = (run.finish() for run in runs)
    weights = (run.learner.parameters for run in runs)
    torch.testing.assert_close(*weights, rtol=1e-5, atol=1e-6, check_device=False)
    assert on_gpu.accuracy == pytest.approx(on_cpu.accuracy, abs=0.5)


@pytest.mark.cuda
@pytest.mark.parametrize("settings", CASES, ids=name_of)
def test_a_cuda_step_never_waits(settings):
    run = training(torch.device("cuda"), **settings)
    steps = run.steps()
    for _ in range(run.spec.iters // 2):  # new classes copy their first weights over
        next(steps)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = next(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.is_cuda


@pytest.mark.cuda
def test_a_cuda_run_is_stored():
    record = ebmlib.run(tiny_spec(method="bgd"), device="cuda")
    assert record.provenance["device"] == "cuda"
    assert results(ebmlib.run(tiny_spec(method="bgd"), device="cpu")) == results(record)
