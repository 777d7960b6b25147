"""Users' own networks train as they do in a plain PyTorch loop."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import CPU, cross_entropy, per_sample_mean
from torch import nn
from torchvision.models.resnet import BasicBlock

from ebmlib import ContinualClassifier
from ebmlib._estimator.fitting import new_learner
from ebmlib._estimator.settings import resolved


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.LSTM(5, 4, 2, batch_first=True)

    def forward(self, x):
        assert self.layers.training or not torch.is_grad_enabled()  # as cuDNN demands
        return self.layers(x)[0][:, -1]


class Tied(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh() @ self.weight


def convolutions():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 4, 3, groups=2))


def frozen_start():
    frozen = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)).requires_grad_(False).eval()
    return nn.Sequential(frozen, nn.Conv2d(4, 2, 1))


IMAGE, SEQUENCE = (3, 6, 6), (7, 5)
TRUNKS = {
    "convolutions": (convolutions, IMAGE),
    "channels last": (lambda: convolutions().to(memory_format=torch.channels_last), IMAGE),
    "residual": (lambda: BasicBlock(3, 3), IMAGE),
    "frozen start": (frozen_start, IMAGE),
    "recurrent": (Recurrent, SEQUENCE),
    "attention": (lambda: nn.TransformerEncoderLayer(5, 1, 8, 0, batch_first=True), SEQUENCE),
    "one dimension": (lambda: nn.Sequential(nn.Conv1d(7, 3, 2), nn.GroupNorm(1, 3)), SEQUENCE),
    "weight norm": (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(5, 4)), (5,)),
    "tied": (lambda: Tied(5, 4), (5,)),
}


@pytest.mark.parametrize("name", TRUNKS)
def test_steps_and_the_fisher_equal_a_plain_loop(name):
    torch.manual_seed(0)
    (build, shape), y = TRUNKS[name], np.arange(9) % 3
    settings = resolved({"method": "ewc"}, shape, False) | {"precision": "float64"}
    learner = new_learner(settings, shape, build(), CPU)
    learner.add_labels(y)
    plain = copy.deepcopy(learner.model)
    optimiser = torch.optim.Adam(plain.parameters(), settings["lr"])
    for x in torch.randn(4, 9, *shape, dtype=torch.float64):
        learner.step(x, y)
        optimiser.zero_grad()
        cross_entropy(plain)(x, y).backward()
        optimiser.step()
    torch.testing.assert_close(learner.model.state_dict(), plain.state_dict(), atol=1e-7, rtol=0)

    trained = [tensor.requires_grad for tensor in plain.parameters()]
    plain.train(name == "recurrent").requires_grad_(True)
    slow = per_sample_mean(plain, cross_entropy(plain), x, y, 2)
    expected = [tensor for tensor, keep in zip(slow, trained, strict=True) if keep]
    torch.testing.assert_close(learner.fisher([(x, y)]), expected)


X, Y = np.random.default_rng(0).random((30, *IMAGE)), np.arange(30) % 3


@pytest.mark.parametrize("method", ["ebm", "ewc", "lwf"])
def test_a_frozen_batch_norm_keeps_its_statistics(method):
    model = ContinualClassifier(method, 0, iters=3, trunk=frozen_start().train())
    model.partial_fit(X, Y).partial_fit(X, Y + 3)
    assert not model._fitted.learner.model.trunk[0][0][1].running_mean.any()


def test_threads_may_predict_at_once():
    modes = []

    class Watched(nn.BatchNorm2d):
        def forward(self, x):
            modes.append((self.training, hasattr(model, "classes_") and trained.training))
            return super().forward(x)

    model = ContinualClassifier("ebm", 0, iters=3, trunk=Watched(3))
    trained = model.fit(X, Y)._fitted.learner.model
    before = model.energy(X)
    modes.clear()
    with ThreadPoolExecutor(4) as pool:
        assert all((found == before).all() for found in pool.map(model.energy, [X] * 20))
    assert set(modes) == {(False, True)}  # no call switches a mode that another could see
