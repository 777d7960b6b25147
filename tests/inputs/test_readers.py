import io
import os
import unicodedata
import zipfile
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from helpers import cli_error, cli_json
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image, features

import ebmlib
from ebmlib._cli import main
from ebmlib._experiments.own_data import DataSource
from ebmlib.book import tables

X = np.random.default_rng(0).integers(256, size=(40, 6, 6), dtype=np.uint8)
Y = np.arange(4).repeat(10)
IS_TEST = np.arange(40) % 5 == 0
NAMES = ["class2", "class10", "train", "über 猫"]  # in natural order; a train is a vehicle


def read(path):
    return DataSource(path).read()


def fingerprint(path):
    return DataSource(path).prepare(tasks=2, method="ebm")[0].fingerprint


def npz(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return folder / "data.npz"


def split_arrays(keys=("x_train", "y_train", "x_test", "y_test")):
    return dict(zip(keys, (X[~IS_TEST], Y[~IS_TEST], X[IS_TEST], Y[IS_TEST]), strict=True))


def image_folder(root, splits=("", ""), names=NAMES, save=None):
    for row, (pixels, label) in enumerate(zip(X, Y, strict=True)):
        folder = root / splits[int(IS_TEST[row])] / names[label]
        folder.mkdir(parents=True, exist_ok=True)
        image, suffix = (
            save(row, Image.fromarray(pixels)) if save else (Image.fromarray(pixels), "png")
        )
        image.save(folder / f"{row}.{suffix}")
    return root


def command(path, tasks=2):
    return ["run", "--data", str(path), "--tasks", str(tasks), "--method", "ebm", "--iters", "3"]


def test_a_fifth_of_each_class_is_held_out(tmp_path):
    data = read(npz(tmp_path, x=X, y=Y))
    assert np.bincount(data.y_test).tolist() == [2] * 4
    rows = {x.tobytes(): y for x, y in zip(X, Y, strict=True)}
    found = zip([*data.x_train, *data.x_test], [*data.y_train, *data.y_test], strict=True)
    assert {x.tobytes(): y for x, y in found} == rows


@pytest.mark.parametrize(
    "keys",
    [
        ("X_train", "Y_train", "X_test", "Y_test"),
        ("train_images", "train_labels", "test_images", "test_labels"),
        ("trainX", "trainY", "testX", "testY"),
        ("data", "target", "val-data", "val-target"),
    ],
)
def test_npz_keys(keys, tmp_path):
    clean = fingerprint(npz(tmp_path, **split_arrays()))
    assert fingerprint(npz(tmp_path, notes=np.array([{}]), **split_arrays(keys))) == clean


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    labels=st.sampled_from(
        [
            Y[:, None],
            np.eye(4)[Y],
            Y * 7.0 + 3,
            np.array(NAMES)[Y],
            np.array([b"8", b"9", b"10", b"11"])[Y],
        ]
    ),
    shape=st.sampled_from([(36,), (6, 6), (1, 6, 6), (6, 6, 1)]),
    scale=st.sampled_from([np.float16(1), np.float32(1 / 255), np.float64(1e9)]),
)
def test_every_form_of_an_npz_reads_alike(labels, shape, scale, tmp_path_factory):
    folder = tmp_path_factory.mktemp("npz")
    clean = fingerprint(npz(folder, x=X, y=Y))
    assert fingerprint(npz(folder, x=X.reshape(-1, *shape) * scale, y=labels)) == clean


FORMS = [
    lambda image: (image, "PNG"),
    lambda image: (image.convert("RGB"), "bmp"),
    lambda image: (image.convert("RGBA"), "png"),
    lambda image: (image.convert("P"), "gif"),
    lambda image: (Image.fromarray(np.asarray(image).astype(np.uint16) * 257), "TIF"),
    lambda image: (image.resize((18, 12), Image.Resampling.NEAREST), "png"),
]


@pytest.mark.filterwarnings("ignore:Skipping files")
@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.permutations(FORMS), st.sampled_from([("", ""), ("train", "test"), ("Training", "val")]))
def test_an_untidy_folder_reads_like_its_arrays(tmp_path_factory, forms, splits):
    root = tmp_path_factory.mktemp("images")
    names = [unicodedata.normalize("NFD", name) for name in NAMES]
    image_folder(root, splits, names, lambda row, image: forms[row % len(forms)](image))
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for litter in (".DS_Store", "Thumbs.db", "._1.png", "notes.txt"):
            (folder / litter).write_text("not an image")
        (folder / "__MACOSX").mkdir()
    arrays = split_arrays() if splits[0] else {"x": X, "y": Y}
    assert fingerprint(root) == fingerprint(npz(tmp_path_factory.mktemp("npz"), **arrays))
    assert read(root).classes == tuple(NAMES)


def test_large_photos_are_turned_upright_and_shrunk(tmp_path):
    upright = Image.new("RGB", (200, 100), "red")
    upright.paste("blue", (100, 0, 200, 100))
    exif = Image.Exif()
    exif[274] = 6
    for name in "ab":
        (tmp_path / name).mkdir()
        upright.save(tmp_path / name / "1.JPG")
        upright.rotate(90, expand=True).save(tmp_path / name / "2.jpeg", exif=exif)
    data = read(tmp_path)
    images = np.concatenate([data.x_train, data.x_test]).reshape(4, 3, 32, 64)
    assert (images[:, 0, :, :25] > 240).all()
    assert (images[:, 2, :, -25:] > 240).all()


def test_names_stay_plain_text_everywhere(tmp_path, capsys):
    names = ["$a$", "$b^", "<b>bold", "x|*y*\x1b[31m"]
    path, plot = npz(tmp_path, x=X, y=Y, classes=names), tmp_path / "plot.svg"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert main([*command(path, 3), "--plot", str(plot)]) == 0
    shown = ["$a$, $b^", "<b>bold", "x|*y*\ufffd[31m"]
    lines = capsys.readouterr().out.splitlines()
    assert [line.rpartition("%  ")[2] for line in lines[3:6]] == shown
    assert set(shown) <= set(ElementTree.parse(plot).getroot().itertext())

    found = cli_json(capsys, *command(path, 3))
    assert found["task_classes"] == [names[:2], names[2:3], names[3:]]
    table = tables.by_task(ebmlib.Record(**found), found["task_classes"]).text
    page = ElementTree.fromstring(MarkdownIt().enable("table").render(table))
    assert [row[1].text for row in page.find("tbody")] == shown
    assert "$" not in table


def huge(folder):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 784)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(npz(folder, y=Y), "a") as archive:
        archive.writestr("x.npy", header.getvalue())
    return folder / "data.npz"


def cut(path, whole=None):
    os.truncate(path, path.stat().st_size // 2)
    return whole or path


def plus(root, *parts):
    root.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
    if parts[-1]:
        Image.fromarray(X[0]).save(root.joinpath(*parts))
    return root


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: d / "nowhere", "does not exist"),
        (lambda d: d, "no samples"),
        (lambda d: npz(d, x=X[:0], y=Y[:0]), "no samples"),
        (lambda d: npz(d, x=X, y=Y[1:]), "has 40 samples"),
        (
            lambda d: npz(d, x=np.where(Y[:, None] == 1, np.nan, 0), y=Y),
            "NaN or infinity in row 10",
        ),
        (lambda d: npz(d, x=X, y=Y.astype(object)), "pickled"),
        (lambda d: npz(d, x=X, images=X, y=Y), "both x and images"),
        (lambda d: npz(d, arr_0=X, arr_1=Y), "has the keys arr_0, arr_1"),
        (lambda d: npz(d, x=X, y=Y, x_test=X), "It needs x and y"),
        (lambda d: npz(d, x=X, y=Y, x_test=X[:, 1:], y_test=Y), "test features of shape (5, 6)"),
        (lambda d: npz(d, x=X, y=Y, x_test=X, y_test=Y + 1), "class 4 in its test set only"),
        (lambda d: npz(d, x=X, y=Y * 0), "only the class 0"),
        (lambda d: npz(d, x=X[:2], y=[0, 1]), "left to test on"),
        (lambda d: cut(npz(d, x=X, y=Y)), "cut off"),
        (huge, "past the limit"),
        (lambda d: cut(image_folder(d) / "class2" / "3.png", d), "3.png is not a readable image"),
        (lambda d: plus(image_folder(d), "stray.png"), "stray.png is in no class folder"),
        (lambda d: plus(image_folder(d), "empty", ""), "empty has no images"),
        (lambda d: plus(image_folder(d, ("train", "test")), "cat", "1.png"), "is cat a class"),
        (lambda d: image_folder(d, ("first", "second")), "ambiguous"),
    ],
)
def test_bad_data_is_refused_with_its_file(make, message, tmp_path, capsys):
    (folder := tmp_path / "mine").mkdir()
    complaint = cli_error(capsys, *command(make(folder)))
    assert message in complaint
    assert str(folder) in complaint


def test_bad_options_are_refused(tmp_path, capsys):
    path = npz(tmp_path, x=X, y=Y)
    assert "more tasks (5) than classes (4)" in cli_error(capsys, *command(path, 5))
    assert "--tasks" in cli_error(capsys, "run", "--data", path, "--method", "ebm")
    assert "--plot" in cli_error(capsys, *command(path), "--plot", tmp_path / "plot.doc")


def test_a_damaged_array_of_names_is_a_clear_error(tmp_path, capsys):
    path = npz(tmp_path, x=X, y=Y)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("classes.npy", b"\x93NUMPY\x01\x00\x76")
    assert "cut off or not an .npz" in cli_error(capsys, *command(path, 2))


def test_what_was_read_is_reported(tmp_path, capsys):
    root = image_folder(tmp_path / "images", ("train/train", "test/test"))
    found = cli_json(capsys, *command(root))["data"]
    assert (found["classes"], found["size"]) == (NAMES, [1, 6, 6])
    assert (found["counts"]["train"], found["splits"]) == ([8] * 4, {"train": 32, "test": 8})
    assert main(command(root)) == 0
    assert "Read 4 classes of size 1 x 6 x 6: 32 samples" in capsys.readouterr().out


def test_what_is_left_out_is_named(tmp_path, capsys):
    def notices(path):
        assert main(command(path)) == 0
        return capsys.readouterr().err

    unlabelled = plus(image_folder(tmp_path / "a", ("train", "train")), "test", "1.png")
    assert "they have no labels" in notices(unlabelled)
    partly = split_arrays() | {"x_test": X[Y > 0], "y_test": Y[Y > 0]}
    assert "no sample to score for '0'" in notices(npz(tmp_path, **partly))
    assert "Ignoring 'held_out'" in notices(npz(tmp_path, x=X, y=Y, held_out=X))
    assert "warning" not in notices(image_folder(tmp_path / "b"))


def test_dim_16_bit_images_keep_their_contrast(tmp_path):
    def dim(row, image):
        return Image.fromarray(np.asarray(image).astype(np.uint16)), "png"

    assert fingerprint(image_folder(tmp_path / "a", save=dim)) == fingerprint(
        npz(tmp_path, x=X, y=Y)
    )


@pytest.mark.parametrize("suffix", ["avif", "jp2", "tga", "jfif"])
def test_every_format_of_pillows_is_read(suffix, tmp_path):
    if suffix == "avif" and "avif" not in features.get_supported():
        pytest.skip("this Pillow has no AVIF")
    root = image_folder(tmp_path, save=lambda row, image: (image, suffix if row % 2 else "png"))
    assert read(root).summary["splits"] == {"train": 40}


@pytest.mark.parametrize("suffix", ["tiff", "png"])
def test_a_turned_image_keeps_its_proportions(suffix, tmp_path):
    upright, exif = Image.fromarray(X[:2].reshape(12, 6)), Image.Exif()
    exif[274] = 6
    for name in "ab":
        (tmp_path / name).mkdir()
        upright.rotate(90, expand=True).save(tmp_path / name / f"1.{suffix}", exif=exif)
    assert (read(tmp_path).x_train[0, 0] == np.asarray(upright)).all()


def test_odd_metadata_does_not_stop_an_image(tmp_path):
    clean = fingerprint(image_folder(tmp_path))
    Image.fromarray(X[0]).save(tmp_path / NAMES[0] / "0.png", exif=b"Exif\0\0not a table")
    assert fingerprint(tmp_path) == clean


def test_a_sound_file_of_another_type_is_not_called_damaged(tmp_path, capsys):
    np.save(tmp_path / "x.npy", X)
    assert "kind of file that is not supported" in cli_error(capsys, *command(tmp_path / "x.npy"))
