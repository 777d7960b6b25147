"""Each method against its literal formula or a closed form."""

import copy

import numpy as np
import pytest
import torch
from helpers import (
    CPU,
    VARIANTS,
    assert_same_state,
    batch,
    learner_for,
    name_of,
    results,
    tiny_spec,
    training,
)
from torch import nn
from torch.nn import functional as F

import ebmlib
from ebmlib._assembly import build_learner, build_model
from ebmlib._importance import gradient_magnitudes
from ebmlib._probes import PROBES
from ebmlib._updaters import BGD, SGD
from ebmlib.methods._si import SI


def logits(model, x):
    return model.head(model.trunk(x))


def per_sample_mean(model, value_of, x, y, power):
    parameters = list(model.parameters())
    gradients = [
        torch.autograd.grad(value_of(x[[i]], y[[i]]), parameters, materialize_grads=True)
        for i in range(len(y))
    ]
    return [torch.stack(column).abs().pow(power).mean(0) for column in zip(*gradients, strict=True)]


def cross_entropy(model):
    return lambda x, y: F.cross_entropy(logits(model, x), torch.as_tensor(y))


def learn_task(learner, labels, steps=5, shape=(5,)):
    for step in range(steps):
        learner.step(*batch(labels, shape, seed=step + 10 * labels[0]))
    return batch(labels, shape, seed=99)


def snapshot(learner):
    return [parameter.detach().clone() for parameter in learner.parameters.values()]


def assert_step_descends(learner, x, y, literal_loss):
    """With SGD, one step must be minus the literal loss's gradient, times the learning rate."""
    parameters = list(learner.parameters.values())
    gradients = torch.autograd.grad(literal_loss, parameters)
    expected = [
        p.detach() - learner.updater.lr * g for p, g in zip(parameters, gradients, strict=True)
    ]
    learner.step(x, y)
    torch.testing.assert_close(snapshot(learner), expected, rtol=1e-9, atol=1e-12)


def quadratic(learner, importances, anchors):
    """Rows for classes that came later carry no penalty."""
    triples = zip(learner.parameters.values(), importances, anchors, strict=True)
    return sum((weight * (now[: len(then)] - then) ** 2).sum() for now, weight, then in triples)


@pytest.mark.parametrize(
    ("benchmark", "network"),
    [
        ("octants", "classifier"),
        ("octants", "gated"),
        ("octants", "gated-twice"),
        ("octants", "masked"),
        ("cifar10", "classifier"),
        ("cifar10", "middle-v2"),
    ],
)
def test_fisher_equals_a_per_sample_loop(benchmark, network):
    shape = (3, 32, 32) if benchmark == "cifar10" else (5,)
    learner = learner_for(shape, benchmark=benchmark, network=network, negatives="all-seen")
    x, y = learn_task(learner, [0, 1, 2], steps=1, shape=shape)

    def loss(x, y):
        return F.cross_entropy(-learner.model.energy(x, [0, 1, 2]), torch.tensor(y))

    found = learner.fisher([(x[:9], y[:9]), (x[9:], y[9:])])
    torch.testing.assert_close(found, per_sample_mean(learner.model, loss, x, y, 2))


def test_fisher_under_the_ebm_objective_spares_absent_classes():
    learner = learner_for(method="ewc", objective="ebm")
    learn_task(learner, [0, 1])
    x, y = learn_task(learner, [2, 3])

    def loss(x, y):
        return F.cross_entropy(logits(learner.model, x)[:, 2:], torch.tensor(y - 2))

    found = learner.fisher([(x, y)])
    torch.testing.assert_close(found, per_sample_mean(learner.model, loss, x, y, 2))
    assert not found[-2][:2].any()


def test_fisher_skips_classes_that_training_never_reached():
    learner = learner_for(method="ewc")
    learn_task(learner, [0, 2])
    x, y = batch([0, 1, 2, 3])
    torch.testing.assert_close(learner.fisher([(x, y)]), learner.fisher([(x[::2], y[::2])]))


def test_importance_copes_with_batchnorm_reused_layers_and_tied_weights():
    torch.manual_seed(0)
    twice, tied, twin = nn.Linear(4, 4), nn.Linear(4, 4, bias=False), nn.Linear(4, 4)
    twin.weight = tied.weight
    model = nn.Sequential(
        nn.Linear(5, 4),
        nn.ReLU(inplace=True),
        nn.BatchNorm1d(4),
        twice,
        nn.Tanh(),
        twice,
        tied,
        twin,
    ).double()
    x, y = batch([0])
    before = copy.deepcopy(model.state_dict())
    found = gradient_magnitudes(model, lambda: model(x).square().sum(1), power=2)
    assert_same_state(before, model.state_dict())
    assert model.training
    expected = per_sample_mean(model.eval(), lambda x, y: model(x).square().sum(), x, y, 2)
    torch.testing.assert_close([part / len(y) for part in found], expected)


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
    learner._meet(np.array([0, 1]))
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
def test_lwf_equals_its_formula(objective):
    learner = learner_for(method="lwf", objective=objective, optimiser="sgd", lr=0.05)
    for labels in ([0, 1], [2, 3]):
        learner.end_task([learn_task(learner, labels)])
    teacher = copy.deepcopy(learner.model)
    x, y = learn_task(learner, [4, 5])
    student = logits(learner.model, x)
    first = 4 if objective == "ebm" else 0
    new = F.cross_entropy(student[:, first:], torch.tensor(y - first))
    targets = (logits(teacher, x).detach() / 2).softmax(1)
    old = -(targets * (student / 2).log_softmax(1)[:, :4]).sum(1).mean() * 2**2
    assert_step_descends(learner, x, y, new / 3 + old * 2 / 3)


def test_bgd_on_a_quadratic():
    """For the loss a * w^2 / 2, E[g] = a * mean and E[g * noise] = a * std."""
    curvature, mean, std, batch_size = 0.5, 1.5, 0.3, 4
    weight = torch.full((2000,), mean, dtype=torch.float64)
    parameters, bgd = {"w": weight}, BGD(lr=1.0, initial_std=std, weight_samples=200, seed=0)
    gradients = bgd.gradients(parameters, lambda: [curvature * weight], step=0, samples=batch_size)
    assert (weight == mean).all()
    bgd.apply(parameters, gradients)
    a = curvature * batch_size
    half = std * a * std / 2
    assert weight.mean() == pytest.approx(mean - std**2 * a * mean, abs=3e-4)
    expected_std = std * (1 + half**2) ** 0.5 - std * half
    assert bgd.state["std/w"].mean() == pytest.approx(expected_std, abs=5e-4)


def test_adam_with_late_classes_equals_torch_with_all_classes_from_the_start():
    learner = learner_for(method="cls", lr=0.01)
    peer = copy.deepcopy(learner.model)
    peer.grow(4)
    optimiser = torch.optim.Adam(peer.parameters(), lr=0.01)
    for step in range(10):
        x, y = batch([0, 1] if step < 5 else [2, 3], seed=step)
        learner.step(x, y)
        optimiser.zero_grad()
        F.cross_entropy(logits(peer, x)[:, : y.max() + 1], torch.tensor(y)).backward()
        optimiser.step()
    torch.testing.assert_close(snapshot(learner), list(peer.parameters()))


@pytest.mark.parametrize("method", ["si", "online-ewc"])
def test_consolidating_at_every_step_does_pull(method):
    def final(**settings):
        run = training(stream="agnostic", precision="float64", lr=0.01, **settings)
        run.finish()
        return run._shared_weights()

    plain = final(method="cls")
    assert torch.equal(final(method=method, strength=0), plain)
    assert (final(method=method, strength=100) - plain).abs().max() > 0.01


def test_wake_sleep_takes_two_wake_steps_then_ten_and_restarts_with_each_task():
    learner = learner_for(method="ws-ebm", loss="hinge", margin=5)
    learner._meet(np.arange(2))

    def is_wake_step(seed):
        x, y = batch([0, 1], seed=seed)
        wake = learner.model.energy(x, y[:, None]).square().mean()
        return bool(torch.isclose(learner.step(x, y), wake))

    assert [step for step in range(15) if is_wake_step(step)] == [0, 1, 12, 13]
    learner.end_task([])
    assert [is_wake_step(step) for step in range(3)] == [True, True, False]


def test_most_offending_is_the_lowest_wrong_energy_in_the_batch():
    learner = learner_for(negatives="most-offending", loss="log")
    learn_task(learner, [0, 1])
    x, y = learn_task(learner, [2, 3, 4, 5])
    energies = learner.model.energy(x, range(6)).tolist()
    gaps = [
        row[true] - min(row[label] for label in (2, 3, 4, 5) if label != true)
        for row, true in zip(energies, y, strict=True)
    ]
    assert learner.step(x, y) == pytest.approx(np.log1p(np.exp(gaps)).mean())


@pytest.mark.parametrize(("objective", "moved"), [("softmax", [0, 1, 2, 3]), ("ebm", [2, 3])])
def test_which_labels_a_step_moves(objective, moved):
    learner = learner_for(objective=objective, optimiser="sgd", lr=0.1)
    learn_task(learner, [0, 1, 2, 3])
    before = learner.model.embedding.rows.detach().clone()
    learner.step(*batch([2, 3]))
    assert (learner.model.embedding.rows != before).any(1).nonzero().flatten().tolist() == moved


def test_a_fake_label_is_trained_against_but_never_predicted():
    learner = learner_for(fallback="fake")
    assert learner.step(*batch([0])) is not None
    assert learner.energies(batch([0])[0]).shape == (12, 1)
    assert learner_for(fallback="recent").step(*batch([0])) is None


@pytest.mark.parametrize("settings", VARIANTS, ids=name_of)
def test_probes_change_nothing(settings):
    probes = [name for name, probe in PROBES.items() if probe.needs in (None, "gradients")]
    plain, probed = training(**settings), training(probes=probes, **settings)
    assert results(plain.finish()) | {"probes": 0} == results(probed.finish()) | {"probes": 0}
    assert_same_state(plain.learner._state(), probed.learner._state())
    assert all(probed.record.probes.values())


@pytest.mark.parametrize("settings", [{"method": "ewc"}, {"method": "mas"}, {"method": "lwf"}])
def test_measuring_changes_no_weight_or_batchnorm_buffer(settings):
    spec = tiny_spec(precision="float64", **settings)
    model = build_model(spec, (5,))
    model.trunk.append(nn.BatchNorm1d(12))
    learner = build_learner(spec, model, CPU)
    x, y = learn_task(learner, [0, 1])
    before = copy.deepcopy(learner._state())
    learner.fisher([(x, y)])
    learner.energies(x)
    assert_same_state(before, learner._state())
    learner.end_task([(x, y)])
    after = learner._state()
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
