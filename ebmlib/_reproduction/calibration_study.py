"""The estimator's calibration and novelty on CIFAR-100, through the default backbone.

`python -m ebmlib._reproduction.calibration_study > data/calibration.json` renews it.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from ebmlib._estimator.classifier import ContinualClassifier
from ebmlib._experiments.datasets.dataset import Dataset
from ebmlib._experiments.measures import calibration_error
from ebmlib._experiments.runner import load_benchmark
from ebmlib._experiments.spec import make_spec
from ebmlib._inputs.backbones import DEFAULT
from ebmlib._inputs.preprocessor import BackboneFeatures
from ebmlib._util.isolation import isolated
from ebmlib._util.randomness import random_stream

_MODELS: dict[str, dict[str, Any]] = {
    "Gaussian": {"method": "gaussian"},
    "Nearest mean": {"method": "gaussian", "shrinkage": 1},
    "EBM": {"method": "ebm"},
    "CLS*": {"method": "cls", "objective": "ebm"},
    "CLS": {"method": "cls"},
}


def _measured(data: Dataset, row: str, photos: int, seed: int) -> dict[str, float]:
    """The seed draws the order of the classes, and their photos."""
    rng, test = random_stream(seed, "trust study"), data.x_test.view(BackboneFeatures)
    order, found = rng.permutation(100), dict[str, float]()
    model = ContinualClassifier(**_MODELS[row], random_state=seed, backbone=DEFAULT, device="cpu")
    for task in order.reshape(10, 10):
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(data.y_train == c))[:photos] for c in task]
        )
        model.partial_fit(data.x_train[rows].view(BackboneFeatures), data.y_train[rows])
        if not found:
            novelty, is_known = model.novelty(test), np.isin(data.y_test, task)
            found["auroc"] = roc_auc_score(~is_known, novelty)
            found["flagged_unseen"] = (novelty[~is_known] > model.novelty_threshold_).mean()
            found["flagged_of_ten"] = (novelty[is_known] > model.novelty_threshold_).mean()
    probabilities = model.predict_proba(test)
    is_right = probabilities.argmax(1) == data.y_test
    found["flagged_of_all"] = (model.novelty(test) > model.novelty_threshold_).mean()
    found |= {"accuracy": is_right.mean(), "ece": calibration_error(probabilities.max(1), is_right)}
    return {name: round(float(value), 4) for name, value in found.items()}


def study() -> Iterator[dict[str, Any]]:
    spec = make_spec(benchmark="cifar100", backbone=DEFAULT)
    with isolated(torch.device("cpu"), threads=1):
        data, fingerprint = load_benchmark(spec)
        for row in _MODELS:
            for photos in (30, 500) if row == "Gaussian" else (30,):
                for seed in range(3):
                    run = {"row": row, "photos": photos, "seed": seed, "fingerprint": fingerprint}
                    yield run | _measured(data, row, photos, seed)


if __name__ == "__main__":
    print("[\n" + ",\n".join(map(json.dumps, study())) + "\n]")
