"""The shared step, its optimisers and its schedules."""

import copy

import numpy as np
import pytest
import torch
from helpers import batch, learn_task, learner_for, logits, snapshot
from torch.nn import functional as F

from ebmlib.methods import BGD


def test_bgd_on_a_quadratic():
    """For the loss a * w^2 / 2, E[g] = a * mean and E[g * noise] = a * std."""
    curvature, mean, std, batch_size = 0.5, 1.5, 0.3, 4
    weight = torch.full((2000,), mean, dtype=torch.float64)
    parameters, bgd = {"w": weight}, BGD(lr=1.0, initial_std=std, weight_samples=200)
    _, gradients = bgd.gradients(
        parameters, lambda: (None, [curvature * weight]), seed=0, step=0, samples=batch_size
    )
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


def test_wake_sleep_takes_two_wake_steps_then_ten_and_restarts_with_each_task():
    learner = learner_for(method="ws-ebm", loss="hinge", margin=5)
    learner.add_labels(np.arange(2))

    def is_wake_step(seed):
        x, y = batch([0, 1], seed=seed)
        wake = learner.model.energy(x, y[:, None]).square().mean()
        return bool(torch.isclose(learner.step(x, y), wake))

    assert [step for step in range(15) if is_wake_step(step)] == [0, 1, 12, 13]
    learner.end_task([])
    assert [is_wake_step(step) for step in range(3)] == [True, True, False]


def test_a_cycle_without_wake_steps_is_the_plain_ebm():
    plain, sleeping = learner_for(method="ebm"), learner_for(method="ws-ebm", wake_steps=0)
    for learner in (plain, sleeping):
        learn_task(learner, [0, 1, 2], steps=13)
    torch.testing.assert_close(snapshot(sleeping), snapshot(plain))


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
