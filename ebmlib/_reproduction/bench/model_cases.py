"""The cases of `ebmlib bench` that concern a model in use."""

import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

from ebmlib._estimator.classifier import ContinualClassifier
from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._inputs import backbones

_PHOTOS = 90


def write_photos(folder: Path, number: int) -> Path:
    """Crops of a real photograph, as 400 x 300 JPEGs in three classes."""
    photo, rng = Image.fromarray(load_sample_image("china.jpg")), np.random.default_rng(0)
    for shot, (left, top) in enumerate(rng.integers(120, size=(number, 2))):
        (folder / str(shot % 3)).mkdir(parents=True, exist_ok=True)
        photo.crop((left, top, left + 400, top + 300)).save(folder / str(shot % 3) / f"{shot}.jpg")
    return folder


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    write_photos(Path((scratch := tempfile.TemporaryDirectory()).name, "photos"), _PHOTOS)
    return scratch


def _timed(work: Callable[[], object], samples: int) -> Callable[[], float]:
    """In CPU time of all threads, so that decoding on a spare core is not free."""

    def seconds_per_sample() -> float:
        started = time.process_time()
        work()
        return (time.process_time() - started) / samples

    return seconds_per_sample


def learn(device: torch.device) -> Callable[[], float]:
    folder, names = Path(_scratch().name), count()
    backbones.load(backbones.DEFAULT, device)

    def new_model() -> None:
        model = ContinualClassifier("gaussian", 0, backbone=backbones.DEFAULT, device=device.type)
        model.learn_file(folder / "photos")
        model.save(folder / f"{next(names)}.ebm")

    return _timed(new_model, _PHOTOS)


def timm_loop(device: torch.device) -> Callable[[], float]:
    backbone = backbones.load(backbones.DEFAULT, device)
    images = [Image.open(path).convert("RGB") for path in Path(_scratch().name).rglob("*.jpg")]

    @torch.no_grad()
    def loop() -> None:
        for start in range(0, len(images), 32):
            batch = torch.stack([backbone.transform(image) for image in images[start : start + 32]])
            backbone.network(batch.to(device)).cpu()

    return _timed(loop, _PHOTOS)


def one_more(factors_again: bool, device: torch.device) -> Callable[[], float]:
    """With `gaussian`'s 2,048 random features. A round is long enough to hold its rare costs."""
    x, y, rows = mnist().x_train.reshape(-1, 784), mnist().y_train, count(2000)
    model = ContinualClassifier("gaussian", 0, device=device.type)
    samples = 4 if factors_again else 65
    model.fit(x[:2000], y[:2000]).predict(x[:1])

    def updates() -> None:
        for row in ([next(rows)] for _ in range(samples)):
            model.partial_fit(x[row], y[row])
            if factors_again:
                model.forget([])  # this forgets nothing but the factored covariance
            model.predict(x[row])

    return _timed(updates, samples)
