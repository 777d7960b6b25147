"""The choice of the default backbone, on CIFAR-100's training images alone.

`python -m ebmlib._reproduction.backbone_search > data/backbones.json` renews it. The rule: the
fastest candidate within two points of the best.
"""

import json
import time
from typing import Any

import numpy as np
import torch
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

from ebmlib._experiments.datasets import cifar
from ebmlib._inputs import backbones
from ebmlib._util.isolation import isolated
from ebmlib._util.machine import processor

CANDIDATES = (
    "resnet18.a1_in1k",
    "vit_small_patch14_dinov2.lvd142m@112",
    "vit_small_patch14_dinov2.lvd142m@168",
    "vit_small_patch16_224.augreg_in21k",
    "convnext_tiny.fb_in22k@128",
)
_PER_CLASS, _FOLDS = 10, 10


def _tried(name: str, images: list[Any], labels: Any) -> dict[str, Any]:
    backbone = backbones.load(name, torch.device("cpu"))
    started = time.process_time()
    features = backbone.features(images, backbones.from_pixels)
    speed = len(images) / (time.process_time() - started)
    lda = LinearDiscriminantAnalysis("lsqr", covariance_estimator=OAS())
    accuracy = 100 * cross_val_score(lda, features, labels, cv=_FOLDS).mean()
    licence = backbone.network.pretrained_cfg["license"]  # type: ignore[index]
    return {
        "name": name,
        "accuracy": round(accuracy, 1),
        "speed": round(speed, 1),
        "licence": licence,
    }


def search() -> dict[str, Any]:
    data = cifar.load("cifar100")
    rows = np.concatenate(
        [np.flatnonzero(data.y_train == c)[:: 500 // _PER_CLASS] for c in range(100)]
    )
    with isolated(torch.device("cpu"), threads=1):
        tried = [_tried(name, list(data.x_train[rows]), data.y_train[rows]) for name in CANDIDATES]
    best = max(each["accuracy"] for each in tried)
    winner = max((each for each in tried if each["accuracy"] >= best - 2), key=lambda x: x["speed"])
    method = {"images": len(rows), "folds": _FOLDS, "processor": processor()}
    return method | {"tried": tried, "winner": winner["name"]}


if __name__ == "__main__":
    print(json.dumps(search(), indent=1))
