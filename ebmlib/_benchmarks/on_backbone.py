"""A benchmark's pictures as a pretrained network's features, computed once and kept on disk."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.errors import log
from .._base.files import check_writable, held, read_tensors, write_tensors
from .._base.paths import data_folder
from .._data import backbones
from .._data.datasets import Dataset, digest
from .benchmark import Benchmark
from .custom import CUSTOM

_PIECE = 1000  # images to a file, so that an interruption loses little
_CPU = torch.device("cpu")
# Of the published runs, which can then be found without the download.
_DIGESTS = {"vit_small_patch14_dinov2.lvd142m@168": "8b5bbd63d4469dc5"}


def _features(backbone: backbones.Backbone, images: NDArray, title: str) -> NDArray:
    folder, pieces = data_folder() / "features", []
    check_writable(folder, "the data folder", "Choose another with EBMLIB_DATA.")
    for start in range(0, len(images), _PIECE):
        piece = images[start : start + _PIECE]
        path = folder / f"{backbone.digest}-{digest(piece)}.safetensors"
        with held(path.with_suffix(".lock"), "Another process is computing these features."):
            with suppress(OSError, ValueError, KeyError):
                pieces.append(read_tensors(path)[0]["features"].numpy())
                continue
            log.info("Computing features of %s: %d of %d images", title, start, len(images))
            pieces.append(backbone.features(list(piece), backbones.from_pixels))
            write_tensors(path, {"features": torch.from_numpy(pieces[-1])}, {})
    return np.concatenate(pieces)


def _load(pictures: Benchmark, backbone: str, device: torch.device = _CPU) -> tuple[Dataset, str]:
    network, (data, fingerprint) = backbones.load(backbone, device), pictures.make()
    train, test = (_features(network, x, pictures.title) for x in (data.x_train, data.x_test))
    return replace(data, x_train=train, x_test=test), f"{fingerprint}+{network.digest}"


def _here(images: Callable[[], str], backbone: str) -> str:
    return f"{images()}+{_DIGESTS.get(backbone) or backbones.load(backbone, _CPU).digest}"


def with_backbone(pictures: Benchmark) -> Benchmark:
    """On features, the networks and most defaults are those for a user's data."""
    assert CUSTOM.on_backbone and pictures.here
    shared = ("name", "title", "classes", "download", "tasks", "largest_class", "test_images")
    features = replace(
        CUSTOM.on_backbone,
        **{name: getattr(pictures, name) for name in shared},
        prefers={**CUSTOM.prefers, "lr": 1e-3},  # best on validation data, for the EBM
        make=partial(_load, pictures),
        fingerprint=lambda backbone: f"{pictures.fingerprint}+{_DIGESTS.get(backbone, '')}",
        here=partial(_here, pictures.here),
    )
    return replace(pictures, on_backbone=features)
