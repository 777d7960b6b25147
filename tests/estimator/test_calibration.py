"""Shrinkage from the data, calibration, novelty, forgetting, quick updates and the module."""

import pickle

import numpy as np
import pytest
import torch
from helpers import CPU, FIXTURES, assert_same_state
from sklearn.covariance import OAS
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import nn

from ebmlib import ContinualClassifier
from ebmlib._experiments.measures import calibration_error
from ebmlib._lda.features import Raw
from ebmlib._lda.streaming_lda import StreamingLDA

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(Y))
X, Y = X[ORDER], Y[ORDER]
IS_TRAIN = np.arange(len(Y)) < 600


def summed(x, y, shrinkage):
    learner = StreamingLDA(Raw(x.shape[1:]), shrinkage, CPU, torch.float64)
    learner.step(torch.tensor(x), y)
    return learner


def in_pairs(model, classes=10):
    for first in range(0, classes, 2):
        now = IS_TRAIN & (first // 2 == Y // 2)
        model.partial_fit(X[now], Y[now])
    return model


def test_auto_is_scikit_learns_oas():
    x, y = X[:150], Y[:150]
    means = np.stack([x[y == label].mean(0) for label in range(10)])
    peer = OAS(assume_centered=True).fit(x - means[y])
    halves = np.column_stack([peer.mahalanobis(X[-9:] - mean) / 2 for mean in means])
    np.testing.assert_allclose(
        np.diff(summed(x, y, "auto").energies(torch.tensor(X[-9:]))), np.diff(halves)
    )


def test_a_sample_is_left_out_as_by_summing_again_without_it():
    x, y = X[:150], Y[:150]
    learner = summed(x, y, 0.1)
    (weight, ridge), found = (
        learner.precision().current,
        learner.margins_left_out(torch.tensor(x), y),
    )
    for row in range(5):
        rest, labels = np.delete(x, row, 0), np.delete(y, row)
        means = np.stack([rest[labels == label].mean(0) for label in range(10)])
        within, offsets = rest - means[labels], x[row] - means
        inverse = np.linalg.inv(weight * within.T @ within + ridge * np.eye(64))
        halves = (offsets @ inverse * offsets).sum(1) / 2
        np.testing.assert_allclose(found[row], halves - halves[y[row]])


def test_probabilities_are_calibrated_where_the_bare_softmax_is_not():
    noisy, errors = X + np.random.default_rng(0).normal(0, 6, X.shape), {}
    for calibrate in (True, False):
        model = ContinualClassifier("gaussian", 0, width=512, shrinkage="auto", calibrate=calibrate)
        for pair in range(5):
            model.partial_fit(noisy[now := IS_TRAIN & (pair == Y // 2)], Y[now])
        found = model.predict_proba(noisy[~IS_TRAIN])
        errors[calibrate] = calibration_error(found.max(1), found.argmax(1) == Y[~IS_TRAIN])
    assert errors[True] < 0.06 < 0.15 < errors[False]


@pytest.mark.parametrize("method", ["gaussian", "ebm"])
def test_unseen_classes_are_novel_and_few_known_samples_are(method):
    model = in_pairs(ContinualClassifier(method, 0, width=256, calibrate=True), classes=6)
    novelty, is_unseen = model.novelty(X[~IS_TRAIN]), Y[~IS_TRAIN] >= 6
    assert roc_auc_score(is_unseen, novelty) > 0.85
    assert 0.02 < (novelty[~is_unseen] > model.novelty_threshold_).mean() < 0.1


def test_a_version_1_model_has_novelty_and_its_old_probabilities():
    model = ContinualClassifier.load(FIXTURES / "estimator-v1.safetensors")
    assert (model.novelty(X) == model.energy(X).min(1)).all()
    assert model.novelty_threshold_ is None
    np.testing.assert_allclose(
        model.predict_proba(X), torch.tensor(-model.energy(X)).softmax(1), atol=1e-6
    )


@pytest.mark.parametrize("method", ["gaussian", "ebm", "lwf", "ewc"])
def test_a_forgotten_class_is_gone_until_it_is_taught_again(method, tmp_path):
    names = np.array([f"digit-{n}" for n in range(10)])
    model = ContinualClassifier(method, 0, width=32, iters=40, calibrate=True).fit(X, names[Y])
    before = np.delete(model.energy(X), [3, 9], 1)
    model.forget(["digit-3", "digit-9"]).save(tmp_path / "model")
    assert b"digit-3" not in (tmp_path / "model").read_bytes()
    model = ContinualClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(np.diff(model.energy(X)), np.diff(before), atol=1e-3)
    assert "digit-3" not in model.partial_fit(X[Y < 2], names[Y[Y < 2]]).predict(X)
    assert model.partial_fit(X[Y < 4], names[Y[Y < 4]]).score(X[Y == 3], names[Y[Y == 3]]) > 0.1
    with pytest.raises(ValueError, match="no class 'digit-9'"):
        model.forget(["digit-0", "digit-9"])
    with pytest.raises(ValueError, match="with no class"):
        model.forget(model.classes_)
    assert len(model.classes_) == 9


@pytest.mark.parametrize("shrinkage", [0.01, "auto"])
def test_a_few_more_samples_need_no_new_factor_and_give_the_same_model(shrinkage, monkeypatch):
    model = ContinualClassifier("gaussian", 0, width=600, shrinkage=shrinkage).fit(
        X[Y < 9], Y[Y < 9]
    )
    model.predict(X[:1])
    old, factored, cholesky = model._fitted, [], torch.linalg.cholesky_ex
    before = old.map_energies(X, np.array)
    monkeypatch.setattr(torch.linalg, "cholesky_ex", lambda m: factored.append(1) or cholesky(m))
    for rows in ([0], [1], np.flatnonzero(Y == 9)[:3], np.arange(8)):
        energies = model.partial_fit(X[rows], Y[rows]).energy(X)
    novelty = model.novelty(X)
    assert not factored
    afresh = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(energies, afresh.energy(X), rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(novelty, afresh.novelty(X), rtol=1e-5)
    assert_same_state(afresh._fitted.learner.state(), model._fitted.learner.state())
    old.learner.state()  # which drops what was derived
    assert (old.map_energies(X, np.array) == before).all()


def test_sample_by_sample_equals_all_at_once():
    def started():
        return ContinualClassifier("gaussian", 0, width=600).fit(X[:300], Y[:300])

    single = started()
    for row in range(300, 400):
        single.partial_fit(X[[row]], Y[[row]])
        if row % 9 == 0:
            single.predict(X[:1])
    together = started().partial_fit(X[300:400], Y[300:400])
    np.testing.assert_allclose(single.energy(X), together.energy(X), atol=0.02)


IMAGES = X.reshape(-1, 8, 8, 1).repeat(2, 1).repeat(2, 2) * [1, 2, 3]


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (X, {"method": "ebm"}),
        (X, {"method": "cls"}),
        (X, {"method": "ws-ebm", "settings": {"wake": "bounded"}}),
        (X, {"method": "gaussian", "calibrate": True}),
        (X, {"method": "gaussian", "features": "raw"}),
        (IMAGES, {"method": "gaussian", "width": 4, "mirror": True}),
        (IMAGES, {"method": "ebm", "trunk": nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2))}),
    ],
)
def test_the_module_exports_and_agrees_with_predict(x, options):
    model = ContinualClassifier(random_state=0, iters=5, **options)
    model.partial_fit(x[:200], 9 - Y[:200], classes=[-1]).forget(4)
    module, inputs = model.to_module(), torch.tensor(x[-50:], dtype=torch.float32)
    batch = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(module, (inputs[:3],), dynamic_shapes=batch).module()
    for each in (module, exported):
        np.testing.assert_allclose(each(inputs).softmax(1), model.predict_proba(x[-50:]), atol=2e-3)
    assert (
        module.classes[module(module.preprocess(x[-50:])).argmax(1)] == model.predict(x[-50:])
    ).all()


def test_the_nearest_mean_is_calibrated_too():
    model = in_pairs(ContinualClassifier("gaussian", features="raw", shrinkage=1, calibrate=True))
    found = model.predict_proba(X[~IS_TRAIN])
    assert calibration_error(found.max(1), found.argmax(1) == Y[~IS_TRAIN]) < 0.06
