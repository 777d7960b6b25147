"""A tiny float64 run per component. A result may change only along with a revision number.

After raising a revision, `PYTHONPATH=tests python tests/runs/test_drift.py` rewrites the entries
that it covers.
"""

import json

import pytest
import torch
from helpers import FIXTURES, VARIANTS, name_of, training

from ebmlib import negatives
from ebmlib.losses import LOSSES
from ebmlib.methods._wake_sleep import READINGS
from ebmlib.models._networks import CONVOLUTIONAL, DENSE

PATH = FIXTURES / "drift.json"
CASES = [
    *VARIANTS,
    *({"benchmark": name} for name in ("split-mnist", "permuted-mnist")),
    {"benchmark": "cifar100", "evaluation_limit": 8},
    *({"network": name} for name in DENSE),
    *(
        {
            "benchmark": "cifar10",
            "network": name,
            "iters": 2,
            "batch_size": 4,
            "evaluation_limit": 1,
        }
        for name in CONVOLUTIONAL
    ),
    *({"negatives": name} for name in tuple(negatives.NEGATIVES)),
    *({"fallback": name, "batch_size": 2} for name in ("recent", "seen", "fake")),
    *({"loss": name} for name in LOSSES),
    *({"method": "ws-ebm", "wake": name} for name in READINGS),
    {"optimiser": "sgd"},
    {"benchmark": "random-images", "samples": 40},
    {"method": "gaussian"},
    {"method": "gaussian", "stream": "agnostic"},
    {"method": "gaussian", "benchmark": "cifar10", "width": 2, "shrinkage": 0.1},
]
CASES = list({name_of(case): case for case in CASES}.values())


def behaviour(settings):
    rate = {} if settings.get("method") == "gaussian" else {"lr": 0.01}
    run = training(**{"tasks": 3, "precision": "float64"} | rate | settings)
    record = run.finish()
    weights = torch.cat([tensor.detach().flatten() for tensor in run.learner.parameters.values()])
    signs = torch.arange(len(weights)).double().cos()
    values = [float(weights.norm()), float(weights @ signs), record.entropy[-1]]
    return {"revisions": record.revisions, "values": values}


@pytest.mark.parametrize("settings", CASES, ids=name_of)
def test_behaviour_changes_only_with_a_revision(settings):
    expected, found = json.loads(PATH.read_text())[name_of(settings)], behaviour(settings)
    assert found["revisions"] == expected["revisions"], "see the top of this file"
    # Initial weights are float32 draws, whose last bit differs between processors.
    assert found["values"] == pytest.approx(expected["values"], rel=2e-5, abs=2e-5), (
        f"results changed: raise the revision of one of {list(found['revisions'])}"
    )


if __name__ == "__main__":
    stored = json.loads(PATH.read_text()) if PATH.exists() else {}
    lines = []
    for name, found in {name_of(case): behaviour(case) for case in CASES}.items():
        unchanged = name in stored and stored[name]["revisions"] == found["revisions"]
        lines.append(f'"{name}": {json.dumps(stored[name] if unchanged else found)}')
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
