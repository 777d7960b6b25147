"""A benchmark's pictures as a pretrained network's features, computed once and kept on disk."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from ebmlib._experiments.benchmarks.benchmark import Benchmark
from ebmlib._experiments.benchmarks.custom import ON_BACKBONE
from ebmlib._experiments.datasets.dataset import Dataset, digest
from ebmlib._inputs import backbones
from ebmlib._util.errors import log
from ebmlib._util.files import check_writable, locked, read_tensors, write_tensors
from ebmlib._util.paths import data_folder
from ebmlib._util.tensors import CPU

_PIECE = 1000  # images to a file, so that an interruption loses little
# Of the published runs, which can then be found without the download.
_DIGESTS = {"vit_small_patch14_dinov2.lvd142m@168": "8b5bbd63d4469dc5"}


def _features(backbone: backbones.Backbone, images: NDArray, title: str) -> NDArray:
    """Each piece comes from its file, or is computed and written there."""
    folder, pieces = data_folder() / "features", []
    check_writable(folder, "the data folder", "Choose another with EBMLIB_DATA.")
    for start in range(0, len(images), _PIECE):
        piece = images[start : start + _PIECE]
        path = folder / f"{backbone.digest}-{digest(piece)}.safetensors"
        with locked(path.with_suffix(".lock"), "Another process is computing these features."):
            with suppress(OSError, ValueError, KeyError):
                pieces.append(read_tensors(path)[0]["features"].numpy())
                continue
            log.info("Computing features of %s: %d of %d images", title, start, len(images))
            pieces.append(backbone.features(list(piece), backbones.from_pixels))
            write_tensors(path, {"features": torch.from_numpy(pieces[-1])}, {})
    return np.concatenate(pieces)


def _load(pictures: Benchmark, backbone: str, device: torch.device = CPU) -> tuple[Dataset, str]:
    network, (data, fingerprint) = backbones.load(backbone, device), pictures.make()
    train, test = (_features(network, x, pictures.title) for x in (data.x_train, data.x_test))
    return replace(data, x_train=train, x_test=test), f"{fingerprint}+{network.digest}"


def _local_fingerprint(images: Callable[[], str], backbone: str) -> str:
    return f"{images()}+{_DIGESTS.get(backbone) or backbones.load(backbone, CPU).digest}"


def with_backbone(pictures: Benchmark) -> Benchmark:
    """The benchmark with its `on_backbone`, whose defaults are mostly those for a user's data."""
    assert pictures.local_fingerprint
    usual = ON_BACKBONE.defaults
    features = replace(
        ON_BACKBONE,
        name=pictures.name,
        make=partial(_load, pictures),
        title=pictures.title,
        classes=pictures.classes,
        fingerprint=lambda backbone: f"{pictures.fingerprint}+{_DIGESTS.get(backbone, '')}",
        local_fingerprint=partial(_local_fingerprint, pictures.local_fingerprint),
        download=pictures.download,
        tasks=pictures.tasks,
        # The best rate for the EBM on validation data.
        defaults=replace(usual, gradient={**usual.gradient, "lr": 1e-3}),
        largest_class=pictures.largest_class,
        test_images=pictures.test_images,
    )
    return replace(pictures, on_backbone=features)
