"""Each network against the papers' tables, written out layer by layer."""

import numpy as np
import pytest
import torch
from helpers import batch, build_model, learner_for
from torch import nn
from torch.nn import functional as F

from ebmlib import RunSpec
from ebmlib._experiments.datasets import pretraining
from ebmlib.models import softmax_gate, unit_gate
from ebmlib.models._networks import CONVOLUTIONAL, DENSE

NETWORKS = [("split-mnist", name) for name in DENSE] + [("cifar10", name) for name in CONVOLUTIONAL]


def make(benchmark, network, classes=6, seed=0):
    shape = (3, 32, 32) if benchmark == "cifar10" else (7,)
    model = build_model(RunSpec(benchmark=benchmark, network=network, width=20, seed=seed), shape)
    model.double().grow(classes)
    return model, batch([0], shape, size=5)[0]


def layers(model, kind):
    return [layer for layer in model.modules() if isinstance(layer, kind)]


def literal_dense(name, model, x, y):
    fc = layers(model, nn.Linear)
    if name == "linear":
        return -fc[0](x)[torch.arange(len(y)), y]
    x = fc[0](x).relu()
    if name == "classifier":
        return -fc[2](fc[1](x).relu())[torch.arange(len(y)), y]
    if name == "masked":
        masks = torch.zeros(len(y), 2, 20).scatter(2, model.open_units.rows[y], 1)
        return fc[2](fc[1](x * masks[:, 0]).relu() * masks[:, 1])[:, 0]
    embedding = model.embedding.rows[y]
    if name == "capacity":
        return fc[2]((fc[1](x).relu() * embedding).relu())[:, 0]
    x = (x * F.normalize(embedding) + x).relu()
    if name == "gated-twice":
        x = fc[1](x)
        x = (x * F.normalize(embedding) + x).relu()
    return fc[-1](x)[:, 0]


def literal_convolutional(name, model, x, y):
    conv, fc = layers(model, nn.Conv2d), layers(model, nn.Linear)

    def gated(x, here):
        if name != here:
            return x
        return x * (model.embedding.rows[y].softmax(-1) * x.shape[1])[:, :, None, None]

    x = conv[1](conv[0](gated(x, "beginning")).relu()).relu()
    x = F.max_pool2d(gated(x, "middle-v2"), 2)
    x = conv[3](conv[2](x).relu()).relu()
    x = fc[0](F.max_pool2d(gated(x, "middle-v3"), 2).flatten(1))
    if name == "classifier":
        return -fc[2](fc[1](x.relu()).relu())[torch.arange(len(y)), y]
    if not name.startswith("end"):
        return fc[1](x.relu())[:, 0]
    gain = model.embedding.rows[y]
    if name.endswith("softmax"):
        gain = gain.softmax(-1) * gain.shape[-1]
    if name.endswith("norm2"):
        gain = gain / gain.norm(dim=-1, keepdim=True)
    if name.endswith("norm2-scaled"):
        gain = gain / gain.square().mean(-1, keepdim=True).sqrt()
    return fc[1](x * gain)[:, 0]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("benchmark", "name"), NETWORKS)
def test_fast_form_equals_the_table_in_values_and_gradients(benchmark, name, shared):
    model, x = make(benchmark, name)
    labels = np.array([5, 1, 2]) if shared else np.random.default_rng(0).integers(6, size=(5, 3))
    literal = literal_convolutional if benchmark == "cifar10" else literal_dense
    columns = torch.tensor(np.broadcast_to(labels, (5, 3)).T)
    expected = torch.stack([literal(name, model, x, y) for y in columns], dim=1)
    found = model.energy(x, labels)
    torch.testing.assert_close(found, expected)
    weights = torch.linspace(-1, 2, 15).view(5, 3)
    gradients = [
        torch.autograd.grad((energies * weights).sum(), list(model.parameters()))
        for energies in (found, expected)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("benchmark", "name"), NETWORKS)
def test_new_classes_disturb_no_old_one_and_do_not_depend_on_when_they_come(benchmark, name):
    model, x = make(benchmark, name, classes=2)
    before = model.energy(x, [0, 1])
    model.grow(3)
    model.grow(6)
    torch.testing.assert_close(model.energy(x, [0, 1]), before, rtol=0, atol=1e-14)
    assert torch.equal(model.energy(x, range(6)), make(benchmark, name)[0].energy(x, range(6)))
    assert not torch.equal(before, make(benchmark, name, seed=1)[0].energy(x, [0, 1]))


@pytest.mark.parametrize("gate", [unit_gate, softmax_gate])
def test_a_gates_second_derivatives_are_right(gate):
    """The chapter on Theorem 1 needs them, and PyTorch's fused weight norm gets them wrong."""
    assert torch.autograd.gradgradcheck(gate, batch([0], size=3)[0].requires_grad_())


CONVOLUTIONS = 896 + 9_248 + 18_496 + 36_928 + 2_360_320  # Table 9, with its first FC layer


@pytest.mark.parametrize(
    ("benchmark", "network", "width", "inputs", "classes", "count"),
    [
        ("split-mnist", "gated", None, 784, 10, 318_401),
        ("split-mnist", "classifier", None, 784, 10, 478_410),
        ("split-mnist", "gated-twice", None, 784, 10, 318_401 + 160_400),
        ("permuted-mnist", "gated", None, 1024, 100, 1_126_001),
        ("permuted-mnist", "classifier", None, 1024, 100, 2_126_100),
        ("cifar10", "classifier", None, 0, 10, CONVOLUTIONS + 1_049_600 + 10_250),
        ("cifar10", "beginning", None, 0, 10, CONVOLUTIONS + 1_025 + 30),
        ("cifar10", "middle-v2", None, 0, 10, CONVOLUTIONS + 1_025 + 320),
        ("cifar10", "middle-v3", None, 0, 10, CONVOLUTIONS + 1_025 + 640),
        ("cifar10", "end-fix-softmax", None, 0, 10, CONVOLUTIONS + 1_025),
        ("cifar10", "end-softmax", None, 0, 10, CONVOLUTIONS + 1_025 + 10_240),
        ("cifar100", "masked", None, 1024, 100, 2_050_000 + 4_002_000 + 2_001),
        ("cifar100", "classifier", None, 1024, 100, 2_050_000 + 4_002_000 + 200_100),
        # The six counts that Appendix A.3 prints.
        ("split-mnist", "capacity", 512, 3072, 1000, 2_348_545),
        ("split-mnist", "capacity", 1024, 3072, 1000, 5_221_377),
        ("split-mnist", "capacity", 4096, 3072, 1000, 33_468_417),
        ("split-mnist", "classifier", 512, 3072, 1000, 2_349_032),
        ("split-mnist", "classifier", 1024, 3072, 1000, 5_221_352),
        ("split-mnist", "classifier", 4096, 3072, 1000, 33_465_320),
    ],
)
def test_parameter_counts(benchmark, network, width, inputs, classes, count):
    model = build_model(RunSpec(benchmark=benchmark, network=network, width=width), (inputs,))
    model.grow(classes)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


def test_each_mask_keeps_fifteen_percent_and_differs_by_label_and_layer():
    model = build_model(RunSpec(benchmark="cifar100"), (4,))
    model.grow(3)
    masks = [frozenset(units.tolist()) for units in model.open_units.rows.flatten(0, 1)]
    assert [len(mask) for mask in masks] == [300] * 6
    assert len(set(masks)) == 6


def test_frozen_convolutions_give_1024_features_that_do_not_depend_on_the_batch():
    network, weights = pretraining.load_frozen()
    assert RunSpec(benchmark="cifar100").fingerprint.endswith(f"+{weights}")
    images = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8)
    together, alone = (
        pretraining.outputs(network, part, "cifar100", torch.device("cpu"))
        for part in (images, images[:1])
    )
    assert together.shape == (6, 1024)
    torch.testing.assert_close(together[:1], alone, rtol=1e-4, atol=1e-4)


def test_building_and_training_leave_the_global_random_stream_alone():
    state = torch.get_rng_state()
    learner_for((3, 32, 32), benchmark="cifar10", method="bgd").step(*batch([0, 1], (3, 32, 32), 2))
    assert torch.equal(state, torch.get_rng_state())


def test_fixed_gates_are_uniform_and_learned_ones_normal():
    from scipy import stats

    for network, law in (("end-fix", "uniform"), ("end", "norm")):
        rows = make("cifar10", network, classes=50)[0].embedding.rows
        assert stats.kstest(rows.detach().flatten(), law).pvalue > 0.001
