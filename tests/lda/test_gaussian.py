"""Streaming LDA against scikit-learn, the literal distance, and itself in any order."""

import copy

import numpy as np
import pytest
import torch
from helpers import (
    CPU,
    FIXTURES,
    assert_same_state,
    build_learner,
    cli_error,
    cli_json,
    interrupt,
    results,
    stand_in,
)
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch.nn import functional

import ebmlib
from ebmlib import ContinualClassifier, RunSpec
from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import TrainingRun
from ebmlib._lda import streaming_lda as gaussian
from ebmlib._lda.features import Patches
from ebmlib._training.streams import OnePassStream, task_shares
from ebmlib.book import beyond

X, Y = load_digits(return_X_y=True)
IMAGES, DIGITS = mnist().x_test[:600], mnist().y_test[:600]


def small(**options):
    width = {} if options.get("features") == "raw" else {"width": 100}
    return ContinualClassifier("gaussian", 0, **width | options)


def class_by_class(model, x, y):
    for label in np.unique(y):
        model.partial_fit(x[y == label], y[y == label])
    return model


@pytest.fixture
def narrow_bands(monkeypatch):
    """So that small problems have several bands, the last of them short."""
    monkeypatch.setattr(gaussian, "_BAND", 24)


@parametrize_with_checks([small()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shrinkage", [1e-3, 0.1, 0.9])
def test_it_agrees_with_scikit_learns_lda(shrinkage, narrow_bands):
    model = class_by_class(small(features="raw", shrinkage=shrinkage, batch_size=50), X, Y)
    peer = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(X, Y)
    theirs = np.log(peer.priors_) - peer.decision_function(X)  # ours takes classes as equal
    ours = model.energy(X)
    np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=1e-3)
    even = np.concatenate([np.flatnonzero(label == Y)[:100] for label in range(10)])
    assert (model.fit(X[even], Y[even]).predict(X) == peer.fit(X[even], Y[even]).predict(X)).all()


def test_energies_are_mahalanobis_distances_up_to_a_shared_term(narrow_bands):
    learner = build_learner(RunSpec(benchmark="octants", method="gaussian", width=60), (64,))
    x = torch.tensor(X, dtype=torch.float32)
    learner.step(x, Y)
    f = learner.features(x).double().numpy()
    means = np.stack([f[label == Y].mean(0) for label in range(10)])
    within = np.cov((f - means[Y]).T, bias=True)
    inverse = np.linalg.inv(0.99 * within + 0.01 * within.diagonal().mean() * np.eye(60))
    literal = np.einsum("ncd,de,nce->nc", f[:20, None] - means, inverse, f[:20, None] - means) / 2
    assert np.ptp(learner.energies(x[:20]).numpy() - literal, axis=1).max() < 1e-3


def test_full_shrinkage_is_the_nearest_class_mean_and_keeps_no_scatter():
    model = class_by_class(small(features="raw", shrinkage=1), X, Y)
    means = [X[label == Y].mean(0) for label in range(10)]
    assert (model.predict(X) == pairwise_distances_argmin(X, np.array(means))).all()
    assert list(model._fitted.learner.parameters) == ["means"]


@pytest.mark.parametrize(("x", "y", "width"), [(X[:600], Y[:600], 100), (IMAGES, DIGITS, 6)])
def test_with_fixed_features_order_and_batching_do_not_matter(x, y, width, narrow_bands):
    start, rest = small(width=width).fit(x[y == 0], y[y == 0]), np.flatnonzero(y > 0)
    expected, rng = (
        copy.deepcopy(start).partial_fit(x[rest], y[rest]).energy(x),
        np.random.default_rng(0),
    )
    for order in (rng.permutation(rest), rest[np.argsort(-y[rest])]):
        model = copy.deepcopy(start).set_params(batch_size=int(rng.integers(20, 90)))
        for rows in np.split(order, [1, 2, *np.sort(rng.choice(range(3, 500), 5, replace=False))]):
            model.partial_fit(x[rows], y[rows])
        np.testing.assert_allclose(model.energy(x), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "form", [lambda x: x / 255, lambda x: x * 1e12 - 3e15, lambda x: x * np.logspace(-9, 9, 64)]
)
def test_units_do_not_matter_even_after_a_first_call_of_one_class(form):
    plain, changed = (class_by_class(small(width=400), x[:900], Y[:900]) for x in (X, form(X)))
    assert (plain.energy(X) == changed.energy(form(X))).all()
    assert plain.score(X[900:], Y[900:]) > 0.9


def test_images_get_patches_whatever_their_layout_and_units():
    plain = class_by_class(small(width=24), IMAGES[:400], DIGITS[:400])
    assert plain._fitted.settings["network"] == "patches"
    assert plain.score(IMAGES[400:], DIGITS[400:]) > 0.9
    for other in (IMAGES[..., None] / 255 - 7, IMAGES[:, None] * 1e20):
        changed = class_by_class(small(width=24), other[:400], DIGITS[:400])
        assert (changed.predict(other) == plain.predict(IMAGES)).all()


@pytest.mark.parametrize(
    "x", [X[:300], IMAGES[:300], np.zeros((300, 3, 40, 13)), np.ones((300, 1))]
)
def test_a_first_call_of_one_sample_and_blank_data(x):
    model = small(width=4).partial_fit(x[:1], [0])
    assert model.predict(x[:2]).tolist() == [0, 0]
    np.testing.assert_allclose(model.partial_fit(x, Y[:300]).predict_proba(x).sum(1), 1, rtol=1e-5)


def test_patch_features_equal_their_literal_form():
    x = torch.rand(3, 3, 14, 17, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    plain, mirrored = (Patches((3, 14, 17), 0, 5, both).double() for both in (False, True))
    for features in (plain, mirrored):
        features.fit(x)
    # From (channel, row, column) to the order of the weights.
    patches = functional.unfold(x, 6).view(3, 3, 36, -1).permute(0, 3, 2, 1).flatten(2)
    patches = patches - patches.mean(2, keepdim=True)
    patches = patches / (patches.var(2, correction=0, keepdim=True) + plain.floor).sqrt()
    responses = patches @ plain.weight.T + plain.bias
    sides = [plain.pooling @ (sign * responses - 0.5).relu() for sign in (1, -1)]
    torch.testing.assert_close(plain(x), torch.cat(sides, 1).flatten(1).sqrt())
    torch.testing.assert_close(plain.pooling.sum(1), torch.ones(9, dtype=torch.float64))
    torch.testing.assert_close(mirrored(x), (plain(x) + plain(x.flip(3))) / 2)


@pytest.mark.parametrize("gradual", [False, True])
def test_the_stream_shows_each_sample_once_and_starts_with_the_first_task(gradual):
    bounds = np.array([0, 20_000, 40_000, 60_000, 79_500])
    stream = OnePassStream(bounds, 22, 1000, 0, gradual)
    batches = [stream.positions(step) for step in range(88)]
    assert np.array_equal(np.sort(np.concatenate(batches)), np.arange(79_500))
    assert batches[0].max() < 20_000
    for step in range(20):
        shares = np.bincount(batches[22 + step] // 20_000, minlength=4) / 1000
        expected = task_shares(20 + step, 20, 4) if gradual else [0, 1, 0, 0]
        np.testing.assert_allclose(shares, expected, atol=0.06)


@pytest.mark.parametrize("benchmark", ["split-mnist", "permuted-mnist", "cifar10", "octants"])
def test_a_resumed_run_ends_as_an_undisturbed_one(benchmark, store):
    spec = RunSpec(benchmark=benchmark, method="gaussian", width=3, iters=2, batch_size=5)
    whole, broken, resumed = (TrainingRun(spec, stand_in(benchmark), CPU) for _ in range(3))
    interrupt(broken, store, at=5)
    assert results(resumed.finish(Store())) == results(whole.finish())
    assert_same_state(resumed.learner.state(), whole.learner.state())


def test_both_streams_learn_split_mnist_and_the_shrinkage_probe_matches():
    settings = {"method": "gaussian", "width": 16, "iters": 2, "batch_size": 300, "shrinkage": 0.01}
    for stream in ("aware", "agnostic"):
        spec = RunSpec(stream=stream, evaluation_limit=200, **settings)
        assert ebmlib.run(spec).accuracy > 92
    record = ebmlib.run(
        RunSpec(benchmark="octants", method="gaussian", width=50), probes=["shrinkages"]
    )
    assert dict(record.probe("shrinkages")[0])[0.01] == pytest.approx(record.accuracy)
    assert record.accuracy > 80


def test_cifar100_pixels_do_not_depend_on_the_pretrained_weights():
    pixels, pretrained = (
        RunSpec(benchmark="cifar100", method="gaussian", network=name)
        for name in ("patches", "pretrained")
    )
    assert pretrained.fingerprint == RunSpec(benchmark="cifar100").fingerprint
    assert pretrained.fingerprint.startswith(f"{pixels.fingerprint}+")


@pytest.mark.parametrize(
    ("x", "y", "network"), [(X, Y, "random-relu"), (IMAGES, DIGITS, "patches")]
)
def test_a_file_gets_the_features_that_suit_it(x, y, network, tmp_path, capsys):
    np.savez(path := tmp_path / "data.npz", x=x, y=y)
    width = "width=300" if network == "random-relu" else "width=24"
    found = cli_json(
        capsys, "run", "--data", path, "--tasks", 10, "--method", "gaussian", "--set", width
    )
    assert (found["spec"]["network"], found["spec"]["iters"]) == (network, 1)
    assert found["accuracy"] > 90


@pytest.mark.parametrize("x", [X[:600], IMAGES])
def test_training_goes_on_exactly_after_a_load(x, tmp_path):
    model = small(width=8).fit(x[:200], Y[:200])
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    for each in (model, loaded):
        each.partial_fit(x[200:], Y[200:600])
    assert (loaded.energy(x) == model.energy(x)).all()


def test_a_gaussian_saved_in_format_1_opens_whole():
    model = ContinualClassifier.load(FIXTURES / "estimator-v1-gaussian.safetensors")
    fresh = small(width=2).fit(IMAGES[:300], DIGITS[:300])
    for each in (model, fresh):
        each.partial_fit(IMAGES[300:], DIGITS[300:])
    np.testing.assert_allclose(model.energy(IMAGES), fresh.energy(IMAGES), atol=2e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 0.1}, "lr has no effect with method gaussian"),
        ({"shrinkage": 0}, "shrinkage cannot be 0"),
        ({"features": "patch"}, "Did you mean 'patches'"),
        ({"features": "patches"}, "patches need images"),
        ({"features": "raw", "width": 5}, "width has no effect"),
        ({"mirror": True}, "mirror has no effect"),
        ({"width": 10**9}, "the limit is 32,768 features"),
        ({"trunk": torch.nn.ReLU()}, "trains no trunk"),
        ({"method": "ebm", "features": "raw"}, "features has no effect with method ebm"),
    ],
)
def test_nonsense_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        ContinualClassifier(**{"method": "gaussian"} | options).fit(X, Y)


def test_a_failed_call_loses_nothing():
    model = small(features="raw").fit(X, Y)
    before = model.energy(X)
    with pytest.raises(ValueError, match="too far outside"):
        model.partial_fit(X * 1e30, Y)
    with pytest.raises(ValueError, match="features has changed"):
        model.set_params(features="random-relu").partial_fit(X, Y)
    assert (model.energy(X) == before).all()


def test_the_command_line_names_what_does_not_apply(capsys):
    run = ("run", "--benchmark", "split-mnist", "--method", "gaussian")
    assert "objective has no effect" in cli_error(capsys, *run, "--objective", "ebm")
    assert "unknown network" in cli_error(capsys, *run, "--set", "network=pretrained")
    assert "batch_size cannot be" in cli_error(capsys, *run, "--set", "batch_size=0")
    with pytest.raises(ValueError, match="probe fisher does not apply"):
        ebmlib.run(RunSpec(method="gaussian"), probes=["fisher"])


@pytest.mark.cuda
@pytest.mark.parametrize("benchmark", ["cifar10", "permuted-mnist"])
def test_cuda_equals_cpu(benchmark):
    spec = RunSpec(benchmark=benchmark, method="gaussian", width=8, precision="float64")
    runs = [TrainingRun(spec, stand_in(benchmark), torch.device(name)) for name in ("cpu", "cuda")]
    for run in runs:
        run.finish()
    torch.testing.assert_close(*(run.learner.state() for run in runs))


@pytest.mark.parametrize("settings", [{"method": "gaussian", "width": 4}, {"method": "ebm"}])
def test_the_books_bytes_of_state_are_those_of_a_checkpoint(settings):
    run = TrainingRun(RunSpec(iters=1, **settings), stand_in("split-mnist"), CPU)
    counted = beyond.state_bytes(run.finish())
    assert counted == pytest.approx(sum(t.nbytes for t in run.learner.state().values()), rel=0.005)
