"""An input gives the result of its clean form, or a message. A clean input gives no message."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli_error
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine

from ebmlib import ContinualClassifier
from ebmlib._experiments.datasets.dataset import mnist

pytestmark = pytest.mark.filterwarnings("error")
X, Y = load_wine(return_X_y=True)
RNG = np.random.default_rng(0)


def small(method="ebm", **options):
    return ContinualClassifier(method, 0, **{"iters": 5, "width": 16} | options)


@pytest.mark.parametrize("method", ["ebm", "gaussian"])
@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer, load_digits, mnist])
def test_clean_data_gets_no_notice(load, method):
    x, y = (load().x_test, load().y_test) if load is mnist else load(return_X_y=True)
    model = small(method)
    for label in np.unique(y):
        model.partial_fit(x[y == label][:200], y[y == label][:200])
    assert len(model.predict(x[:9])) == 9


def test_sensor_windows_are_not_taken_for_images_in_silence():
    windows = RNG.normal(size=(len(Y), 50, 13)) + X[:, None]
    with pytest.warns(UserWarning, match="taken for images"):
        small("gaussian").fit(windows, Y)
    stated, flat = small("gaussian", layout="features").fit(windows, Y), windows.reshape(len(Y), -1)
    assert (stated.energy(windows) == small("gaussian").fit(flat, Y).energy(flat)).all()


@pytest.mark.parametrize("shape", [(12, 12, 3), (3, 12, 12)])
def test_flattened_images_are_read_as_they_were_flattened(shape, tmp_path):
    images = RNG.random((len(Y), *shape))
    small("gaussian").fit(images, Y).save(tmp_path / "model")
    model = ContinualClassifier.load(tmp_path / "model")
    assert (model.energy(images.reshape(len(Y), -1)) == model.energy(images)).all()


def test_a_stated_layout_beats_the_guess():
    first = RNG.random((len(Y), 3, 3, 8))  # the guess would be eight channels
    last = np.moveaxis(first, 1, 3)
    energies = small(layout="channels-first").fit(first, Y).energy(first)
    assert (small(layout="channels-last").fit(last, Y).energy(last) == energies).all()


@pytest.mark.parametrize(
    "names",
    [
        range(13),
        np.arange(13) / 2,
        pd.date_range("2020", periods=13),
        [("a", n) for n in range(13)],
    ],
)
def test_columns_of_any_type_match_by_name(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    small().fit(frame, Y).save(tmp_path / "model")
    model = ContinualClassifier.load(tmp_path / "model")
    assert (model.energy(frame.iloc[:, ::-1]) == small().fit(X, Y).energy(X)).all()


def test_a_bare_array_after_a_frame_gets_a_notice_and_so_does_the_reverse():
    frame = pd.DataFrame(X).add_prefix("feature")
    for train, test in ((frame, X), (X, frame)):
        with pytest.warns(UserWarning, match="feature names"):
            small().fit(train, Y).predict(test)


def test_a_one_hot_frame_of_one_class_names_it():
    names, model = np.array(["red", "rosé", "white"])[Y], small()
    for rows in (Y < 2, Y == 2):
        model.partial_fit(X[rows], pd.get_dummies(names[rows]))
    assert model.classes_.tolist() == ["red", "rosé", "white"]


def test_declared_classes_have_a_column_at_once_and_others_stay_welcome():
    model = small().partial_fit(X[Y < 2], Y[Y < 2], classes=[0, 1, 7])
    assert (model.classes_.tolist(), model.predict_proba(X)[:, 2].max()) == ([0, 1, 7], 0)
    assert model.partial_fit(X, Y).classes_.tolist() == [0, 1, 2, 7]


@pytest.mark.parametrize(
    "names", [[b"a", b"b", b"\xff"], [2**63 + 1, 2**63 + 2, 2**63 + 3], ["007", "7", "7.0"]]
)
def test_labels_come_back_exactly(names):
    y = np.array(names)[Y]
    model = small().partial_fit(X[Y < 2], y[Y < 2]).partial_fit(X[Y == 2], y[Y == 2])
    assert model.classes_.tolist() == names


@pytest.mark.parametrize("method", ["ebm", "gaussian"])
def test_a_scale_that_flattens_the_samples_is_named(method):
    sentinel = X.copy()
    sentinel[7] = -999_999
    with pytest.warns(UserWarning, match="row 7 has -999999"):
        small(method).fit(sentinel, Y)
    with pytest.warns(UserWarning, match="only 1 sample"):
        small(method).fit(X[:1], Y[:1])
    with pytest.warns(UserWarning, match="identical"):
        small(method).fit(X * 0, Y)


def test_large_images_are_shrunk_for_gaussian():
    images = RNG.integers(255, size=(6, 32, 32, 3))
    large = images.repeat(4, 1).repeat(4, 2)
    assert (small("gaussian").fit(large, range(6)).predict(large) == range(6)).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cls --set width=100000000", "smaller width"),
        ("ebm --stream agnostic --set batch_size=1000000000000", "smaller batch_size"),
        ("gaussian --set width=100000", "the limit is 32,768"),
        ("si --set strength=1e300", "strength cannot be"),
        ("ebm --threads 99999999999", "at most 1024"),
    ],
)
def test_absurd_sizes_are_refused_before_anything_is_allocated(arguments, message, capsys):
    command = f"run --benchmark octants --iters 2 --method {arguments}"
    assert message in cli_error(capsys, *command.split())
