"""Energy functions E(x, y): a trunk that reads the input, and a way to bring in the label.

Every model starts with no classes and grows. A class's initial weights depend on the seed and
its number alone, never on when it arrives. Tables and equations are numbered as in the EBM paper,
by Li, Du, van de Ven and Mordatch.
"""

from ebmlib.models._base import Classifier, EnergyModel
from ebmlib.models._class_layers import ClassEmbedding
from ebmlib.models._gated import EarlyGate, LateGate, TwiceGated, softmax_gate, unit_gate
from ebmlib.models._masked import Masked
from ebmlib.models._networks import build_network, register_network
from ebmlib.models._trunks import cifar100_convolutions, convolutional_trunk, dense_trunk

__all__ = [
    "ClassEmbedding",
    "Classifier",
    "EarlyGate",
    "EnergyModel",
    "LateGate",
    "Masked",
    "TwiceGated",
    "build_network",
    "cifar100_convolutions",
    "convolutional_trunk",
    "dense_trunk",
    "register_network",
    "softmax_gate",
    "unit_gate",
]
