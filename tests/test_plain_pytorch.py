"""The public parts in a loop of the user's own."""

import copy

import pytest
import torch
from torch import nn

from ebmlib import EbmlibError, losses, negatives
from ebmlib.models import Classifier, LateGate

X = torch.randn(12, 5, generator=torch.Generator().manual_seed(0))
Y = torch.arange(12) % 2


def step(model, optimiser, y):
    loss = losses.likelihood(model(X, torch.column_stack([y, negatives.all_others(y, y)]))).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss


@pytest.mark.parametrize("kind", [LateGate, Classifier])
@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.Adam(weights, 0.1),
        lambda weights: torch.optim.Adam(weights, 0.1, fused=True),
        lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.9),
    ],
)
def test_an_optimiser_follows_a_model_as_if_it_had_always_had_all_classes(kind, make):
    growing = kind(nn.Linear(5, 4), 4, seed=0)
    whole = copy.deepcopy(growing)
    whole.grow(6)
    optimisers = [make(model.parameters()) for model in (growing, whole)]
    for y in (Y, Y, Y + 2, Y + 4, Y):
        growing.grow(y.max())
        growing.grow(y.max() + 1)
        found = step(growing, optimisers[0], y)
        torch.testing.assert_close(found, step(whole, optimisers[1], y))
    # The readout's bias has no gradient but rounding, which Adam amplifies.
    keys = whole.state_dict().keys() - {"readout.bias"}
    torch.testing.assert_close(*({k: m.state_dict()[k] for k in keys} for m in (growing, whole)))

    fresh = nn.Sequential(kind(nn.Linear(5, 4), 4, seed=1))
    fresh.load_state_dict(nn.Sequential(growing).state_dict())
    assert fresh[0].classes == 6
    assert torch.equal(fresh[0](X, range(6)), growing(X, torch.arange(6)))


@pytest.mark.parametrize("kind", [LateGate, Classifier])
@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 2], "model.grow"), ([[-1]] * 12, "-1 is not"), ([0.5], "whole"), ([[0]], "do not fit")],
)
def test_labels_that_make_no_sense_are_named(kind, labels, message):
    model = kind(nn.Linear(5, 4), 4, seed=0)
    model.grow(2)
    with pytest.raises(EbmlibError, match=message):
        model(X, torch.tensor(labels))


def test_negatives_take_tensors_in_any_order():
    y = torch.tensor([7, 2, 5, 2] * 50)
    assert negatives.all_others(y, y)[:2].tolist() == [[2, 5], [5, 7]]
    drawn, again = (negatives.one_other(y, y, torch.Generator().manual_seed(0)) for _ in range(2))
    assert torch.equal(drawn, again)
    assert {(a, b) for a, b in zip(y.tolist(), drawn[:, 0].tolist(), strict=True)} == {
        (a, b) for a in (2, 5, 7) for b in (2, 5, 7) if a != b
    }
    with pytest.raises(EbmlibError, match="no label but the true one"):
        negatives.one_other(y[:1], y[:1])
    with pytest.raises(EbmlibError, match="7 is not in the pool"):
        negatives.all_others(y, [2, 5])
