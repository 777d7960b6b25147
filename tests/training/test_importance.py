"""The Fisher and its kin against a pass per sample."""

import copy

import pytest
import torch
from helpers import assert_same_state, batch, learn_task, learner_for, logits, per_sample_mean
from torch import nn
from torch.nn import functional as F

from ebmlib._training.importance import gradient_magnitudes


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
