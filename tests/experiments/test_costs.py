"""The estimates count the work that a run does. Nothing here is timed."""

from itertools import chain, repeat
from types import SimpleNamespace

import pytest

import ebmlib
from ebmlib import RunSpec
from ebmlib._experiments import costs
from ebmlib._training.objective import Objective
from ebmlib.trainer import Trainer


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"stream": "agnostic"},
        {"benchmark": "permuted-mnist", "tasks": 3},
        {"benchmark": "permuted-mnist", "tasks": 3, "stream": "agnostic"},
        {"benchmark": "permuted-mnist", "tasks": 3, "shared_labels": True},
    ],
    ids=str,
)
def test_the_estimate_counts_the_pairs_that_evaluation_scores(settings, monkeypatch):
    scored, energies = [], Trainer.energies

    def counted(learner, x):
        scored.append(len(x) * len(learner.seen))
        return energies(learner, x)

    monkeypatch.setattr(Trainer, "energies", counted)
    spec = RunSpec(**settings, iters=20, width=8, evaluation_limit=50)
    ebmlib.run(spec, progress=False)
    assert costs._pairs_evaluated(spec) == pytest.approx(sum(scored))


def test_few_steps_do_not_make_a_costly_evaluation_look_cheap():
    spec = RunSpec(benchmark="permuted-mnist", stream="agnostic", iters=1)
    assert costs.seconds(spec) > 300
    assert costs.seconds(spec.model_copy(update={"evaluation_limit": 10})) < 5


@pytest.mark.parametrize("strategy", tuple(ebmlib.negatives.NEGATIVES))
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"benchmark": "permuted-mnist", "tasks": 3},
        {"benchmark": "permuted-mnist", "tasks": 3, "shared_labels": True},
    ],
    ids=str,
)
def test_the_estimate_counts_the_labels_that_training_scores(settings, strategy, monkeypatch):
    widths, candidates = [], Objective.candidates

    def counted(*arguments):
        labels = candidates(*arguments)
        widths.append(labels.shape[1])
        return labels

    monkeypatch.setattr(Objective, "candidates", counted)
    spec = RunSpec(**settings, negatives=strategy, iters=5, width=8, evaluation_limit=50)
    ebmlib.run(spec, progress=False)
    assert costs._labels_per_sample(spec) == pytest.approx(sum(widths) / len(widths), rel=0.02)


def test_more_negatives_cost_more_only_where_layers_follow_the_gate():
    def ratio(benchmark):
        many, one = (RunSpec(benchmark=benchmark, negatives=n) for n in ("all-seen", "one-batch"))
        return costs.seconds(many) / costs.seconds(one)

    assert ratio("cifar100") > 3
    assert ratio("cifar10") == 1


def test_a_slow_start_does_not_set_the_pace(monkeypatch):
    clock, durations = SimpleNamespace(now=0), chain([0.02] * 20, repeat(0.005))

    def product(left, right):
        clock.now += next(durations)

    monkeypatch.setattr(costs, "product", product)
    monkeypatch.setattr(costs, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    assert costs.pace.__wrapped__() == pytest.approx(0.005 / costs._PRODUCT_SECONDS)
