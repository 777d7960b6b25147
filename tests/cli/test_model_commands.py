"""`learn`, `predict` and `forget`, on real photos through a real backbone, and on a real table."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from helpers import CPU, cli_error, cli_json
from PIL import Image
from sklearn.datasets import load_sample_image, load_wine

import ebmlib
from ebmlib import ContinualClassifier
from ebmlib._cli import main
from ebmlib._experiments.benchmarks import on_backbone
from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._inputs import backbones
from ebmlib._util.paths import EMBEDDED

BACKBONE = "resnet18.a1_in1k@64"
# Crops of the two photographs that come with scikit-learn: the photo, and a corner.
SCENES = {
    "sky": (0, 420, 10),
    "temple": (0, 120, 160),
    "flower": (1, 260, 160),
    "=leaves": (1, 20, 280),
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    sources = [Image.fromarray(load_sample_image(f"{name}.jpg")) for name in ("china", "flower")]
    for number, (name, (photo, left, top)) in enumerate(SCENES.items()):
        for shot, (x, y) in enumerate(rng.integers(30, size=(10, 2))):
            folder = root / (f"week{number // 2 + 1}" if shot < 8 else "inbox") / name
            folder.mkdir(parents=True, exist_ok=True)
            box = (left + x, top + y, left + x + 100, top + y + 80 + shot)
            sources[photo].crop(box).save(folder / f"{shot}.jpg")
    return root


def said(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    return capsys.readouterr()


@pytest.mark.parametrize("backbone", [BACKBONE, "none"])
def test_two_weeks_of_photos(backbone, photos, tmp_path, capsys):
    model, inbox = tmp_path / "shop.ebm", shutil.copytree(photos / "inbox", tmp_path / "inbox")
    assert not said(capsys, "learn", model, photos / "week1", "--backbone", backbone).err.count(
        "warning"
    )
    novelty = {
        row["input"].split("/")[-2]: row["novelty"]
        for row in cli_json(capsys, "predict", model, inbox)
    }
    assert backbone == "none" or novelty["flower"] > 1.5 * max(novelty["sky"], novelty["temple"])
    assert cli_json(capsys, "learn", model, photos / "week2")["new"] == ["=leaves", "flower"]

    os.truncate(inbox / "sky" / "8.jpg", 700)
    (inbox / "notes.txt").write_text("no image")
    printed = said(capsys, "predict", model, inbox)
    rows = list(csv.DictReader(io.StringIO(printed.out)))
    assert list(rows[0]) == ["input", "label", "probability", "novelty", "unknown"]
    assert [row["label"] for row in rows] == ["'=leaves"] * 2 + ["flower"] * 2 + ["sky"] + [
        "temple"
    ] * 2
    assert "8.jpg is not a readable image" in printed.err
    assert "notes.txt is not an image" in printed.err
    assert cli_json(capsys, "predict", model, inbox / "=leaves" / "8.jpg")[0]["label"] == "=leaves"

    assert "before" in said(capsys, "learn", model, photos / "week1").err
    said(capsys, "forget", model, "flower")
    assert "flower" not in {row["label"] for row in cli_json(capsys, "predict", model, inbox)}
    before = model.read_bytes()
    (inbox / "notes.txt").unlink()
    assert "8.jpg is not a readable" in cli_error(capsys, "learn", model, inbox)
    assert "no class 'flower'" in cli_error(capsys, "forget", model, "sky", "flower")
    assert "method has changed" in cli_error(
        capsys, "learn", model, photos / "week2", "--method", "ebm"
    )
    assert (model.read_bytes(), len(list(tmp_path.glob("shop*")))) == (before, 1)


def test_features_are_timms_own_from_paths_images_and_pixels(photos):
    paths = sorted(photos.glob("inbox/*/8.jpg"))
    network = timm.create_model("resnet18.a1_in1k", True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images, stream = [Image.open(path) for path in paths], torch.get_rng_state()
    model = ContinualClassifier("gaussian", 0, backbone="resnet18.a1_in1k", shrinkage=1).fit(
        paths, range(4)
    )
    assert torch.equal(stream, torch.get_rng_state())
    batch, pixels = torch.stack(list(map(transform, images))), np.stack(images)
    for given in (paths, list(map(str, paths)), images, pixels, np.moveaxis(pixels, 3, 1) / 255):
        np.testing.assert_allclose(
            model._fitted.preprocessor.read(given, CPU), network(batch).detach(), atol=1e-4
        )
    module = model.to_module()
    assert torch.equal(module.preprocess(paths), batch)
    assert torch.export.export(module, (batch,)).module()(batch).argmax(1).tolist() == [0, 1, 2, 3]


def test_a_backbone_in_a_folder_and_other_weights(photos, tmp_path, capsys):
    network, model = timm.create_model("resnet18.a1_in1k", True), tmp_path / "model"
    timm.models._hub.save_for_hf(network, tmp_path / "same", safe_serialization=True)
    network.conv1.weight.data[0] *= 2
    timm.models._hub.save_for_hf(network, tmp_path / "other", safe_serialization=True)
    said(capsys, "learn", model, photos / "week1", "--backbone", BACKBONE, "--method", "ebm")
    ask = ("predict", model, photos / "inbox")
    assert cli_json(capsys, *ask, "--backbone", tmp_path / "same@64") == cli_json(capsys, *ask)
    for other in (tmp_path / "other@64", "resnet18.a1_in1k@96"):
        assert "has digest" in cli_error(capsys, *ask, "--backbone", other)
    new = ("learn", tmp_path / "new", photos / "week1", "--backbone")
    assert "Did you mean 'resnet18.a1_in1k'" in cli_error(capsys, *new, "resnet18.a1_in1")
    assert "model.safetensors" in cli_error(capsys, *new, photos)


def test_with_no_network_and_no_cache_one_message_gives_the_way_out(photos, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "ebmlib", "learn", tmp_path / "model", photos / "week1"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "a folder that holds config.json" in done.stderr
    assert json.loads((EMBEDDED / "backbones.json").read_text())["winner"] == backbones.DEFAULT


def test_runs_and_comparisons_take_a_backbone(photos, tmp_path, capsys, monkeypatch):
    for week in ("week1", "week2"):
        shutil.copytree(photos / week, tmp_path / "all", dirs_exist_ok=True)
    flags = [
        "--data",
        tmp_path / "all",
        "--tasks",
        2,
        "--backbone",
        BACKBONE,
        "--seeds",
        1,
        "--jobs",
        1,
    ]
    rows = cli_json(capsys, "compare", *flags, "--method", "gaussian", "joint", "--iters", 20)
    assert [row["accuracy"] for row in rows] == [100, 100]

    few = ebmlib._experiments.datasets.dataset.Dataset(
        *(a[:150] for a in list(vars(mnist()).values())[:4]), mnist().classes
    )
    monkeypatch.setattr("ebmlib._experiments.benchmarks.mnist.mnist", lambda: few)
    monkeypatch.setattr("ebmlib._util.file_versions._KNOWN", {})
    monkeypatch.setattr(on_backbone, "_PIECE", 100)
    assert ebmlib.run(ebmlib.RunSpec(method="gaussian", backbone=BACKBONE)).accuracy > 60
    monkeypatch.setattr(backbones.Backbone, "features", None)  # they are on disk now
    assert ebmlib.run(ebmlib.RunSpec(backbone=BACKBONE, iters=20)).task_il_accuracy > 80


@pytest.fixture
def wine():
    frame = load_wine(as_frame=True).frame.sample(frac=1, random_state=0)
    frame["kind"] = np.array(["NA", "007", "=7"])[frame.pop("target")]
    frame["colour"] = pd.cut(frame.pop("hue"), 3, labels=["pale", "NA", "dark"]).astype(str)
    frame.loc[::9, "ash"] = np.nan
    return frame


def answers(capsys, folder, write, name="table.csv"):
    write(path := folder / name)
    (model := folder / "model").unlink(missing_ok=True)
    assert (
        "warning"
        not in said(capsys, "learn", model, path, "--label", "kind", "--set", "width=64").err
    )
    return cli_json(capsys, "predict", model, path)


def test_a_table_over_two_weeks(wine, tmp_path, capsys):
    train, test, model = wine[:120], wine[120:], tmp_path / "wine.ebm"
    train[train.kind != "=7"].to_csv(tmp_path / "1.csv", index=False)
    train[train.kind == "=7"].iloc[:, ::-1].to_parquet(tmp_path / "2.parquet")
    test.drop(columns="kind").to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    assert (
        "text: 'colour'" in said(capsys, "learn", model, tmp_path / "1.csv", "--label", "kind").out
    )
    assert "warning" not in said(capsys, "learn", model, tmp_path / "2.parquet").err
    found = pd.DataFrame(cli_json(capsys, "predict", model, tmp_path / "new.tsv"))
    assert found.input.tolist() == list(range(58))
    assert (found.label == test.kind.to_numpy()).mean() > 0.93
    loaded = ContinualClassifier.load(model)
    module = loaded.to_module()
    assert (loaded.predict(test) == found.label).all()
    assert (module.classes[module(module.preprocess(test)).argmax(1)] == found.label).all()
    flags = ["--label", "kind", "--tasks", 2, "--method", "gaussian"]
    assert cli_json(capsys, "run", "--data", tmp_path / "1.csv", *flags)["task_classes"] == [
        ["007"],
        ["NA"],
    ]


def test_text_alone_tells_classes_apart_also_by_values_that_come_later():
    def shop(*words):
        return pd.DataFrame({"word": list(words) * 10, "size": np.arange(10 * len(words)) % 7 / 2})

    model = ContinualClassifier("gaussian", 0, width=128, encode=True)
    for words in (["a", "b"], ["c", "d"]):
        model.partial_fit(shop(*words), words * 10)
    assert model.predict(shop(*"abcd")).tolist() == list("abcd") * 10
    with pytest.warns(UserWarning, match="does not know: 'e'"):
        model.predict(shop("e"))


def test_untidy_tables_give_the_clean_result(wine, tmp_path, capsys):
    text = wine.to_csv(index=False)
    clean = answers(capsys, tmp_path, lambda path: path.write_text(text))
    for untidy in (
        "\ufeff" + text,
        text.replace(",", ";").replace("\n", "\r\n"),
        text.replace(",", ", "),
        "\n" + text.replace("\n", "\n\n", 5) + "," * 13 + "\n",
        text.replace("\n", ",\n"),
        wine.iloc[:, ::-1].to_csv(index=False, quoting=csv.QUOTE_ALL, na_rep="N/A"),
    ):
        assert (
            answers(capsys, tmp_path, lambda path, t=untidy: path.write_bytes(t.encode())) == clean
        )
    assert answers(capsys, tmp_path, wine.to_parquet, "table.parquet") == clean


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda wine: "Wines of 1991\n" + wine.to_csv(index=False), "title"),
        (lambda wine: "Wines" + "," * 13 + "\n" + wine.to_csv(index=False), "title"),
        (lambda wine: wine.to_csv(index=False, sep=";", decimal=","), "decimal point"),
        (lambda wine: wine.to_csv(index=False).replace("pale", "pâle").encode("cp1252"), "UTF-8"),
        (lambda wine: wine.to_csv(index=False).encode("utf-16"), "UTF-8"),
        (
            lambda wine: wine.to_csv(index=False).replace("\n13.", "\nca. 13.", 1),
            "line 2 of column 'alcohol'",
        ),
        (lambda wine: wine.to_csv(index=False).replace(",007,", ",,", 1), "has no label"),
        (
            lambda wine: wine.to_csv(index=False).replace("ash,", "proline,", 1),
            "two columns called",
        ),
        (lambda wine: wine.to_csv(index=False) * 2, "line 180 of"),
        (lambda wine: wine[:0].to_csv(index=False), "no samples"),
        (lambda wine: "", "cannot read"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_by_its_cause(
    spoil, message, wine, tmp_path, capsys
):
    content = spoil(wine)
    (path := tmp_path / "table.csv").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    assert message in cli_error(capsys, "learn", tmp_path / "model", path, "--label", "kind")
    assert list(tmp_path.glob("model*")) == []


def test_two_calls_at_once_both_count_and_a_killed_one_changes_nothing(wine, tmp_path, capsys):
    model, commands = tmp_path / "model", []
    for kind, rows in wine.groupby("kind"):
        rows.to_csv(path := tmp_path / f"{kind}.csv", index=False)
        commands.append(["learn", str(model), str(path), "--label", "kind"])
    calls = [subprocess.Popen([sys.executable, "-m", "ebmlib", *each]) for each in commands[:2]]
    assert [call.wait() for call in calls] == [0, 0]
    before = model.read_bytes()
    dies_while_saving = """import os, sys, ebmlib._cli
os.fsync = lambda file: os.kill(os.getpid(), 9)
ebmlib._cli.main(sys.argv[1:])"""
    assert (
        subprocess.call([sys.executable, "-c", dies_while_saving, *commands[2]]) == -signal.SIGKILL
    )
    assert model.read_bytes() == before
    assert cli_json(capsys, *commands[2])["classes"] == 3
    assert list(tmp_path.glob("model*")) == [model]


def test_accents_are_one_spelling_and_near_twins_get_a_notice(tmp_path, capsys):
    def learned(*labels):
        rows = "".join(
            f"{label},{n / 3},0{n % 2 + 1}.03.2024\n" for n, label in enumerate(labels * 4)
        )
        (path := tmp_path / "table.csv").write_text("kind,size,day\n" + rows, encoding="utf-8")
        return said(
            capsys, "learn", tmp_path / "model", path, "--label", "kind", "--set", "width=8"
        )

    first = learned("ros\u00e9", "rose\u0301", "red")
    assert ("knows 2 classes" in first.out, "text: 'day'" in first.out, first.err) == (
        True,
        True,
        "",
    )
    assert "different classes: 'red', 'Red'" in learned("Red", "white").err
