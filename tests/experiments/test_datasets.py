import hashlib
import http.server
import io
import os
import pickle
import shutil
import struct
import tarfile
import threading
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import CPU, cli_error, stand_in
from torch import nn
from torchvision import datasets
from torchvision.transforms.v2 import functional as reference

import ebmlib
from ebmlib import EbmlibError, RunSpec
from ebmlib._cli import main
from ebmlib._experiments.datasets import cifar, pretraining
from ebmlib._experiments.datasets.dataset import mnist, octants
from ebmlib._experiments.datasets.images import crop_and_flip, normalise
from ebmlib._experiments.runner import load_benchmark
from ebmlib._experiments.store import Store
from ebmlib._experiments.training_run import in_tasks
from ebmlib._util.paths import EMBEDDED, data_folder

OFFICIAL_MD5 = {
    "x_train": "6bbc9ace898e44ae57da46a324031adb",
    "y_train": "a25bea736e30d166cdddb491f175f624",
    "x_test": "2646ac647ad5339dbf082846283269ea",
    "y_test": "27ae3e4e09519cfbb04c329615203637",
}


def build(data=None, **settings):
    spec = RunSpec(**settings)
    return in_tasks(spec, data or load_benchmark(spec)[0], CPU)


@pytest.mark.parametrize("name", OFFICIAL_MD5)
def test_embedded_mnist_is_the_official_file(name):
    array = getattr(mnist(), name).astype(np.uint8)
    header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
    assert hashlib.md5(header + array.tobytes()).hexdigest() == OFFICIAL_MD5[name]


@pytest.mark.parametrize("name", ["split-mnist", "permuted-mnist", "octants"])
def test_specs_carry_the_fingerprint_of_their_data(name):
    assert RunSpec(benchmark=name).fingerprint == load_benchmark(RunSpec(benchmark=name))[1]


def test_split_mnist():
    benchmark = build()
    assert np.diff(benchmark.train.bounds).tolist() == [12665, 12089, 11263, 12183, 11800]
    x, y = benchmark.test.batch(benchmark.test.spread(2))
    chosen = np.isin(mnist().y_test, (4, 5))
    assert y.tolist() == mnist().y_test[chosen].tolist()
    assert torch.equal(x, torch.tensor(mnist().x_test[chosen]) / 255)
    assert RunSpec(stream="agnostic").iters == 10 * (11263 // 128)


def test_class_order_and_uneven_tasks():
    benchmark = build(tasks=3, class_order=(9, 0, 8, 1, 7, 2, 6, 3, 5, 4))
    names = [[benchmark.class_names[label] for label in task] for task in benchmark.task_classes]
    assert names == [list("9081"), list("726"), list("354")]
    digits = mnist().y_train[benchmark.train.rows].astype(str)
    assert (np.array(benchmark.class_names)[benchmark.train.labels] == digits).all()


def test_permuted_mnist_shuffles_pixels_alike_in_training_and_test():
    data = stand_in("permuted-mnist")
    benchmark = build(data, benchmark="permuted-mnist")
    x, y = benchmark.train.batch(benchmark.train.bounds[:-1])
    assert y.tolist() == list(range(0, 100, 10))
    assert torch.equal(x[0].view(32, 32), torch.tensor(np.pad(data.x_train[0], 2)) / 255)
    assert (x.sort().values == x[0].sort().values).all()
    assert len(x.unique(dim=0)) == 10
    assert torch.equal(x, benchmark.test.batch(benchmark.test.bounds[:-1])[0])
    assert build(data, benchmark="permuted-mnist", shared_labels=True).train.labels.max() == 9


def test_validation_comes_out_of_the_training_set_alone():
    benchmark = build(evaluate_on="validation")
    assert sorted([*benchmark.train.rows, *benchmark.test.rows]) == list(range(60000))
    assert benchmark.test.stored is benchmark.train.stored
    shares = np.bincount(benchmark.test.labels) / np.bincount(mnist().y_train)
    assert shares == pytest.approx(0.1, abs=1e-3)


def test_octants_are_labelled_by_angle():
    x, y = octants().x_train, octants().y_train
    assert (np.degrees(np.arctan2(x[:, 1], x[:, 0])) % 360 // 45 == y).all()
    assert np.bincount(y).tolist() == [500] * 8


def test_augmentation_and_normalisation_equal_torchvision():
    images = torch.tensor(stand_in("cifar10").x_train)
    found = crop_and_flip(images, np.random.default_rng(3))
    rng = np.random.default_rng(3)
    (tops, lefts), flips = rng.integers(9, size=(2, 40)), rng.random(40) < 0.5
    for image, result, top, left, flip in zip(images, found, tops, lefts, flips, strict=True):
        crop = reference.crop(reference.pad(image.permute(2, 0, 1), [4]), top, left, 32, 32)
        assert torch.equal(result.permute(2, 0, 1), crop.flip(2) if flip else crop)
    mean, std = [0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]
    expected = reference.normalize(images.permute(0, 3, 1, 2) / 255, mean, std)
    torch.testing.assert_close(normalise(images, "cifar10", torch.float32), expected)


@pytest.fixture
def small_cifar(monkeypatch):
    """Random images in CIFAR's formats."""
    monkeypatch.setattr(cifar, "_SIZES", {"train": 300, "test": 100})
    data_folder().mkdir()
    rng = np.random.default_rng(0)
    return {
        f"{kind}_{split}": array
        for split, size in cifar._SIZES.items()
        for kind, array in (
            ("x", rng.integers(256, size=(size, 32, 32, 3), dtype=np.uint8)),
            ("y", rng.permutation(size) % 100),
        )
    }


def as_classes(arrays, name):
    classes = cifar._OFFICIAL[name][2]
    return {key: array % classes if key[0] == "y" else array for key, array in arrays.items()}


def write_archive(folder, name, arrays, extra=None):
    archive, inner, _ = cifar._OFFICIAL[name]
    files = {"train": ("train", slice(None)), "test": ("test", slice(None))}
    if name == "cifar10":
        files = {f"data_batch_{i + 1}": ("train", slice(i, None, 5)) for i in range(5)}
        files["test_batch"] = ("test", slice(None))
    with tarfile.open(folder / archive, "w:gz", compresslevel=1) as tar:
        for file, (split, part) in files.items():
            batch = {
                "data": arrays[f"x_{split}"][part].transpose(0, 3, 1, 2).reshape(-1, 3072),
                "labels" if name == "cifar10" else "fine_labels": arrays[f"y_{split}"][
                    part
                ].tolist(),
                "extra": extra,
            }
            content = pickle.dumps(batch, protocol=3)
            member = tarfile.TarInfo(f"{inner}/{file}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return folder / archive


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server in place of CIFAR's home."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        url = f"http://127.0.0.1:{server.server_port}/cifar-10-python.tar.gz"
        monkeypatch.setattr(datasets.CIFAR10, "url", url)
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_archive_folder_and_npz_give_the_same_data_in_any_order(small_cifar, name):
    arrays = as_classes(small_cifar, name)
    archive = write_archive(data_folder(), name, arrays)
    data = cifar.load(name)
    pairs = sorted(
        (y, x.tobytes()) for x, y in zip(arrays["x_test"], arrays["y_test"], strict=True)
    )
    assert [(y, x.tobytes()) for x, y in zip(data.x_test, data.y_test, strict=True)] == pairs
    with tarfile.open(archive) as tar:
        tar.extractall(data_folder(), filter="data")
    archive.unlink()
    assert cifar.load(name).fingerprint() == data.fingerprint()
    np.savez(data_folder() / f"{name}.npz", **{key: array[::-1] for key, array in arrays.items()})
    assert cifar.load(name).fingerprint() == data.fingerprint()


def test_download(small_cifar, mirror, monkeypatch):
    archive = write_archive(mirror, "cifar10", as_classes(small_cifar, "cifar10"))
    with pytest.raises(EbmlibError, match="download failed"):  # not the official checksum
        cifar.load("cifar10")
    assert not list(data_folder().iterdir())
    monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", hashlib.md5(archive.read_bytes()).hexdigest())
    assert len(cifar.load("cifar10").x_train) == 300
    assert (data_folder() / archive.name).exists()


def test_missing_data_says_which_file_to_put_where(mirror, capsys):
    message = cli_error(capsys, "run", "--benchmark", "cifar10", "--method", "ebm", "--iters", 1)
    assert all(part in message for part in ("cifar-10-python.tar.gz", str(data_folder())))


@pytest.mark.parametrize("kind", ["archive", "npz"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_cut_off_data_is_named(small_cifar, kind, share):
    arrays = as_classes(small_cifar, "cifar10")
    path = write_archive(data_folder(), "cifar10", arrays)
    if kind == "npz":
        np.savez(path := data_folder() / "cifar10.npz", **arrays)
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(EbmlibError, match=f"{path} is cut off"):
        cifar.load("cifar10")


def test_an_archive_cannot_unpickle_other_objects(small_cifar):
    write_archive(data_folder(), "cifar100", small_cifar, extra=os.getcwd)
    with pytest.raises(EbmlibError, match=r"holds a pickled \w+\.getcwd"):
        cifar.load("cifar100")


def test_other_data_is_a_notice_and_its_runs_are_found_again(small_cifar, caplog):
    np.savez(data_folder() / "cifar10.npz", **as_classes(small_cifar, "cifar10"))
    spec = RunSpec(benchmark="cifar10", iters=1, tasks=2, width=8, batch_size=4)
    record = ebmlib.run(spec)
    assert "fingerprint" in caplog.text
    assert record.spec.fingerprint != spec.fingerprint
    assert ebmlib.run(spec) == record


def test_pretrained_weights_are_used_for_cifar100(small_cifar, capsys):
    for name in ("cifar10", "cifar100"):
        np.savez(data_folder() / f"{name}.npz", **as_classes(small_cifar, name))
    embedded = pretraining.load_frozen()[1]
    assert main(["pretrain", "--epochs", "2"]) == 0
    own = pretraining.load_frozen()[1]
    assert own != embedded
    record = ebmlib.run(RunSpec(benchmark="cifar100", iters=2, tasks=2, width=20))
    assert record.spec.fingerprint.endswith(own)
    os.truncate(data_folder() / pretraining.FILE_NAME, 100)
    with pytest.raises(EbmlibError, match="cut off"):
        pretraining.load_frozen()


def test_replaced_data_or_weights_are_never_answered_from_another_run(small_cifar):
    published, store = RunSpec(benchmark="cifar100", seed=1), Store()
    assert store.find(published)
    weights = safetensors.torch.load_file(EMBEDDED / pretraining.FILE_NAME)
    weights["0.bias"] += 1
    safetensors.torch.save_file(weights, own := data_folder() / pretraining.FILE_NAME)
    assert store.state(published) == "missing"
    assert Store(as_published=True).find(published)
    own.unlink()
    assert store.find(published)

    spec, found = RunSpec(benchmark="cifar100", iters=1, tasks=2, width=8), set()
    for flip in (0, 1):
        np.savez(
            data_folder() / "cifar100.npz", **small_cifar | {"x_test": small_cifar["x_test"] ^ flip}
        )
        assert not store.find(published)
        assert not store.find(spec)
        found.add(ebmlib.run(spec).spec.fingerprint)
    assert len(found) == 2


def test_a_file_that_looks_like_a_replacement_for_mnist_gets_a_notice(caplog):
    data_folder().mkdir()
    shutil.copy(EMBEDDED / "mnist.npz", data_folder())
    assert Store().find(RunSpec())
    assert not caplog.text
    np.savez(data_folder() / "mnist.npz", x_train=np.zeros(3))
    Store().find(RunSpec())
    assert "is not read" in caplog.text


def test_the_authors_checkpoint_is_fetched_checked_and_renamed(small_cifar, mirror, monkeypatch):
    ours, state = pretraining.load_frozen()[0], {}
    for number, layer in enumerate(ours):
        kind = "conv" if isinstance(layer, nn.Conv2d) else "bn"
        state |= layer.state_dict(prefix=f"convLayer{number // 3 + 1}.{kind}.")
    torch.save({"state": state}, served := mirror / "weights")
    monkeypatch.setattr(
        pretraining, "AUTHORS_URL", f"{datasets.CIFAR10.url.rpartition('/')[0]}/weights"
    )
    with pytest.raises(EbmlibError, match=r"download failed.*SHA256"):
        pretraining.load_frozen("authors")
    (other := data_folder() / pretraining.AUTHORS_FILE).write_bytes(b"other weights")
    with pytest.raises(EbmlibError, match="SHA-256 differs"):
        pretraining.load_frozen("authors")
    other.unlink()
    monkeypatch.setattr(
        pretraining, "AUTHORS_SHA256", hashlib.sha256(served.read_bytes()).hexdigest()
    )
    assert pretraining.load_frozen("authors")[1] == pretraining.load_frozen()[1]


def test_the_setting_for_the_authors_convolutions(capsys):
    assert (
        RunSpec(benchmark="cifar100", convolutions="authors").key
        != RunSpec(benchmark="cifar100").key
    )
    for refused in ({"convolutions": "mine"}, {"convolutions": "authors", "method": "gaussian"}):
        with pytest.raises(ValueError, match="convolutions"):
            RunSpec(benchmark="cifar100", **refused)
    assert main(["run", "--benchmark", "cifar100", "--method", "ebm"]) == 0
    assert "convolutions=authors" in capsys.readouterr().err
