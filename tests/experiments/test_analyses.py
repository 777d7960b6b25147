"""Capacity data, interference, shares and the oracle's offsets, against independent forms."""

import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import CPU, batch, learner_for, results, stand_in, tiny_spec, training
from scipy import stats

import ebmlib
from ebmlib import RunSpec
from ebmlib._experiments import interference, measures, oracle
from ebmlib._experiments.datasets import noise
from ebmlib._experiments.datasets.dataset import octants
from ebmlib._experiments.runner import load_benchmark
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import TrainingRun


def test_the_hash_is_splitmix64():
    def literal(counter):
        z = (counter + 1) * 0x9E3779B97F4A7C15 % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    counters = [0, 1, 5_000_000 * 384]
    assert literal(0) == 0xE220A8397B1DCDAF  # the generator's first output for seed 0
    assert [v % 2**64 for v in noise._mix(torch.tensor(counters)).tolist()] == [
        literal(counter) for counter in counters
    ]


def test_random_images_are_uniform_unrelated_and_fixed_by_their_number():
    x = noise.images(torch.arange(4_999_900, 5_000_000), torch.float64)
    assert x.shape == (100, 3072)
    assert (x.min(), x.max()) == (-1, 1)
    assert stats.kstest(x.flatten(), "uniform", (-1, 2)).statistic < 0.01
    assert (x.corrcoef() - torch.eye(100)).abs().max() < 0.1
    assert torch.equal(noise.images(torch.tensor([4_999_907]), torch.float64)[0], x[7])


def test_five_million_images_are_never_held():
    spec = RunSpec(benchmark="random-images", samples=5_000_000, width=8)
    tracemalloc.start()
    data, fingerprint = load_benchmark(spec)
    run = TrainingRun(spec, data, CPU)
    next(run.steps())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fingerprint == spec.fingerprint
    assert run.data.train.stored.shape == (5_000_000,)
    assert peak < 1e9  # the images would take 15 GB as bytes


@pytest.mark.parametrize("method", ["cls", "ebm"])
def test_a_few_random_images_are_memorised(method):
    spec = RunSpec(
        benchmark="random-images", method=method, samples=50, width=32, iters=150, lr=3e-3
    )
    assert TrainingRun(spec, load_benchmark(spec)[0], CPU).finish().accuracy == 100


def test_random_labels_ignore_the_true_ones_and_score_the_training_set():
    data = stand_in("cifar10", per_class=100)
    shuffled = noise.relabelled(data)
    assert 0.06 < (shuffled.y_train == data.y_train).mean() < 0.14
    assert shuffled.x_test is data.x_train
    assert (shuffled.y_test == shuffled.y_train).all()


@pytest.mark.parametrize("settings", [{"method": "cls"}, {"method": "cls", "objective": "ebm"}, {}])
def test_phi_is_the_change_in_loss_to_first_order(settings):
    errors = []
    for lr in (3e-3, 3e-4):
        learner = learner_for(optimiser="sgd", lr=lr, **settings)
        learner.step(*batch([0, 1]))
        found = interference.interference(learner, batch([0, 1]), batch([2, 3], seed=1))
        errors.append(np.abs(np.array(found[0:4:2]) / found[1:4:2] - 1))
        assert learner.seen.tolist() == [0, 1]
    assert (errors[0] < 0.05).all()
    assert (errors[1] < errors[0] / 5).all()


def test_phi_leaves_out_the_old_tasks_momentum():
    learner = learner_for()
    learner.step(*batch([0, 1]))
    old, new = batch([0, 1]), batch([2, 3], seed=1)
    before = interference.interference(learner, old, new)
    for momentum in learner.optimiser.slots("mean", learner.parameters):
        momentum += 1
    assert interference.interference(learner, old, new) == before


def test_repeating_the_old_batch_lowers_its_loss():
    learner = learner_for(method="cls", optimiser="sgd")
    phi, change, *_ = interference.interference(learner, batch([0, 1]), batch([0, 1]))
    assert phi < 0 and change < 0


def test_offsets_match_an_exhaustive_search_and_undo_a_planted_shift():
    rng = np.random.default_rng(0)
    tasks, is_right = np.arange(900) % 3, rng.random(900) < 0.9
    lowest = rng.normal(size=(900, 3)) - 2 * np.eye(3)[tasks] + [0, -4, 3]

    def hits(offsets):
        return (is_right & ((lowest + offsets).argmin(1) == tasks)).sum()

    found, grid = oracle.fit_offsets(lowest, is_right, tasks), np.linspace(-1, 1, 21)
    assert hits(found) >= max(hits([0, 4 + a, b - 3]) for a, b in itertools.product(grid, grid)) - 3
    np.testing.assert_allclose(found - found[0], [0, 4, -3], atol=0.5)


def test_the_oracle_lies_between_class_il_and_task_il():
    record = training(probes=["offsets"], iters=100, lr=0.01, evaluation_limit=None).finish()
    assert record.accuracy < record.probe("offsets")[0][0] <= record.task_il_accuracy


def test_a_probe_of_the_end_joins_a_resumed_run(store):
    store.mkdir(exist_ok=True)
    first = training()
    for _ in range(tiny_spec().iters - 1):
        next(first.steps())
    Store().save_checkpoint(first.record, first.learner.state() | first._vectors)
    resumed = training(probes=["offsets"])
    resumed._resume(Store())
    assert resumed.learner.steps == first.learner.steps
    assert results(resumed.finish()) == results(training(probes=["offsets"]).finish())


def test_the_surface_is_the_true_labels_energy_at_the_first_tasks_points():
    spec = RunSpec(benchmark="octants", iters=20, width=16, lr=0.01)
    run = TrainingRun(spec, octants(), CPU, ["surface"])
    surface = run.finish().probe("surface")[-1]
    data = run.data.test
    x, y = data.batch(data.spread(0, None))
    expected = run.learner.energies(x).numpy()[np.arange(len(y)), y]
    columns, rows = (x * len(surface)).long().numpy().T
    off_diagonal = columns != rows  # a square on the diagonal holds both classes
    errors = np.abs(surface[rows, columns] - expected)[off_diagonal]
    assert errors.max() < 0.1 * np.ptp(expected)

    for elsewhere in (RunSpec(), RunSpec(benchmark="octants", class_order=range(7, -1, -1))):
        with pytest.raises(ValueError, match="probe surface needs the octants"):
            ebmlib.run(elsewhere, probes=["surface"])


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [3, 7, 11, 15, 64]),
        ({"first_task": 6}, [21, 7, 8, 9, 55]),
        ({"benchmark": "permuted-mnist", "shared_labels": True, "tasks": 2}, [100, 100]),
    ],
)
def test_predictions_count_for_the_task_that_holds_their_label(settings, shares):
    record = ebmlib.run(tiny_spec(**{"benchmark": "split-mnist", "iters": 2} | settings))
    record = record.model_copy(update={"predicted_counts": [[*range(1, 10), 55]]})
    assert measures.share_by_task(record).tolist() == shares
    assert measures.share_of_last_task(record) == shares[-1]
