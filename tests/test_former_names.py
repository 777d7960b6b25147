"""The fixture was written with `pickle.dump` by commit 9f007e8."""

import gzip
import pickle

import numpy as np
import pytest
import torch
from helpers import FIXTURES, tiny_spec
from sklearn.base import clone

X = np.random.default_rng(0).random((24, 6))
Y = np.arange(24) % 4


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(gzip.decompress((FIXTURES / "objects-v1.pickle.gz").read_bytes()))


def test_pickled_estimators_predict_and_learn_as_they_did(stored, tmp_path):
    assert len(stored["estimators"]) == 11
    for model, before, after in stored["estimators"]:
        np.testing.assert_allclose(model.energy(X), before, atol=1e-4)
        model = pickle.loads(pickle.dumps(model)).partial_fit(X, Y)
        np.testing.assert_allclose(model.energy(X), after, atol=1e-3)
        model.save(tmp_path / "model")
        assert clone(model).layout is None


def test_pickled_specs_records_and_models_open(stored):
    assert stored["record"].spec == tiny_spec()
    assert (stored["record"].spec.key, stored["record"].accuracy) == stored["key_and_accuracy"]
    model, energies = stored["model"]
    model.grow(3)
    torch.testing.assert_close(model.energy(torch.ones(1, 4), [0, 1]), energies)
