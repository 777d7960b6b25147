"""Eq. 5 by hand for the dense networks of Tables 7 and 8.

They are so small that autograd's bookkeeping takes a quarter of their step. Nothing depends on
this module but speed: the learner falls back on autograd for everything else.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ._core import Labels, to_device
from ._kernels import Linear, product
from .models import Classifier, EnergyModel, LateGate, _distinct, unit_gate

# Parameters, inputs and candidates to the mean of Eq. 4, and its gradient for each parameter.
ClosedForm = Callable[[list[Tensor], Tensor, Labels], tuple[Tensor, list[Tensor]]]


def find(model: EnergyModel) -> ClosedForm | None:
    layers = [type(layer) for layer in model.trunk.children()]
    if type(model) is LateGate and model.gate is unit_gate and layers == _layers(1):
        return _gated
    return _classifier if type(model) is Classifier and layers == _layers(2) else None


def _layers(depth: int) -> list[type]:
    return [nn.Flatten, *[Linear, nn.ReLU] * depth]


def _through_relu(upstream: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.default(upstream, output, 0)


def _classifier(
    parameters: list[Tensor], x: Tensor, candidates: Labels
) -> tuple[Tensor, list[Tensor]]:
    weight_1, bias_1, weight_2, bias_2, head, head_bias = parameters
    x, columns = x.flatten(1), to_device(candidates, x.device)

    first = product(x, weight_1, bias_1).relu_()
    second = product(first, weight_2, bias_2).relu_()
    logits = product(second, head, head_bias)
    log_p = logits.gather(1, columns).log_softmax(1)

    # PyTorch's own kernel for "p, minus 1 for the true label" keeps autograd's rounding.
    true = torch.zeros_like(log_p)
    true[:, 0] = -1 / len(x)
    by_candidate = torch._log_softmax_backward_data(true, log_p, 1, log_p.dtype)
    to_logits = logits.zero_().scatter_(1, columns, by_candidate)
    to_second = _through_relu(product(to_logits, head.T), second)
    to_first = _through_relu(product(to_second, weight_2.T), first)
    gradients = []
    for upstream, inputs in ((to_first, x), (to_second, first), (to_logits, second)):
        gradients += [product(upstream.T, inputs.T), upstream.sum(0)]
    return log_p[:, 0].mean().neg_(), gradients


def _gated(parameters: list[Tensor], x: Tensor, candidates: Labels) -> tuple[Tensor, list[Tensor]]:
    weight, bias, embeddings, readout, readout_bias = parameters
    present, columns = (to_device(part, x.device) for part in _distinct(candidates))
    x = x.flatten(1)

    features = product(x, weight, bias).relu_()
    embedding = embeddings.index_select(0, present)
    length = torch.linalg.vector_norm(embedding, dim=1, keepdim=True)
    unit = embedding.div_(length)
    class_weights = torch.addcmul(readout, unit, readout)
    energies = features.mm(class_weights.T)  # the readout's bias cancels in Eq. 4
    log_p = energies.gather(1, columns).neg_().log_softmax(1)

    # d loss / d energy is 1 for the true label, minus p for every candidate.
    by_candidate = log_p.exp().div_(-len(x))
    by_candidate[:, 0].add_(1 / len(x))
    by_class = energies.zero_().scatter_(1, columns, by_candidate)

    to_hidden = _through_relu(by_class.mm(class_weights), features)
    to_class_weights = by_class.T.mm(features)
    to_readout = torch.addcmul(to_class_weights, to_class_weights, unit).sum(0, keepdim=True)
    to_unit = to_class_weights.mul_(readout)
    along = (to_unit * unit).sum(1, keepdim=True)
    to_embedding = to_unit.addcmul_(unit, along, value=-1).div_(length)
    return log_p[:, 0].mean().neg_(), [
        product(to_hidden.T, x.T),
        to_hidden.sum(0),
        torch.zeros_like(embeddings).index_copy_(0, present, to_embedding),
        to_readout,
        torch.zeros_like(readout_bias),
    ]
