"""What a learner must keep."""

import torch

from ebmlib._config.build import build_learner
from ebmlib._experiments.datasets.dataset import mnist
from ebmlib._experiments.record import Record
from ebmlib._experiments.spec import benchmark_of, uses_gradients
from ebmlib._lda.streaming_lda import StreamingLDA
from ebmlib.methods import METHODS

_SHAPES = {"split-mnist": (28, 28), "permuted-mnist": (1024,), "cifar10": (3, 32, 32)}


def state_bytes(record: Record) -> int:
    """All that a learner must keep in order to go on learning."""
    spec = record.spec
    if uses_gradients(spec):
        kept_data = mnist().x_train.nbytes if METHODS[spec.method].keeps_data else 0
        return (record.state_bytes or 0) + kept_data
    shape = _SHAPES.get(spec.benchmark, _SHAPES["cifar10"])
    lda = build_learner(dict(spec), benchmark_of(spec).defaults, shape, torch.device("meta"))
    assert isinstance(lda, StreamingLDA)
    features = sum(tensor.nbytes for tensor in lda.features.state_dict().values())
    return 8 * record.parameters + features
