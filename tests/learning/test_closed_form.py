"""The gradient by hand equals autograd's, and steps aside for anything that it cannot see."""

import math

import pytest
import torch
from helpers import batch, learner_for
from torch import nn

from ebmlib.methods import Regulariser


def train(learner):
    for step in range(12):
        if step == 6:
            learner.end_task([batch([0, 1, 2])])
        loss = learner.step(*batch([0, 1, 2] if step < 6 else [3, 4], seed=step))
    return loss, dict(learner.parameters)


def by_autograd(learner):
    learner._closed_form = lambda: None
    return learner


@pytest.mark.parametrize("objective", ["softmax", "ebm"])
@pytest.mark.parametrize("method", ["ebm", "cls", "bgd", "si"])
def test_training_is_the_same_with_and_without_it(method, objective):
    settings = {"method": method, "objective": objective}
    settings |= {} if method == "bgd" else {"optimiser": "sgd", "lr": 0.1}
    fast, slow = learner_for(**settings), by_autograd(learner_for(**settings))
    torch.testing.assert_close(train(fast), train(slow), rtol=0, atol=1e-12)
    assert fast._closed_form()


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
    plain, changed, slow = (learner_for(method=method, optimiser="sgd", lr=0.1) for _ in range(3))
    for learner in (changed, by_autograd(slow)):
        CHANGES[change](learner)
    torch.testing.assert_close(train(changed), train(slow), rtol=0, atol=1e-12)
    assert train(plain)[0] != train(slow)[0]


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
