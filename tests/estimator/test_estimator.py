import copy
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from helpers import FIXTURES, METHODS, assert_same_state
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from ebmlib import ContinualClassifier

DIGITS = load_digits()
X, Y = DIGITS.data[:300], DIGITS.target[:300]
TASKS = [np.isin(Y, task) for task in ([0, 1, 2, 3], [4, 5, 6], [7, 8, 9])]
quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=15,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def small(method="ebm", **options):
    return ContinualClassifier(method, 0, **{"iters": 6, "width": 16} | options)


def trained(x=X, y=Y, tasks=TASKS, **options):
    model = small(**options)
    for task in tasks:
        model.partial_fit(x[task], y[task])
    return model


def state(model):
    return model._fitted.learner.state()


def convolutional():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.2))


@parametrize_with_checks([ContinualClassifier(iters=40, width=64, lr=0.02)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_with_its_defaults_the_ebm_clearly_beats_the_classifier_on_digits():
    x, x_test, y, y_test = train_test_split(DIGITS.data, DIGITS.target, random_state=1)
    scores = {}
    for method in ("ebm", "cls"):
        model = ContinualClassifier(method=method, random_state=0)
        for task in range(5):
            model.partial_fit(x[y // 2 == task], y[y // 2 == task])
        scores[method] = model.score(x_test, y_test)
    assert scores["ebm"] > scores["cls"] + 0.2


def test_the_defaults_learn_small_unscaled_data():
    x, x_test, y, y_test = train_test_split(
        *load_wine(return_X_y=True), train_size=30, random_state=0
    )
    assert ContinualClassifier(random_state=0).fit(x, y).score(x_test, y_test) > 0.85


def test_pipeline_clone_and_consistent_outputs():
    model = clone(make_pipeline(PCA(20), small(iters=100, lr=0.02))).fit(X, Y)
    assert model.score(X, Y) > 0.9
    energy = model[-1].energy(model[0].transform(X))
    assert (model.classes_[energy.argmin(1)] == model.predict(X)).all()
    np.testing.assert_allclose(model.predict_proba(X), torch.tensor(-energy).softmax(1), atol=1e-6)


@quick
@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=10, max_size=10, unique=True)
    | st.lists(st.text("aé猫 <$1", min_size=1), min_size=10, max_size=10, unique=True)
)
def test_renaming_the_classes_changes_nothing(names):
    names = np.array(names)
    clean, renamed = trained(), trained(y=names[Y])
    assert renamed.classes_.tolist() == sorted(names.tolist())
    assert (renamed.predict(X) == names[clean.predict(X)]).all()
    assert (renamed.energy(X) == clean.energy(X)[:, np.argsort(names)]).all()


@pytest.mark.filterwarnings("ignore:A column-vector")
@pytest.mark.parametrize(
    "form",
    [
        lambda y: y[:, None],
        lambda y: np.eye(10)[y],
        lambda y: y.astype(float),
        lambda y: y.astype(np.uint8),
        torch.tensor,
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.DataFrame({"label": y}),
        pd.get_dummies,
    ],
)
def test_other_forms_of_labels(form):
    model = trained(y=form(Y))
    assert (model.predict(X) == trained().predict(X)).all()
    assert model.score(X, form(Y)) == trained().score(X, Y)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: (x / 255).astype(np.float32),
        lambda x: x * 1e12 - 3e15,
        lambda x: x * np.logspace(-9, 9, 64),
        lambda x: (x * 15 - 120).astype(np.int8),
        lambda x: x.reshape(-1, 8, 8),
        lambda x: x.reshape(-1, 1, 8, 8),
        lambda x: x.reshape(-1, 8, 8, 1),
        lambda x: torch.tensor(x, dtype=torch.bfloat16, requires_grad=True),
        lambda x: pd.DataFrame(x).add_prefix("pixel"),
        lambda x: pd.DataFrame(x).convert_dtypes(),
        np.asfortranarray,
    ],
)
def test_other_forms_of_features(form):
    assert (trained(form(X)).energy(form(X)) == trained().energy(X)).all()


@pytest.mark.parametrize("shape", [(3, 6, 6), (3, 5, 7), (6, 4, 4)])
def test_channels_first_equals_channels_last(shape):
    first = np.random.default_rng(0).random((len(Y), *shape))
    last = np.moveaxis(first, 1, 3)
    assert (trained(last).energy(first) == trained(first).energy(last)).all()


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X).add_prefix("pixel")
    model = trained(frame)
    assert (model.energy(frame[frame.columns[::-1]]) == model.energy(frame)).all()
    with pytest.raises(ValueError, match="pixel3"):
        model.predict(frame.rename(columns={"pixel3": "other"}))


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("own_trunk", [False, True])
def test_awkward_tasks(method, own_trunk):
    """One sample; one class; 129 samples; an old class that returns."""
    trunk = nn.Sequential(nn.Linear(64, 8), nn.BatchNorm1d(8), nn.ReLU()) if own_trunk else None
    calls = [[9], np.flatnonzero(Y == 8), np.flatnonzero(Y < 7)[:129], np.flatnonzero(Y >= 7)]
    model = trained(tasks=calls, method=method, trunk=trunk, iters=2)
    assert model.classes_.tolist() == list(range(10))
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1, rtol=1e-5)


def test_an_own_trunk_is_copied_seeded_and_given_channels():
    trunk = convolutional()
    weights, stream = copy.deepcopy(trunk.state_dict()), torch.get_rng_state()
    models = [trained(x, trunk=trunk) for x in (X.reshape(-1, 8, 8), X.reshape(-1, 8, 8, 1) * 3)]
    assert_same_state(*map(state, models))
    assert_same_state(weights, trunk.state_dict())
    assert torch.equal(stream, torch.get_rng_state())
    with pytest.raises(ValueError, match="trunk cannot take samples of shape"):
        trained(trunk=trunk)


@quick
@given(st.sampled_from(METHODS[:-1]), st.integers(1, 2), st.booleans(), st.booleans())
def test_training_goes_on_exactly_after_a_load(tmp_path, method, done, own_trunk, text):
    x, y = X.reshape(-1, 8, 8), Y.astype(str) if text else Y
    trunk = convolutional() if own_trunk else None
    model = trained(x, y, TASKS[:done], method=method, trunk=trunk, iters=3)
    model.save(tmp_path / "model")
    loaded = ContinualClassifier.load(tmp_path / "model", trunk=trunk)
    assert loaded.get_params() == model.get_params()
    for each in (model, loaded):
        for task in TASKS[done:]:
            each.partial_fit(x[task], y[task])
    assert_same_state(state(model), state(loaded))
    assert (model.predict(x) == loaded.predict(x)).all()


def test_tied_weights_survive_a_save(tmp_path):
    trunk = nn.Sequential(layer := nn.Linear(64, 64), nn.ReLU(), layer)
    model = trained(trunk=trunk, method="ewc")
    model.save(tmp_path / "model")
    assert_same_state(state(ContinualClassifier.load(tmp_path / "model", trunk)), state(model))


def test_estimator_format_1_opens_whole():
    model = ContinualClassifier.load(FIXTURES / "estimator-v1.safetensors")
    fresh = trained(y=Y.astype(str), tasks=TASKS[:2], method="si")
    for each in (model, fresh):
        each.partial_fit(X[TASKS[2]], Y[TASKS[2]].astype(str))
    np.testing.assert_allclose(model.energy(X), fresh.energy(X), atol=2e-3)


def test_files_that_are_not_this_estimator_are_named(tmp_path):
    path = tmp_path / "model"
    for spoil in (
        lambda: os.truncate(path, 5000),
        path.unlink,
        lambda: torch.save({"a": 1}, path),
        lambda: safetensors.torch.save_file({"a": torch.ones(1)}, path),
    ):
        shutil.copy(FIXTURES / "estimator-v1.safetensors", path)
        spoil()
        with pytest.raises(ValueError, match=f"{path} is missing, cut off or not"):
            ContinualClassifier.load(path)
    trained(X.reshape(-1, 8, 8), trunk=convolutional()).save(path)
    with pytest.raises(ValueError, match="Pass one like it"):
        ContinualClassifier.load(path)
    with pytest.raises(ValueError, match="do not fit this trunk"):
        ContinualClassifier.load(path, trunk=nn.Conv2d(1, 2, 3))


def with_row_7(array, value, dtype=None):
    spoiled = array.astype(dtype or array.dtype)
    spoiled[7] = value
    return spoiled


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (with_row_7(X, np.nan), Y, "NaN or infinity in row 7"),
        (with_row_7(X, -np.inf), Y, "NaN or infinity in row 7"),
        (pd.DataFrame(with_row_7(X, np.nan)).convert_dtypes(), Y, "NaN or infinity in row 7"),
        (with_row_7(X, "red", object), Y, "row 7 of X is not all numbers"),
        ([[1, 2], [3]], [0, 1], "differ in size"),
        (X, Y[1:], "X has 300 samples, but y has 299"),
        (X[:0], Y[:0], "no samples"),
        (X[:, 1:], Y, "X has 63 features, but .* expecting 64"),
        (X, with_row_7(Y, np.nan, float), "NaN or infinity in row 7"),
        (X, with_row_7(Y, None, object), "no single label in row 7"),
        (X, with_row_7(Y, "seven", object), "mixes text and numbers: row 7"),
        (X, with_row_7(Y, 0.5, float), "continuous .row 7"),
        (X, with_row_7(np.eye(10)[Y], 1), "row 7 is not one-hot"),
        (X, Y.astype(str), "text throughout"),
        (np.broadcast_to(0.0, (10**10, 64)), Y, "past the limit"),
        (torch.zeros(1).expand(2, 10**7), [0, 1], "features per sample, past the limit"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(x, y, message):
    model = trained(tasks=TASKS[:1])
    before = model.energy(X)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(x, y)
    assert (model.energy(X) == before).all()
    assert_same_state(state(model), state(trained(tasks=TASKS[:1])))


def test_a_failed_fit_or_a_diverged_call_loses_nothing():
    model = trained(tasks=TASKS[:1])
    before = model.energy(X)
    with pytest.raises(ValueError, match="row 7"):
        model.fit(with_row_7(X, np.nan)[:, :5], Y)
    with pytest.raises(ValueError, match="lr has changed"):
        model.set_params(lr=1e30).partial_fit(X, Y)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X, Y)
    assert (model.energy(X) == before).all()
    with pytest.raises(ValueError, match="Did you mean 'ebm'"):
        small("emb").fit(X, Y)
