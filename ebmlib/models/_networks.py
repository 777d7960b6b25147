"""The networks of Tables 5 and 7 to 10, by name. Each is built from a shape, width and seed."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ebmlib._util.errors import check_choice
from ebmlib._util.parts import Part, Registry, by_name
from ebmlib._util.randomness import torch_stream
from ebmlib._util.tensors import Shape
from ebmlib.models._base import Classifier, EnergyModel
from ebmlib.models._gated import EarlyGate, Gate, LateGate, TwiceGated, softmax_gate
from ebmlib.models._layers import Linear
from ebmlib.models._masked import Masked
from ebmlib.models._trunks import convolutional_trunk, dense_trunk


def _dense(
    model: Callable[..., EnergyModel], shape: Shape, width: int, seed: int, depth: int
) -> EnergyModel:
    return model(dense_trunk(shape, width, seed, depth), width, seed)


def _linear(shape: Shape, width: int, seed: int) -> EnergyModel:
    return Classifier(nn.Flatten(), math.prod(shape), seed)


DENSE = by_name(
    Part("classifier", partial(_dense, Classifier, depth=2)),
    Part("gated", partial(_dense, LateGate, depth=1)),
    Part("gated-twice", partial(_dense, TwiceGated, depth=1)),
    Part("masked", partial(_dense, Masked, depth=1)),
    # Table 5a: for features f >= 0, ReLU(f * y) is f * ReLU(y).
    Part("capacity", partial(_dense, partial(LateGate, gate=torch.relu), depth=2)),
    Part("linear", _linear),
)


def _convolutional_classifier(shape: Shape, width: int, seed: int) -> EnergyModel:
    hidden = Linear(width, width, torch_stream(seed, "hidden"))
    trunk = nn.Sequential(*convolutional_trunk(width, seed), nn.ReLU(), hidden, nn.ReLU())
    return Classifier(trunk, width, seed)


def _gate_after(shape: Shape, width: int, seed: int, layers: int, channels: int) -> EnergyModel:
    """The gate follows this many layers. A positive gain commutes with pooling, so it may wait."""
    stack = list(convolutional_trunk(width, seed))
    readout = Linear(width, 1, torch_stream(seed, "readout"))
    rest = nn.Sequential(*stack[layers:], nn.ReLU(), readout)
    return EarlyGate(nn.Sequential(*stack[:layers]), channels, rest, seed)


def _gate_at_end(gate: Gate, shape: Shape, width: int, seed: int, fixed: bool) -> EnergyModel:
    return LateGate(convolutional_trunk(width, seed), width, seed, gate, fixed)


def _identity_gate(embedding: Tensor) -> Tensor:
    return embedding


def _norm2_gate(embedding: Tensor) -> Tensor:
    return functional.normalize(embedding, dim=-1)


def _scaled_norm2_gate(embedding: Tensor) -> Tensor:
    """Norm2, then the factor that undoes its shrinking, as Table 9 has one for the softmax."""
    return _norm2_gate(embedding) * embedding.shape[-1] ** 0.5


CONVOLUTIONAL = by_name(
    Part("classifier", _convolutional_classifier),
    Part("beginning", partial(_gate_after, layers=0, channels=3)),
    Part("middle-v2", partial(_gate_after, layers=5, channels=32)),
    Part("middle-v3", partial(_gate_after, layers=10, channels=64)),
    Part("end-fix", partial(_gate_at_end, _identity_gate, fixed=True)),
    Part("end-fix-norm2", partial(_gate_at_end, _norm2_gate, fixed=True)),
    Part("end-fix-norm2-scaled", partial(_gate_at_end, _scaled_norm2_gate, fixed=True)),
    Part("end-fix-softmax", partial(_gate_at_end, softmax_gate, fixed=True)),
    Part("end", partial(_gate_at_end, _identity_gate, fixed=False)),
    Part("end-norm2", partial(_gate_at_end, _norm2_gate, fixed=False)),
    Part("end-norm2-scaled", partial(_gate_at_end, _scaled_norm2_gate, fixed=False)),
    Part("end-softmax", partial(_gate_at_end, softmax_gate, fixed=False)),
)
NETWORKS = Registry("network", *(CONVOLUTIONAL | DENSE).values())
_CIFAR_SHAPE = (3, 32, 32)


def build_network(name: str, shape: Shape, width: int = 400, seed: int = 0) -> EnergyModel:
    """One of the papers' networks, with no classes yet.

    Args:
        name: A `network` of the manual's table, such as `gated` or `classifier`.
        shape: Of one sample. The convolutional networks need `(3, 32, 32)`, and for that shape
            `classifier` is the convolutional one.
        width: Units per hidden layer.
        seed: Of the first weights.
    """
    networks = DENSE | CONVOLUTIONAL if tuple(shape) == _CIFAR_SHAPE else DENSE
    check_choice(f"network for samples of shape {tuple(shape)}:", name, networks)
    return networks[name].make(shape, width, seed)


def register_network(
    name: str,
    build: Callable[..., EnergyModel],
    settings: Mapping[str, Any] = {},
    revision: int = 1,
) -> None:
    """Make a network available as `RunSpec(network=name)`, on every benchmark.

    Args:
        name: What runs call it.
        build: `build(shape, width, seed, **settings)` returns an `EnergyModel` for samples of that
            shape. PyTorch's own layers draw their weights and dropout from the run's seed.
        settings: Its keywords, with their defaults. They become `RunSpec` fields.
        revision: Raise it to mark the network's stored runs as stale.
    """
    NETWORKS.register(Part(name, build, settings, revision))
