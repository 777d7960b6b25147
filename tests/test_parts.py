"""Losses, negatives and metrics, on worked values."""

from functools import partial
from math import e, exp, log

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ebmlib import losses, metrics
from ebmlib._training.objective import FAKE_LABEL, Objective
from ebmlib.methods._wake_sleep import WAKE_LOSSES
from ebmlib.negatives import NEGATIVES

ENERGIES = torch.tensor([[0.5, 2.0], [1.0, 0.25]], dtype=torch.float64)
FREE = [-log(exp(-0.5) + exp(-2)), -log(exp(-1) + exp(-0.25))]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (losses.likelihood, [0.5 - FREE[0], 1 - FREE[1]]),
        (losses.log, [log(1 + exp(-1.5)), log(1 + exp(0.75))]),
        (losses.hinge, [0, 1.75]),
        (lambda energies: losses.hinge(energies, margin=2), [0.5, 2.75]),
        (losses.square_square, [0.25, 1 + 0.75**2]),
        (partial(losses.square_square, margin=3), [0.25 + 1, 1 + 2.75**2]),
        (partial(losses.square_exponential, gamma=1), [0.25 + 1 / e**2, 1 + exp(-0.25)]),
        (losses.square_exponential, [0.25 + 2.3 / e**2, 1 + 2.3 * exp(-0.25)]),
        (losses._difference, [-1.5 + 0.25 + 4, 0.75 + 1 + 0.0625]),
        (WAKE_LOSSES["square"], [0.25, 1]),
        (WAKE_LOSSES["energy"], [0.5, 1]),
        (WAKE_LOSSES["prototype"], [-1.5 + 0.8 * 4.25, 0.75 + 0.8 * 1.0625]),
        (
            WAKE_LOSSES["free-energy"],
            [0.5 - FREE[0] + 0.8 * (0.25 + FREE[0] ** 2), 1 - FREE[1] + 0.8 * (1 + FREE[1] ** 2)],
        ),
    ],
)
def test_loss_on_worked_values(loss, expected):
    assert loss(ENERGIES).tolist() == pytest.approx(expected)


def test_likelihood_survives_huge_energies():
    assert losses.likelihood(torch.tensor([[1e4, -1e4], [-1e4, 1e4]])).tolist() == [2e4, 0]


def draw(strategy, y, last_met, fallback="recent"):
    rng = np.random.default_rng(0)
    objective = Objective.of("likelihood", strategy, fallback)
    return objective.candidates(np.array(y), np.array(last_met), rng)[:, 1:]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 8), min_size=2).filter(lambda y: len(set(y)) > 1))
def test_negatives_are_the_other_labels(y):
    last_met = [0] * 9 + [-1, 0]
    for strategy in NEGATIVES:
        pool = {*range(9), 10} if strategy == "all-seen" else set(y)
        for true, row in zip(y, draw(strategy, y, last_met).tolist(), strict=True):
            if strategy.startswith("one"):
                assert len(row) == 1
                assert row[0] in pool - {true}
            else:
                assert row == sorted(pool - {true})


@pytest.mark.parametrize(("strategy", "share"), [("one-batch", 0.5), ("one-frequency", 0.8)])
def test_one_negative_is_uniform_or_by_frequency(strategy, share):
    y = [3] * 5000 + [0] * 400 + [7] * 100
    drawn = draw(strategy, y, [0] * 8)[:5000]
    assert (drawn == 0).mean() == pytest.approx(share, abs=0.025)


def test_fallbacks_for_a_batch_of_one_class():
    y, last_met = [2] * 300, [4, 8, 9, -1, 6]
    assert set(draw("one-batch", y, last_met, "recent").flat) == {1}
    assert set(draw("one-batch", y, last_met, "seen").flat) == {0, 1, 4}
    assert set(draw("one-batch", y, last_met, "fake").flat) == {FAKE_LABEL}


def test_matrix_metrics():
    matrix = [[90, 99, 0], [95, 80, 0], [50, 70, 60]]
    assert metrics.average_accuracy(matrix) == 60
    assert metrics.backward_transfer(matrix) == -25
    assert metrics.forgetting(matrix) == 27.5
    assert metrics.incremental_accuracy(matrix) == pytest.approx((90 + 87.5 + 60) / 3)
    assert metrics.incremental_accuracy(matrix, [2, 1, 1]) == pytest.approx((90 + 90 + 57.5) / 3)
    assert metrics.backward_transfer([[80]]) == metrics.forgetting([[80]]) == 0


def test_entropy_and_cosine():
    energies = torch.tensor([[1.0, 1.0, 1.0], [0.0, 1e4, 1e4], [0.3, -1.0, 2.0]])
    expected = [log(3), 0, stats.entropy(np.exp([-0.3, 1.0, -2.0]))]
    assert metrics.entropy(energies).tolist() == pytest.approx(expected)
    assert metrics.cosine(torch.tensor([3.0, 4]), torch.tensor([2.0, 0])) == pytest.approx(0.6)
    assert metrics.cosine(torch.zeros(2), torch.ones(2)) == 0
