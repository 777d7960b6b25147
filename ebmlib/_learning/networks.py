"""The networks of Tables 5 and 7 to 10, by name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._base.kernels import Conv, Linear
from .._base.parts import NETWORKS, Part
from .._base.randomness import torch_stream
from .._base.tensors import Shape
from ..models import (
    Classifier,
    EnergyModel,
    Gate,
    LateGate,
    dense_trunk,
    register_network,
    softmax_gate,
)
from .deep_gates import EarlyGate, Masked, TwiceGated

Builder = Callable[[Shape, int, int], EnergyModel]  # input shape, width, seed


def _on_dense(model: Callable[..., EnergyModel], depth: int) -> Builder:
    return lambda shape, width, seed: model(dense_trunk(shape, width, seed, depth), width, seed)


def _convolutional(width: int, seed: int) -> nn.Sequential:
    """Table 9 up to its first FC layer. Pooling commutes with a ReLU, and is cheaper before it."""
    generator = torch_stream(seed, "trunk")
    layers: list[nn.Module] = []
    for inputs, outputs in ((3, 32), (32, 64)):
        layers += [Conv(inputs, outputs, generator, padding=1), nn.ReLU(inplace=True)]
        layers += [Conv(outputs, outputs, generator, padding=0), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), Linear(2304, width, generator))


def _convolutional_classifier(shape: Shape, width: int, seed: int) -> EnergyModel:
    hidden = Linear(width, width, torch_stream(seed, "hidden"))
    trunk = nn.Sequential(*_convolutional(width, seed), nn.ReLU(), hidden, nn.ReLU())
    return Classifier(trunk, width, seed)


def _gate_after(layers: int, channels: int) -> Builder:
    """A positive gain commutes with pooling too, so the gate may follow it."""

    def build(shape: Shape, width: int, seed: int) -> EnergyModel:
        stack = list(_convolutional(width, seed))
        readout = Linear(width, 1, torch_stream(seed, "readout"))
        rest = nn.Sequential(*stack[layers:], nn.ReLU(), readout)
        return EarlyGate(nn.Sequential(*stack[:layers]), channels, rest, seed)

    return build


def _gate_at_end(gate: Gate, fixed: bool) -> Builder:
    return lambda shape, width, seed: LateGate(
        _convolutional(width, seed), width, seed, gate, fixed
    )


def _unchanged(embedding: Tensor) -> Tensor:
    return embedding


def _unit_mean_square(embedding: Tensor) -> Tensor:
    """Norm2, then the factor that undoes its shrinking, as Table 9 has one for the softmax."""
    return functional.normalize(embedding, dim=-1) * embedding.shape[-1] ** 0.5


def _parts(builders: dict[str, Builder]) -> dict[str, Part]:
    for name, build in builders.items():
        register_network(name, build)
    return {name: NETWORKS[name] for name in builders}


_END_GATES: dict[str, Gate] = {
    "": _unchanged,
    "-norm2": partial(functional.normalize, dim=-1),
    "-norm2-scaled": _unit_mean_square,
    "-softmax": softmax_gate,
}

DENSE = _parts(
    {
        "classifier": _on_dense(Classifier, depth=2),
        "gated": _on_dense(LateGate, depth=1),
        "gated-twice": _on_dense(TwiceGated, depth=1),
        "masked": _on_dense(Masked, depth=1),
        # Table 5a: for features f >= 0, ReLU(f * y) is f * ReLU(y).
        "capacity": _on_dense(partial(LateGate, gate=torch.relu), depth=2),
        "linear": lambda shape, width, seed: Classifier(nn.Flatten(), math.prod(shape), seed),
    }
)

CONVOLUTIONAL = {
    "classifier": replace(DENSE["classifier"], make=_convolutional_classifier)
} | _parts(
    {
        "beginning": _gate_after(0, channels=3),
        "middle-v2": _gate_after(5, channels=32),
        "middle-v3": _gate_after(10, channels=64),
        **{f"end-fix{name}": _gate_at_end(gate, fixed=True) for name, gate in _END_GATES.items()},
        **{f"end{name}": _gate_at_end(gate, fixed=False) for name, gate in _END_GATES.items()},
    }
)
NETWORKS.seal()
