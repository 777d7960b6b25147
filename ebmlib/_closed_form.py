"""Eq. 5 by hand for the network of Tables 7a and 8a.

That network is so small that autograd's bookkeeping takes a quarter of its step. Nothing depends
on this module but speed: the learner falls back on autograd for everything else.
"""

import torch
from torch import Tensor, nn

from ._core import Labels, to_device
from ._kernels import Linear, product
from .models import EnergyModel, LateGate, _distinct, unit_gate


def covers(model: EnergyModel) -> bool:
    return (
        type(model) is LateGate
        and model.gate is unit_gate
        and isinstance(model.trunk, nn.Sequential)
        and [type(layer) for layer in model.trunk] == [nn.Flatten, Linear, nn.ReLU]
    )


@torch.no_grad()
def likelihood_gradients(
    parameters: list[Tensor], x: Tensor, candidates: Labels
) -> tuple[Tensor, list[Tensor]]:
    """The mean of Eq. 4 over the batch, and its gradient for each parameter."""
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

    to_hidden = by_class.mm(class_weights).mul_(features.sign())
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
