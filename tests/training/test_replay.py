import numpy as np
import pytest
import torch
from helpers import assert_same_state, batch, learner_for, training
from scipy import stats
from sklearn.datasets import load_digits
from torch.nn import functional as F

from ebmlib import ContinualClassifier, losses
from ebmlib._training.replay import ReplayBuffer


def filled(size, seed, passes=2):
    reservoir = ReplayBuffer(size, seed)
    for step, rows in enumerate(np.array_split(np.tile(np.arange(60), passes), 9 * passes)):
        x, y = reservoir.mix(torch.tensor(rows)[:, None], rows % 7, rows, step)
        assert (x[:, 0].numpy() % 7 == y).all()
        assert len(y) <= 2 * len(rows)
    return reservoir.state()["x"][:, 0].tolist()


def test_the_reservoir_is_a_uniform_choice_with_no_sample_twice():
    kept = [filled(10, seed) for seed in range(300)]
    assert {len(set(each)) for each in kept} == {10}
    assert stats.chisquare(np.bincount(np.ravel(kept), minlength=60)).pvalue > 0.01
    assert sorted(filled(1000, 0)) == list(range(60))
    assert sorted(filled(10, 0, passes=1)) == sorted(kept[0])


def test_a_step_with_replay_is_a_step_on_both_batches():
    replaying, plain = learner_for(method="cls", memory=50), learner_for(method="cls")
    old, new = batch([0, 1]), batch([2, 3], seed=1)
    for learner in (replaying, plain):
        learner.step(*old)
    replaying.step(*new)
    plain.step(torch.cat([new[0], old[0]]), np.concatenate([new[1], old[1]]))
    torch.testing.assert_close(replaying.model.state_dict(), plain.model.state_dict())


@pytest.mark.parametrize("stream", ["aware", "agnostic"])
def test_replay_keeps_old_classes(stream):
    settings = {"method": "cls", "iters": 150, "lr": 0.02, "stream": stream}
    assert (
        training(**settings, memory=100).finish().accuracy
        > training(**settings).finish().accuracy + 30
    )


def test_a_saved_estimator_holds_its_samples_and_goes_on_exactly(tmp_path):
    x, y = load_digits(return_X_y=True)
    model = ContinualClassifier("cls", 0, iters=60, width=64, memory=100)
    model.partial_fit(x[y < 5], y[y < 5]).save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model")
    states = [m.partial_fit(x[y > 4], y[y > 4])._fitted.learner.state() for m in (model, loaded)]
    assert_same_state(*states)
    assert states[0]["memory:x"].shape == (100, 64)
    assert model.score(x[y < 5], y[y < 5]) > 0.7
    assert 3 not in model.forget(3)._fitted.learner.state()["memory:y"]


def test_the_prototype_wakes_against_fake_labels_for_half_of_each_task():
    learner, scored = learner_for(method="ws-ebm", wake="prototype", iters=4), []
    score = learner.score
    learner.score = lambda features, labels: scored.append(labels) or score(features, labels)
    for _ in range(4):
        learner.step(*batch([0, 1], size=200))
    assert [set(labels[:, 1]) for labels in scored] == [set(range(-10, 0))] * 2 + [{0, 1}] * 2
    assert learner.energies(batch([0])[0]).shape == (12, 2)


def test_the_bounded_reading_passes_every_energy_through_a_softplus():
    learner, (x, y) = learner_for(method="ws-ebm", wake="bounded", wake_steps=1), batch([0, 1])
    learner.add_labels(y)
    for loss in (lambda energies: energies[:, 0], losses.likelihood):
        bounded = F.softplus(learner.model.energy(x, np.c_[y, 1 - y]))
        torch.testing.assert_close(learner.energies(x)[np.arange(12), y], bounded[:, 0])
        torch.testing.assert_close(learner.step(x, y), loss(bounded).mean())
