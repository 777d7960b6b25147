"""The code that a reader studies is the code that trains: any change to it reaches the step."""

import copy
import math

import numpy as np
import pytest
import torch
from helpers import batch, learner_for
from torch import nn
from torch.nn import functional as F

from ebmlib.methods import Regulariser
from ebmlib.models import unit_gate


def train(learner):
    for step in range(12):
        if step == 6:
            learner.end_task([batch([0, 1, 2])])
        loss = learner.step(*batch([0, 1, 2] if step < 6 else [3, 4], seed=step))
    return loss, dict(learner.parameters)


def test_editing_the_gate_changes_training(monkeypatch):
    usual = train(learner_for(optimiser="sgd", lr=0.1))[0]
    monkeypatch.setattr(unit_gate, "__code__", (lambda embedding: embedding.tanh()).__code__)
    assert train(learner_for(optimiser="sgd", lr=0.1))[0] != usual


@pytest.mark.parametrize("method", ["ebm", "cls"])
def test_a_step_is_that_of_a_plain_loop(method):
    learner, (x, y) = learner_for(method=method, optimiser="sgd", lr=0.1), batch([0, 1])
    plain = copy.deepcopy(learner.model)
    plain.grow(2)
    F.cross_entropy(-plain.energy(x, np.arange(2)), torch.tensor(y)).backward()
    torch.optim.SGD(plain.parameters(), 0.1).step()
    learner.step(x, y)
    torch.testing.assert_close(learner.model.state_dict(), plain.state_dict(), rtol=0, atol=1e-14)


class Halved(Regulariser):
    def loss_weight(self, learner):
        return 0.5


def doubled(layer):
    return lambda x: 2 * type(layer).forward(layer, x)


CHANGES = {
    "loss weight": lambda it: setattr(it, "regulariser", Halved()),
    "assigned loss weight": lambda it: setattr(it.regulariser, "loss_weight", lambda _: 0.5),
    "assigned penalty": lambda it: setattr(it.regulariser, "penalty", lambda _, x, f: f.mean()),
    "forward hook": lambda it: it.model.trunk.register_forward_hook(lambda m, x, out: 2 * out),
    "pre-hook": lambda it: it.model.trunk[1].register_forward_pre_hook(lambda m, x: 2 * x[0]),
    "gradient hook": lambda it: it.model.trunk[1].weight.register_hook(lambda g: 2 * g),
    "patched layer": lambda it: setattr(it.model.trunk[1], "forward", doubled(it.model.trunk[1])),
    "added layer": lambda it: it.model.trunk.append(nn.Tanh()),
    "frozen weight": lambda it: it.model.trunk[1].weight.requires_grad_(False),
}


@pytest.mark.parametrize("method", ["ebm", "cls"])
@pytest.mark.parametrize("change", CHANGES)
def test_every_hook_counts(change, method):
    plain, changed = (learner_for(method=method, optimiser="sgd", lr=0.1) for _ in range(2))
    CHANGES[change](changed)
    assert train(plain)[0] != train(changed)[0]


def test_a_hook_on_all_modules_counts():
    learner = learner_for()
    with nn.modules.module.register_module_forward_hook(
        lambda module, x, out: 0 * out if isinstance(module, nn.ReLU) else out
    ):
        assert learner.step(*batch([0, 1])) == pytest.approx(math.log(2))


def test_half_the_loss_weight_is_half_the_rate():
    weighted, slower = (learner_for(optimiser="sgd", lr=lr) for lr in (0.2, 0.1))
    weighted.regulariser = Halved()
    torch.testing.assert_close(train(weighted)[1], train(slower)[1])
