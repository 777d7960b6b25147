"""The estimator's calibration and novelty on CIFAR-100, through the default backbone.

`python -m ebmlib._papers.trust_study > data/trust.json` renews it.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from .._base.host import isolated
from .._base.randomness import random_stream
from .._data.backbones import DEFAULT
from .._data.datasets import Dataset
from .._own_data.estimator import ContinualClassifier
from .._own_data.reading import Features
from .._runs.measures import calibration_error
from .._runs.spec import benchmark_of, make_spec
from .experiments.beyond import ON_FEATURES

_ROWS = ("Gaussian", "Nearest mean", "EBM", "CLS*", "CLS")


def _measured(data: Dataset, row: str, photos: int, seed: int) -> dict[str, float]:
    """The seed draws the order of the classes, and their photos."""
    rng, test = random_stream(seed, "trust study"), data.x_test.view(Features)
    order, found = rng.permutation(100), dict[str, float]()
    model = ContinualClassifier(
        **ON_FEATURES[row], random_state=seed, backbone=DEFAULT, device="cpu"
    )
    for task in order.reshape(10, 10):
        rows = np.concatenate(
            [rng.permutation(np.flatnonzero(data.y_train == c))[:photos] for c in task]
        )
        model.partial_fit(data.x_train[rows].view(Features), data.y_train[rows])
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
        data, fingerprint = benchmark_of(spec).bound(spec)()
        for row in _ROWS:
            for photos in (30, 500) if row == "Gaussian" else (30,):
                for seed in range(3):
                    run = {"row": row, "photos": photos, "seed": seed, "fingerprint": fingerprint}
                    yield run | _measured(data, row, photos, seed)


if __name__ == "__main__":
    print("[\n" + ",\n".join(map(json.dumps, study())) + "\n]")
