"""A changed or cut file is refused or set aside. It never gives another answer."""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, interrupted, results, tiny_spec

import ebmlib
from ebmlib import ContinualClassifier, EbmlibError
from ebmlib._experiments.store import Store

X, Y = np.random.default_rng(0).random((40, 6)), np.arange(40) % 4


def spoiled(content, cases=150):
    rng = np.random.default_rng(0)
    for case in range(cases):
        # Every other case lies in the header, where few bytes hold much.
        place = rng.integers(len(content) if case % 2 else min(len(content), 2500))
        changed = bytearray(content)
        changed[place] ^= 1 << rng.integers(8)
        yield content[:place] if case % 5 == 0 else bytes(changed)


def test_a_record(store):
    record = ebmlib.run(tiny_spec(), probes=["confusion"])
    (path,), refused = store.iterdir(), 0
    for content in spoiled(path.read_bytes(), 400):
        path.write_bytes(content)
        try:
            found = Store().find(tiny_spec())
        except EbmlibError:
            found = None
        assert found in (None, record)
        refused += found is None
    assert refused > 390


def test_a_checkpoint(store):
    interrupted(store, at=20, method="si")
    (path,), spec = store.glob("*.checkpoint"), tiny_spec(method="si")
    whole = path.read_bytes()
    for content in spoiled(whole):
        path.write_bytes(content)
        assert Store().load_checkpoint(spec, ()) is None
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert results(ebmlib.run(spec)) == results(ebmlib.run(spec, recompute=True))


@pytest.mark.parametrize("method", ["si", "gaussian"])
def test_an_estimator(method, tmp_path):
    ContinualClassifier(method, 0, iters=2, width=8).fit(X, Y).save(path := tmp_path / "model")
    for content in spoiled(path.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=str(path)):
            ContinualClassifier.load(path)


@pytest.mark.parametrize("name", ["estimator-v1", "estimator-v1-gaussian"])
def test_an_estimator_with_no_checksum_gives_no_traceback(name, tmp_path):
    refused = 0
    for content in spoiled((FIXTURES / f"{name}.safetensors").read_bytes(), 300):
        (tmp_path / "model").write_bytes(content)
        try:
            ContinualClassifier.load(tmp_path / "model")
        except EbmlibError:
            refused += 1
    assert refused >= 60  # those that are cut; a changed weight cannot be seen


def test_a_record_with_no_checksum_must_agree_with_itself(store):
    shutil.copytree(FIXTURES / "record-v1", store)
    (path,) = store.iterdir()
    fields = json.loads(path.read_text())
    fields["accuracy_matrix"][-1][0] += 1
    path.write_text(json.dumps(fields))
    assert Store()._read(path, ebmlib.RunSpec(**fields["spec"])) is None
