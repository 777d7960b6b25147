"""What a learner must keep."""

import torch

from .._data.datasets import mnist
from .._runs import measures
from .._runs.approaches import BySums
from .._runs.record import Record
from ..methods import METHODS

_SHAPES = {"split-mnist": (28, 28), "permuted-mnist": (1024,), "cifar10": (3, 32, 32)}


def state_bytes(record: Record) -> int:
    """All that a learner must keep in order to go on learning."""
    spec = record.spec
    if spec.optimiser:
        kept_data = mnist().x_train.nbytes if METHODS[spec.method].keeps_data else 0
        return measures.state_bytes(record) + kept_data
    shape = _SHAPES.get(spec.benchmark, _SHAPES["cifar10"])
    features = BySums().learner(spec, shape, torch.device("meta")).features
    return 8 * record.parameters + sum(t.nbytes for t in features.state_dict().values())
