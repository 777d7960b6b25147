"""`ebmlib.Trainer`, as a user's own script uses it."""

import copy
import io
import re
from functools import partial

import numpy as np
import pytest
import torch
from helpers import FIXTURES, REPOSITORY, assert_same_state
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

import ebmlib
from ebmlib import EbmlibError, Trainer, losses, methods, negatives
from ebmlib.models import Classifier, EnergyModel, LateGate, build_network

Y = torch.arange(120) % 6
X = torch.randn(120, 6, generator=torch.Generator().manual_seed(0)) / 4 + F.one_hot(Y)
TASKS = [(X[task == Y // 2], Y[task == Y // 2]) for task in range(3)]


def small(network="gated", **options):
    options = {"lr": 0.01, "batch_size": 16, "device": "cpu"} | options
    return Trainer(build_network(network, (6,), width=16), **options)


def with_dropout():
    torch.manual_seed(0)
    return LateGate(nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout()), 8, seed=0)


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


class Noisy(Dataset):
    """With a random transform, and labels as plain numbers."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.x[row] + torch.randn(6) / 10, int(self.y[row])


def test_the_manuals_first_programs_train_split_mnist(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (REPOSITORY / "book" / "manual" / "trainer.md").read_text()
    first, *others = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    assert len([line for line in first.splitlines() if line]) <= 12
    exec(first, namespace := {"__name__": "__main__"})
    assert float(capsys.readouterr().out.split()[-1]) > 0.4  # a classifier gets 0.2
    for program in others:
        exec(program, namespace)


def test_the_ebm_keeps_old_classes_and_a_classifier_does_not():
    scores = []
    for trainer in (small(), small("classifier", negatives="all-seen")):
        for task in TASKS:
            trainer.train_task(task, steps=60)
        scores.append((trainer.predict(X) == Y).float().mean())
    assert scores[0] > scores[1] + 0.25


def test_steps_equal_a_plain_loop_with_torchs_adam():
    trainer = small("classifier", negatives="all-seen")
    plain = copy.deepcopy(trainer.model.double())
    plain.grow(6)
    optimiser = torch.optim.Adam(plain.parameters(), lr=0.01)
    for x, y in zip(X.split(30), Y.split(30), strict=True):
        expected = F.cross_entropy(plain.head(plain.trunk(x.double())), y)
        optimiser.zero_grad()
        expected.backward()
        optimiser.step()
        torch.testing.assert_close(trainer.step(x, y), expected)
    torch.testing.assert_close(trainer.model.state_dict(), plain.state_dict())
    assert torch.equal(trainer.predict(X), plain.head(plain.trunk(X.double())).argmax(1))


def test_runs_and_the_estimator_go_through_it(monkeypatch):
    steps, step = [], Trainer._step
    monkeypatch.setattr(Trainer, "_step", lambda *given: steps.append(1) or step(*given))
    ebmlib.run(ebmlib.RunSpec(benchmark="octants", iters=2, width=4))
    ebmlib.ContinualClassifier(iters=3, width=4).fit(X, Y)
    assert len(steps) == 4 * 2 + 3


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: [x.numpy().astype(np.float64), y.tolist()],
        lambda x, y: (np.flip(x.flip(0).numpy(), 0), y.to(torch.uint8)),
        lambda x, y: (x.clone().requires_grad_(), y.float()),
        TensorDataset,
        lambda x, y: Subset(TensorDataset(x, y), range(len(y))),
    ],
)
def test_every_form_of_data_gives_the_same_model(form):
    usual, other = (small(regulariser=methods.EWC()) for _ in range(2))
    for task in TASKS:
        usual.train_task(task, steps=5)
        other.train_task(form(*task), steps=5)
    assert_same_state(usual.state_dict(), other.state_dict())


@pytest.mark.parametrize(("size", "steps"), [(5, 1), (16, 1), (17, 2), (40, 3)])
@pytest.mark.parametrize("epochs", [None, 3])
def test_an_epoch_shows_every_sample_once(size, steps, epochs):
    trainer, shown = small(), []
    trainer.model.trunk.register_forward_pre_hook(lambda _, x: shown.append(x[0][:, 0].tolist()))
    x = torch.arange(size).float()[:, None].expand(-1, 6)
    trainer.train_task((x, Y[:size]), epochs=epochs)
    assert (trainer.steps, trainer.tasks_ended) == (steps * (epochs or 1), 1)
    assert max(map(len, shown)) <= 16
    for start in range(0, len(shown), steps):
        assert sorted(np.concatenate(shown[start : start + steps])) == list(range(size))


RESUMED = {
    "plain": dict,
    "ewc": lambda: {"regulariser": methods.EWC(), "negatives": "all-seen"},
    "online": lambda: {"regulariser": methods.OnlineEWC(decay=0.5), "task_boundaries": False},
    "si": lambda: {"regulariser": methods.SI(), "optimiser": "sgd"},
    "mas": lambda: {"regulariser": methods.MAS(), "fallback": "fake"},
    "lwf": lambda: {"regulariser": methods.LwF()},
    "bgd": lambda: {"optimiser": methods.BGD(weight_samples=2)},
    "wake-sleep": lambda: {"loss_schedule": methods.WakeSleep("prototype", 1, 2)},
    "replay": lambda: {"memory": 10, "loss": "hinge", "negatives": "most-offending"},
}


@pytest.mark.parametrize("name", RESUMED)
def test_it_resumes_exactly_in_a_new_trainer_and_in_the_same_one(name):
    def build(seed):
        return Trainer(with_dropout(), seed=seed, device="cpu", batch_size=8, **RESUMED[name]())

    def go_on(trainer):
        trainer.step(*TASKS[1])
        trainer.end_task([TASKS[1]])
        trainer.train_task(Noisy(*TASKS[2]), steps=3)
        return trainer.state_dict()

    trainer, other = build(seed=3), build(seed=4)
    trainer.train_task(Noisy(*TASKS[0]), steps=3)
    trainer.step(*TASKS[1])
    saved, generator = trainer.state_dict(), torch.get_rng_state()
    expected = go_on(trainer)
    for resumed in (other, trainer):
        resumed.load_state_dict(through_a_file(saved))
        assert_same_state(go_on(resumed), expected)
    assert torch.equal(generator, torch.get_rng_state())


def fixture_trainer():
    return small(regulariser=methods.SI(), memory=5, seed=7)


def test_state_format_1_opens_whole():
    """The fixture is `fixture_trainer` after five steps on each of the first two tasks."""
    stored, fresh = fixture_trainer(), fixture_trainer()
    stored.load_state_dict(torch.load(FIXTURES / "trainer-v1.pt", weights_only=True))
    for task in TASKS[:2]:
        fresh.train_task(task, steps=5)
    for trainer in (stored, fresh):
        trainer.train_task(TASKS[2], steps=5)
    # The readout's bias has no gradient but rounding, and it cancels in a difference.
    torch.testing.assert_close(*(t.energies(X).diff() for t in (stored, fresh)), atol=1e-4, rtol=0)
    assert (stored.steps, stored.tasks_ended) == (15, 3)


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    trainer, wider = small(), Trainer(build_network("gated", (6,), width=20), device="cpu")
    trainer.train_task(TASKS[0])
    wider.train_task(TASKS[2])
    before = trainer.state_dict()
    for state, message in [
        (wider.state_dict(), "size mismatch"),
        (trainer.model.state_dict(), "not the state of such a trainer"),
        (before | {"format": torch.tensor(99)}, "newer ebmlib"),
    ]:
        with pytest.raises(EbmlibError, match=message):
            trainer.load_state_dict(state)
        assert_same_state(trainer.state_dict(), before)


@pytest.mark.parametrize(
    ("saved", "loading"),
    [("replay", "plain"), ("plain", "replay"), ("si", "plain"), ("bgd", "plain"), ("lwf", "ewc")],
)
def test_the_state_of_another_method_is_refused(saved, loading):
    trainer = small(**RESUMED[saved]())
    trainer.train_task(TASKS[0])
    with pytest.raises(EbmlibError, match="not the state of such a trainer"):
        small(**RESUMED[loading]()).load_state_dict(trainer.state_dict())


def test_functions_serve_as_names_do():
    def in_batch(y, seen, rng):
        return negatives.one_other(y, np.unique(y), rng)

    named, own = small(loss="hinge"), small(loss=partial(losses.hinge), negatives=in_batch)
    for trainer in (named, own):
        trainer.train_task((X, Y), steps=5)
    assert_same_state(named.state_dict(), own.state_dict())


def test_labels_may_skip_numbers_and_only_those_seen_are_predicted():
    trainer = small()
    trainer.train_task((X, 10 * Y + 3), steps=80)
    assert trainer.seen.tolist() == [3, 13, 23, 33, 43, 53]
    assert (trainer.predict(X.numpy()) == 10 * Y + 3).float().mean() > 0.9


def test_weights_may_be_frozen_between_tasks():
    trainer = small(regulariser=methods.EWC())
    trainer.train_task(TASKS[0])
    before = copy.deepcopy(trainer.model.trunk.requires_grad_(False).state_dict())
    trainer.train_task(TASKS[1])
    assert_same_state(trainer.model.trunk.state_dict(), before)


def test_token_numbers_reach_an_embedding_as_they_are():
    torch.manual_seed(0)
    model = Classifier(nn.Sequential(nn.Embedding(6, 8), nn.Flatten()), 8, seed=0)
    trainer = Trainer(model, lr=0.1, device="cpu")
    trainer.train_task((Y[:, None], Y), steps=30)
    assert torch.equal(trainer.predict(Y[:, None]), Y)


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_modes_change_nothing(context):
    def trained(trainer):
        trainer.step(X, Y)
        trainer.train_task(TASKS[0])
        return trainer.state_dict() | {"energies": trainer.energies(X)}

    usual, other = trained(small()), small()
    with context():
        assert_same_state(trained(other), usual)


class Endless(IterableDataset):
    def __iter__(self):
        return iter(())


def with_nan():
    return X.index_fill(0, torch.tensor(7), torch.nan), Y


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.step(X, Y[1:]), "one label for each row"),
        (lambda t: t.step(X, F.one_hot(Y)), "one label for each row"),
        (lambda t: t.step(X[:0], Y[:0]), "no samples"),
        (lambda t: t.step(X, Y - 1), "from 0, not -1"),
        (lambda t: t.step(X, Y / 4), "whole numbers"),
        (lambda t: t.step(X, ["cat"] * 120), "whole numbers"),
        (lambda t: t.step(*with_nan()), "NaN or infinity in row 7"),
        (lambda t: t.train_task(with_nan()), "NaN or infinity in row 7"),
        (lambda t: t.train_task(X), r"must be \(x, y\)"),
        (lambda t: t.train_task(DataLoader(TensorDataset(X, Y))), "call `step` on each"),
        (lambda t: t.train_task(Endless()), "call `step` on each"),
        (lambda t: t.train_task(TensorDataset(X, Y, Y)), "must be a pair"),
        (lambda t: t.train_task(Noisy(X[:0], Y[:0])), "no samples"),
        (lambda t: t.train_task((X, Y), steps=0), "steps cannot be 0"),
        (lambda t: t.train_task((X, Y), epochs=1.5), "epochs cannot be 1.5"),
        (lambda t: t.train_task((X, Y), steps=1, epochs=1), "not both"),
        (lambda t: t.end_task(), "Pass its batches"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(call, message):
    trainer = small(regulariser=methods.EWC())
    trainer.train_task(TASKS[0])
    before = trainer.state_dict()
    with pytest.raises(EbmlibError, match=message):
        call(trainer)
    assert_same_state(trainer.state_dict(), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Trainer(nn.Linear(2, 2)), "instance of EnergyModel, not Linear"),
        (lambda: Trainer(EnergyModel(nn.Flatten())), "no trainable parameter"),
        (lambda: small(loss="hinj"), "Did you mean 'hinge'"),
        (lambda: small(loss="hinge", negatives="all-seen"), "compares one negative"),
        (lambda: small(loss=lambda e: e.mean()).step(X, Y), "one loss per sample"),
        (lambda: small(lr=-1), "lr cannot be -1"),
        (lambda: small(regulariser=methods.EWC), "not the class EWC"),
        (lambda: small(regulariser="ewc"), "instance of Regulariser, not str"),
        (lambda: small(optimiser=torch.optim.Adam), "optimiser must be"),
        (lambda: small(device="tpu"), "unknown device"),
        (lambda: methods.SI(strength=-1), "strength cannot be -1"),
        (lambda: build_network("beginning", (6,)), "unknown network"),
        (lambda: small().predict(X), "seen no label"),
        (
            lambda: small(lr=1e6, optimiser="sgd", loss="square-square").train_task((X, Y), 50),
            "diverged",
        ),
    ],
)
def test_nonsense_is_refused_by_name(call, message):
    with pytest.raises(EbmlibError, match=message):
        call()


@pytest.mark.cuda
def test_tensors_on_the_cpu_train_a_model_on_a_gpu():
    on_cpu, on_gpu = small(optimiser="sgd"), small(optimiser="sgd", device="cuda")
    for trainer in (on_cpu, on_gpu):
        trainer.train_task(TASKS[0], steps=5)
    torch.testing.assert_close(on_gpu.energies(X).cpu(), on_cpu.energies(X), atol=1e-4, rtol=0)
    assert on_gpu.predict(X).is_cpu
