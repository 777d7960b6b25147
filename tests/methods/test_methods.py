"""Each method against its literal formula or a closed form."""

import copy

import numpy as np
import pytest
import torch
from helpers import (
    VARIANTS,
    assert_same_state,
    batch,
    build_learner,
    build_model,
    cross_entropy,
    learn_task,
    learner_for,
    logits,
    name_of,
    per_sample_mean,
    results,
    snapshot,
    tiny_spec,
    training,
)
from torch import nn
from torch.nn import functional as F

import ebmlib
from ebmlib._experiments.probes import PROBES
from ebmlib._training.optimisers import SGD
from ebmlib.methods._si import SI


def assert_step_descends(learner, x, y, literal_loss):
    """With SGD, one step must be minus the literal loss's gradient, times the learning rate."""
    parameters = list(learner.parameters.values())
    gradients = torch.autograd.grad(literal_loss, parameters)
    expected = [
        p.detach() - learner.optimiser.lr * g for p, g in zip(parameters, gradients, strict=True)
    ]
    learner.step(x, y)
    torch.testing.assert_close(snapshot(learner), expected, rtol=1e-9, atol=1e-12)


def quadratic(learner, importances, anchors):
    """Rows for classes that came later carry no penalty."""
    triples = zip(learner.parameters.values(), importances, anchors, strict=True)
    return sum((weight * (now[: len(then)] - then) ** 2).sum() for now, weight, then in triples)


@pytest.mark.parametrize("method", ["ewc", "online-ewc", "mas"])
def test_penalty_over_three_tasks_with_new_classes_equals_the_literal_one(method):
    decay = {"decay": 0.5} if method == "online-ewc" else {}
    learner = learner_for(method=method, optimiser="sgd", lr=0.05, strength=0.7, **decay)
    model, history = learner.model, []
    for labels in ([0, 1], [2, 3]):
        x, y = learn_task(learner, labels)
        if method == "mas":
            importance = per_sample_mean(
                model, lambda x, y: logits(model, x).square().sum(), x, y, 1
            )
        else:
            importance = per_sample_mean(model, cross_entropy(model), x, y, 2)
        history.append((importance, snapshot(learner)))
        learner.end_task([(x, y)])
    x, y = learn_task(learner, [4, 5])

    (first, first_anchor), (second, anchor) = history
    anchor_cut = [now[: len(then)] for now, then in zip(anchor, first_anchor, strict=True)]
    older = {
        "ewc": quadratic(learner, first, first_anchor),
        "online-ewc": 0.5 * quadratic(learner, first, anchor_cut),
        "mas": quadratic(learner, first, anchor_cut),
    }[method]
    penalty = (0.7 if method == "mas" else 0.35) * (older + quadratic(learner, second, anchor))
    assert penalty > 1e-5
    assert_step_descends(learner, x, y, cross_entropy(model)(x, y) + penalty)


def test_si_path_integral_on_a_quadratic():
    """Along gradient descent on sum(a * w^2) / 2, each weight's integral has a closed form."""
    curvature, start = torch.tensor([[1.0, 4.0, 0.0], [2.0, -1.0, 3.0]], dtype=torch.float64)
    parameters, lr, steps = {"w": start.clone()}, 0.01, 200
    si, sgd = SI(strength=3.0, damping=0.1), SGD(lr)
    for _ in range(steps):
        gradients = [curvature * parameters["w"]]
        sgd.apply(parameters, si.pull(parameters, gradients))
        si.after_step(parameters, gradients)
    end = start * (1 - lr * curvature) ** steps
    path = curvature * (start**2 - end**2) / (2 - lr * curvature)  # the fall in loss, as lr -> 0
    torch.testing.assert_close(si.state["path/w"], path)

    si.consolidate(type("Holder", (), {"parameters": parameters}), [])
    importance = path / ((end - start) ** 2 + 0.1)
    (pulled,) = si.pull({"w": end + 1}, [torch.zeros_like(end)])
    torch.testing.assert_close(pulled, 2 * 3.0 * importance)
    assert not si.state["path/w"].any()


def test_si_with_new_classes_equals_the_literal_penalty():
    learner = learner_for(method="si", optimiser="sgd", lr=0.05, strength=0.7)
    learner.add_labels(np.array([0, 1]))
    start = snapshot(learner)
    paths = [torch.zeros_like(tensor) for tensor in start]
    for step in range(5):
        x, y = batch([0, 1], seed=step)
        loss = cross_entropy(learner.model)(x, y)
        gradients = torch.autograd.grad(loss, list(learner.parameters.values()))
        paths = [path + 0.05 * g**2 for path, g in zip(paths, gradients, strict=True)]
        learner.step(x, y)
    anchors = snapshot(learner)
    omegas = [p / ((b - a) ** 2 + 0.1) for p, a, b in zip(paths, start, anchors, strict=True)]
    learner.end_task([])
    x, y = learn_task(learner, [2, 3])
    penalty = 0.7 * quadratic(learner, omegas, anchors)
    assert_step_descends(learner, x, y, cross_entropy(learner.model)(x, y) + penalty)


@pytest.mark.parametrize("objective", ["softmax", "ebm"])
@pytest.mark.parametrize(("distil_over", "classes"), [(None, 6), ("old", 4)])
def test_lwf_equals_its_formula(objective, distil_over, classes):
    settings = {"objective": objective, "distil_over": distil_over}
    learner = learner_for(method="lwf", optimiser="sgd", lr=0.05, **settings)
    for labels in ([0, 1], [2, 3]):
        learner.end_task([learn_task(learner, labels)])
    teacher = copy.deepcopy(learner.model)
    x, y = learn_task(learner, [4, 5])
    student = logits(learner.model, x)
    first = 4 if objective == "ebm" else 0
    new = F.cross_entropy(student[:, first:], torch.tensor(y - first))
    targets = (logits(teacher, x).detach() / 2).softmax(1)
    old = -(targets * (student[:, :classes] / 2).log_softmax(1)[:, :4]).sum(1).mean() * 2**2
    assert_step_descends(learner, x, y, new / 3 + old * 2 / 3)


@pytest.mark.parametrize("method", ["si", "online-ewc"])
def test_consolidating_at_every_step_does_pull(method):
    def final(**settings):
        run = training(stream="agnostic", precision="float64", lr=0.01, **settings)
        run.finish()
        return run._shared_weights()

    plain = final(method="cls")
    assert torch.equal(final(method=method, strength=0), plain)
    assert (final(method=method, strength=100) - plain).abs().max() > 0.01


@pytest.mark.parametrize("settings", VARIANTS, ids=name_of)
def test_probes_change_nothing(settings, monkeypatch):
    monkeypatch.setattr("ebmlib._experiments.probes._SAMPLES", 20)
    probes = [name for name, probe in PROBES.items() if probe.needs in (None, "gradients")]
    plain, probed = training(**settings), training(probes=probes, **settings)
    assert results(plain.finish()) | {"probes": 0} == results(probed.finish()) | {"probes": 0}
    assert_same_state(plain.learner.state(), probed.learner.state())
    assert all(probed.record.probes.values())


@pytest.mark.parametrize("settings", [{"method": "ewc"}, {"method": "mas"}, {"method": "lwf"}])
def test_measuring_changes_no_weight_or_batchnorm_buffer(settings):
    spec = tiny_spec(precision="float64", **settings)
    model = build_model(spec, (5,))
    model.trunk.append(nn.BatchNorm1d(12))
    learner = build_learner(spec, (5,), model=model)
    x, y = learn_task(learner, [0, 1])
    before = copy.deepcopy(learner.state())
    learner.fisher([(x, y)])
    learner.energies(x)
    assert_same_state(before, learner.state())
    learner.end_task([(x, y)])
    after = learner.state()
    assert all(torch.equal(before[name], after[name]) for name in before if "model:" in name)
    assert learner.model.training


def test_regularisers_beat_plain_training_when_permutations_share_labels():
    """Class-IL cannot show this: there, a broken regulariser scores what a working one does."""

    def accuracy(**settings):
        spec = ebmlib.RunSpec(
            benchmark="permuted-mnist",
            shared_labels=True,
            iters=250,
            width=64,
            lr=3e-3,
            evaluation_limit=1000,
            **settings,
        )
        return ebmlib.run(spec).accuracy

    plain = accuracy(method="cls")
    assert accuracy(method="ewc", strength=30) > plain + 15
    assert accuracy(method="si", strength=1) > plain + 15


def test_si_adds_up_its_tasks_counts_only_the_loss_and_stays_positive():
    learner = learner_for(method="si", lr=0.3, strength=0.5)
    learner.add_labels(np.arange(4))
    omegas, clamped = [torch.zeros_like(tensor) for tensor in snapshot(learner)], False
    for labels in ([0, 1], [2, 3], [0, 3]):
        start, paths = snapshot(learner), [torch.zeros_like(omega) for omega in omegas]
        for step in range(6):
            (x, y), before = batch(labels, seed=step), snapshot(learner)
            loss = cross_entropy(learner.model)(x, y)
            gradients = torch.autograd.grad(loss, list(learner.parameters.values()))
            learner.step(x, y)
            for path, g, a, b in zip(paths, gradients, before, snapshot(learner), strict=True):
                path += g * (a - b)
        for omega, path, a, b in zip(omegas, paths, start, snapshot(learner), strict=True):
            omega += path / ((b - a) ** 2 + 0.1)
            clamped |= bool((omega < -1e-6).any())
            omega.clamp_(min=0)
        learner.end_task([])
    assert clamped
    torch.testing.assert_close(learner.regulariser.importances(learner.parameters), omegas)


def test_joint_training_forgets_nothing():
    joint, plain = (training(method=m, iters=200, lr=0.02).finish() for m in ("joint", "cls"))
    assert joint.accuracy > 80 > 50 > plain.accuracy
