"""A user's loss, negatives and network, from registration to a worker."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import METHODS, cli_error, cli_json, interrupted, results, tiny_spec, training
from torch import nn

import ebmlib
from ebmlib import EbmlibError, RunSpec, losses
from ebmlib._experiments.spec import _Fields
from ebmlib._experiments.store import Store
from ebmlib._util.code_digest import CodeDigest
from ebmlib._util.parts import RESERVED_NAMES
from ebmlib.losses import register_loss
from ebmlib.methods import Method, Regulariser, register_method
from ebmlib.models import ClassEmbedding, EnergyModel, LateGate, dense_trunk, register_network
from ebmlib.negatives import all_others, one_other, register_negatives


def focal(energies, gamma):
    loss = losses.likelihood(energies)
    return (1 - (-loss).exp()).clamp(min=1e-6) ** gamma * loss


class Distance(EnergyModel):
    def __init__(self, shape, width, seed, dropout):
        layers = nn.Flatten(), nn.Linear(int(np.prod(shape)), width), nn.Dropout(dropout)
        super().__init__(nn.Sequential(*layers))
        self.centres = ClassEmbedding(width, seed)

    def score_all(self, features, labels):
        return (features[:, None] - self.centres(labels)).square().mean(2)


@pytest.fixture
def mine():
    register_loss("focal", focal, {"gamma": 2.0})
    register_negatives("any", lambda y, seen, rng: one_other(y, seen, rng))
    register_network("distance", Distance, {"dropout": 0.1})
    return {"loss": "focal", "negatives": "any", "network": "distance"}


def test_copies_of_our_parts_give_our_result():
    register_loss("copy", losses.likelihood)
    register_negatives("copy", lambda y, seen, rng: one_other(y, np.unique(y), rng))
    register_network(
        "copy", lambda s, width, seed: LateGate(dense_trunk(s, width, seed), width, seed)
    )
    common = {"precision": "float64", "lr": 0.01, "batch_size": 4}
    runs = training(**common), training(loss="copy", negatives="copy", network="copy", **common)
    assert runs[0].finish().accuracy_matrix == runs[1].finish().accuracy_matrix
    torch.testing.assert_close(*(run.learner.model.state_dict() for run in runs))


@pytest.mark.parametrize("method", METHODS)
def test_own_parts_combine_with_every_method_and_resume_exactly(method, mine, store):
    settings, stream = mine | {"method": method, "iters": 4, "memory": 9}, torch.get_rng_state()
    undisturbed = training(**settings).finish()
    interrupted(store, at=10, **settings)
    assert results(training(**settings).finish(Store())) == results(undisturbed)
    assert undisturbed.accuracy
    assert torch.equal(stream, torch.get_rng_state())


def test_own_settings_are_checked_and_part_of_the_key(mine):
    class Mine(Regulariser):
        def __init__(self, alpha, layers: tuple[int, ...], strength): ...

    register_method(Method("mine", Mine, {"alpha": 0.5, "layers": (1,), "strength": 1}))
    spec = RunSpec(method="mine", alpha="0.3", layers="1,2", strength=0.5)
    assert (spec.alpha, spec.layers, spec.strength) == (0.3, (1, 2), 0.5)
    assert RunSpec(method="mine").key == RunSpec(method="mine", alpha=0.5).key != spec.key
    assert len({RunSpec(**mine), RunSpec(**mine, dropout=0), RunSpec(**mine, gamma=0)}) == 3
    for settings, message in [
        ({"method": "mine", "alpha": "much"}, "alpha cannot be 'much'"),
        ({"method": "mine", "alpha": True}, "alpha cannot be True"),
        ({"method": "mine", "alpha": np.nan}, "finite"),
        ({"method": "mine", "alpa": 1}, "Did you mean 'alpha'"),
        ({"alpha": 0.3}, "alpha has no effect"),
        ({"loss": "square-exponential", "gamma": 0}, "gamma cannot be 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            RunSpec(**settings)


def test_what_cannot_be_registered_or_combined_is_named():
    assert _Fields.model_fields.keys() <= RESERVED_NAMES
    for arguments, message in [
        (("hinge", focal), "built-in loss"),
        (("a/b", focal), "only letters"),
        (("mine", 3), "needs a function"),
        (("mine", focal, {"seed": 1}), "every run uses"),
        (("mine", focal, {"gama": 1}), "no keyword"),
        (("mine", focal, {"gamma": np.ones(2)}), "must be a number"),
    ]:
        with pytest.raises(EbmlibError, match=message):
            register_loss(*arguments)
    register_loss("warm", lambda energies, temperature: energies[:, 0], {"temperature": 1.0})
    with pytest.raises(ValueError, match="'lwf' and 'warm' both have a setting 'temperature'"):
        RunSpec(method="lwf", loss="warm")
    register_negatives("all", lambda y, seen, rng: all_others(y, seen))
    register_loss("pair", losses.hinge)
    register_loss("first", lambda energies: energies[:, 0] - energies[:, 1])
    for loss, negatives in (("hinge", "all"), ("pair", "all-batch"), ("pair", "all")):
        with pytest.raises(EbmlibError, match=f"'{loss}' compares one negative.*'{negatives}'"):
            training(loss=loss, negatives=negatives)
    with pytest.warns(UserWarning, match="'first' uses only the first"):
        training(loss="first", negatives="all-seen")


class Wide(LateGate):
    def score(self, features, labels):
        return features


@pytest.mark.parametrize(
    ("axis", "part", "message"),
    [
        ("loss", lambda energies: energies.mean(), r"shape \[\]"),
        ("loss", lambda energies: energies, r"shape \[16, 2\]"),
        ("loss", lambda energies: energies.detach()[:, 0], "no gradient"),
        ("loss", lambda energies: 1 / 0, "ZeroDivisionError"),
        ("negatives", lambda y, seen, rng: 1 - y, r"shape \[16\]"),
        ("negatives", lambda y, seen, rng: y[:, None], "true label"),
        ("negatives", lambda y, seen, rng: y[:, None] + 2, "unseen"),
        ("negatives", lambda y, seen, rng: y[:, None] * 0 - 1, "-1, which is unseen"),
        ("negatives", lambda y, seen, rng: y[:, None] + 0.5, "whole numbers"),
        ("network", lambda shape, width, seed: nn.Linear(2, 2), "must build an EnergyModel"),
        ("network", lambda shape, width, seed: EnergyModel(nn.Linear(2, 2)), "must define score"),
        ("network", lambda shape, width, seed: Wide(nn.Linear(2, 7), 7, 0), r"shape \[3, 7\]"),
    ],
)
def test_a_faulty_part_is_named(axis, part, message):
    {"loss": register_loss, "negatives": register_negatives, "network": register_network}[axis](
        "odd", part
    )
    with pytest.raises(EbmlibError, match=f"{axis} 'odd'.*{message}"):
        ebmlib.run(tiny_spec(**{axis: "odd"}))


CELL = """
import functools
SCALE, OPTIONS, calls = 2, {"shift": 1}, []
def helper(x): return x * SCALE
class Part:
    power = 2
    def apply(self, x, factor=3): return [helper(x) ** self.power for _ in range(factor)][0]
@functools.cache
def cached(): return 0.5
def loss(energies):
    calls.append(1)
    return Part().apply(energies[:, 0]) + OPTIONS["shift"] - energies[:, 1] * cached()
"""


def defined(text):
    exec(text, namespace := {"__name__": "__main__"})
    return namespace["loss"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2, {", "= 3, {"),
        (": 1}", ": 2}"),
        ("x * S", "x / S"),
        ("power = 2", "power = 4"),
        ("=3", "=4"),
        ("0.5", "0.4"),
        ("[:, 1]", "[:, 0]"),
    ],
)
def test_an_edit_does_not_bring_back_old_results(old, new, caplog):
    register_loss("mine", defined(CELL))
    before = ebmlib.run(tiny_spec(loss="mine"))
    assert Store().find(before.spec) == before
    register_loss("mine", defined(CELL.replace(old, new)))
    assert ebmlib.run(before.spec).revisions != before.revisions
    assert "Training again" in caplog.text


def test_comments_and_places_are_no_edit():
    moved = "\n\n# a note" + CELL.replace("    calls.app", '    "What it does."\n    calls.app')
    assert CodeDigest(defined(moved))() == CodeDigest(defined(CELL))()


def test_a_run_stored_with_no_digest_of_the_code_comes_back_with_a_notice(store):
    register_method(Method("mine"))
    record = ebmlib.run(tiny_spec(method="mine"))
    del record.revisions["code/method/mine"]
    Store().save(record)
    with pytest.warns(UserWarning, match="raise its revision"):
        assert ebmlib.run(record.spec) == record


IDEA = """
from ebmlib.losses import register_loss
from idea_helper import lean
register_loss("lean", lambda energies, slope: lean(energies, slope), {"slope": 0.5})
"""
HELPER = "def lean(energies, slope): return energies[:, 0] ** 2 - slope * energies[:, 1].tanh()"


def test_own_parts_from_the_shell_to_workers_and_to_a_process_without_them(
    tmp_path, store, capsys, monkeypatch
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "idea.py").write_text(IDEA)
    (tmp_path / "idea_helper.py").write_text(HELPER)
    own = ["--import", tmp_path / "idea.py", "--set", "loss=lean", "slope=2"]
    common = ["--benchmark", "octants", "--method", "ebm", "--iters", 5, *own]
    rows = cli_json(capsys, "compare", *common, "--seeds", 2, "--jobs", 2)
    again = cli_json(capsys, "run", *common, "--seed", 1, "--recompute")
    assert (again["spec"]["slope"], again["accuracy"]) == (2, pytest.approx(rows[1]["accuracy"]))
    assert cli_json(capsys, "status", "octants", "--profile", "smoke", *own)["missing"] == 4
    assert "--import nowhere failed" in cli_error(capsys, "run", *common, "--import", "nowhere")

    path = next(store.glob("*.json"))
    script = """import ebmlib, sys
spec = ebmlib.Record.model_validate_json(sys.stdin.read()).spec
print(spec.key[:16], spec.loss, spec.slope)"""
    shown = subprocess.check_output(
        [sys.executable, "-c", script], input=path.read_text(), text=True
    )
    assert shown.split() == [path.stem[-16:], "lean", "2.0"]
    assert "code/loss/lean" in json.loads(path.read_text())["revisions"]


def test_own_parts_in_the_estimator(mine, tmp_path):
    x, y = np.random.default_rng(0).random((30, 4)), np.arange(30) % 3
    model = ebmlib.ContinualClassifier(iters=3, settings=mine | {"gamma": 1}).fit(x, y)
    model.save(tmp_path / "model")
    loaded = ebmlib.ContinualClassifier.load(tmp_path / "model")
    assert (loaded.partial_fit(x, y + 3).energy(x) == model.partial_fit(x, y + 3).energy(x)).all()
