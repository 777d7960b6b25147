"""A call and the program around it leave each other alone."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np
import pytest
import torch
from helpers import results, tiny_spec
from torch import nn

import ebmlib
from ebmlib import ContinualClassifier, EbmlibError
from ebmlib._util import files
from ebmlib._util.tensors import resolve_device

X, Y = np.random.default_rng(0).random((40, 6)), np.arange(40) % 4


@contextmanager
def changed(read, write, value):
    before = read()
    write(value)
    try:
        yield
        assert read() == value
    finally:
        write(before)


def switch(owner, name, value):
    return changed(lambda: getattr(owner, name), lambda new: setattr(owner, name, new), value)


HOSTS = {
    "float64": lambda: changed(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "float16": lambda: changed(torch.get_default_dtype, torch.set_default_dtype, torch.float16),
    "tf32": lambda: switch(torch.backends, "fp32_precision", "tf32"),
    "bfloat16 products": lambda: switch(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
    "no oneDNN": lambda: switch(torch.backends.mkldnn, "enabled", False),
    "inference mode": torch.inference_mode,
    "no gradients": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "another device": lambda: torch.device("meta"),
    "strict NumPy": lambda: np.errstate(all="raise"),
}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("method", ["ebm", "ewc", "bgd", "gaussian"])
def test_the_callers_settings_change_no_result(host, method):
    def both():
        model = ContinualClassifier(method, 0, iters=3, width=8)
        model.partial_fit(X[Y < 2], Y[Y < 2]).partial_fit(X, Y)
        record = ebmlib.run(tiny_spec(method=method, iters=3), recompute=True)
        return model.energy(X).tolist(), results(record)

    usual = both()
    with HOSTS[host]():
        assert both() == usual


def test_a_call_leaves_the_process_as_it_found_it():
    def state():
        denormal = (torch.tensor(1e-30) * 1e-10).item()
        numpy_stream = np.random.get_state()[1].tolist()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy_stream, torch.get_num_threads(), denormal

    trunk = nn.Sequential(nn.Linear(6, 8), nn.Dropout())
    before = state()
    ContinualClassifier("si", 0, iters=3, trunk=trunk).fit(X, Y).predict(X)
    ebmlib.run(tiny_spec(), threads=2)
    assert state() == before


def test_another_threads_random_numbers_go_on_through_a_fit():
    inside, drawn = Event(), Event()

    class Waits(nn.Dropout):
        def forward(self, x):
            inside.set()
            drawn.wait()
            return super().forward(x)

    torch.manual_seed(0)
    expected = [torch.rand(1) for _ in range(2)]
    torch.manual_seed(0)
    fit = Thread(target=ContinualClassifier("cls", 0, iters=3, trunk=Waits()).fit, args=(X, Y))
    fit.start()
    inside.wait()
    during = torch.rand(1)
    drawn.set()
    fit.join()
    assert [during, torch.rand(1)] == expected


def test_only_our_own_commands_tune_the_allocator(monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda *_: pytest.fail("the allocator was touched"))
    assert ebmlib.run(tiny_spec()).accuracy
    assert ContinualClassifier(iters=2).fit(X, Y)


def test_saving_keeps_permissions_and_links(tmp_path):
    model = ContinualClassifier(iters=2, width=4).fit(X, Y)
    real, soft, hard, plain = (tmp_path / name for name in ("real", "soft", "hard", "plain"))
    plain.touch()
    model.save(real)
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o640)
    soft.symlink_to(real)
    model.partial_fit(X, Y + 4).save(soft)
    assert (soft.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    os.link(real, hard)
    model.partial_fit(X, Y + 8).save(hard)
    assert len(ContinualClassifier.load(real).classes_) == 12


def test_a_disk_without_locks_never_waits_for_a_dead_host(store, monkeypatch, caplog):
    monkeypatch.setattr(files, "_has_locks", lambda folder: False)
    store.mkdir()
    (store / f"octants_ebm_{tiny_spec().key[:16]}.lock").write_text("1\nanother-host\n")
    assert ebmlib.run(tiny_spec()).accuracy
    assert "no file locks" in caplog.text


def test_a_gpu_that_pytorch_has_no_kernels_for_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_100", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))
    with pytest.warns(UserWarning, match="sm_61"):
        assert resolve_device("auto").type == "cpu"
    with pytest.raises(EbmlibError, match="from sm_75 on"):
        resolve_device("cuda")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 9))
    assert resolve_device("auto").type == "cuda"


def test_names_outside_the_outputs_encoding_are_escaped(tmp_path):
    np.savez(tmp_path / "data.npz", x=X, y=np.array(["a", "b", "é", "猫"])[Y])
    command = "-m ebmlib run --data data.npz --tasks 2 --method ebm --iters 2"
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    shown = subprocess.check_output([sys.executable, *command.split()], cwd=tmp_path, env=narrow)
    assert "é, \\u732b" in shown.decode("cp1252")
