"""Eq. 5 by hand for the dense networks of Tables 7 and 8.

They are so small that autograd's bookkeeping takes a good part of their step. Nothing depends on
this module but speed: the learner falls back on autograd for everything else.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._base.class_layers import ClassLinear, ClassTable
from .._base.kernels import Linear, product
from .._base.tensors import Labels, distinct, to_device
from ..models import Classifier, EnergyModel, LateGate, unit_gate

# Parameters, inputs and candidates to the mean of Eq. 4, and its gradient for each parameter.
ClosedForm = Callable[[list[Tensor], Tensor, Labels], tuple[Tensor, list[Tensor]]]


def is_as_in(kind: type, instance: object, method: str) -> bool:
    """Whether neither a subclass nor an assignment has replaced the method."""
    return getattr(getattr(instance, method), "__func__", None) is getattr(kind, method)


_GATED = [LateGate, nn.Sequential, nn.Flatten, Linear, nn.ReLU, ClassTable, Linear]
_CLASSIFIER = [Classifier, nn.Sequential, nn.Flatten, *[Linear, nn.ReLU] * 2, ClassLinear]
# PyTorch has no public way to ask whether a hook is registered.
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_METHODS = {"forward", "score", "score_all", "score_pairs", "_score_all", "_score_pairs"}


def find(model: EnergyModel) -> ClosedForm | None:
    """None unless the model is one of the two, untouched: no hook, patch or frozen weight."""
    trunk, *heads = model.children()
    modules = [model, trunk, *trunk.children(), *heads]
    kinds = list(map(type, modules))
    if kinds != _CLASSIFIER and (kinds != _GATED or model.gate is not unit_gate):
        return None
    if any(getattr(nn.modules.module, f"_global{name}", True) for name in _HOOKS):
        return None
    for held in map(vars, modules):
        if any(held.get(name, True) for name in _HOOKS) or not _METHODS.isdisjoint(held):
            return None
        if held["_buffers"]:  # a fixed embedding
            return None
        if not all(w.requires_grad and not w._backward_hooks for w in held["_parameters"].values()):
            return None
    return _gated if kinds == _GATED else _classifier


def _through_relu(upstream: Tensor, output: Tensor) -> Tensor:
    return upstream.mul_(output.sign())


def _likelihood(logits: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 4, and its gradient in place of the logits: p, minus 1 for the true label."""
    log_p = logits.gather(1, columns).log_softmax(1)
    by_candidate = log_p.exp()
    by_candidate[:, 0].sub_(1)
    return log_p[:, 0].mean().neg_(), logits.zero_().scatter_(
        1, columns, by_candidate.div_(len(logits))
    )


def _classifier(
    parameters: list[Tensor], x: Tensor, candidates: Labels
) -> tuple[Tensor, list[Tensor]]:
    weight_1, bias_1, weight_2, bias_2, head, head_bias = parameters
    x, columns = x.flatten(1), to_device(candidates, x.device)

    first = product(x, weight_1, bias_1).relu_()
    second = product(first, weight_2, bias_2).relu_()
    logits = product(second, head, head_bias)
    loss, to_logits = _likelihood(logits, columns)
    to_second = _through_relu(product(to_logits, head.T), second)
    to_first = _through_relu(product(to_second, weight_2.T), first)
    gradients = []
    for upstream, inputs in ((to_first, x), (to_second, first), (to_logits, second)):
        gradients += [product(upstream.T, inputs.T), upstream.sum(0)]
    return loss, gradients


def _gated(parameters: list[Tensor], x: Tensor, candidates: Labels) -> tuple[Tensor, list[Tensor]]:
    weight, bias, embeddings, readout, readout_bias = parameters
    present, columns = (to_device(part, x.device) for part in distinct(candidates))
    x = x.flatten(1)

    features = product(x, weight, bias).relu_()
    embedding = embeddings.index_select(0, present)
    length = torch.linalg.vector_norm(embedding, dim=1, keepdim=True)
    unit = embedding.div_(length)
    class_weights = torch.addcmul(readout, unit, readout)
    energies = features.mm(class_weights.T)  # the readout's bias cancels in Eq. 4
    loss, to_logits = _likelihood(energies.neg_(), columns)
    by_class = to_logits.neg_()

    to_hidden = _through_relu(by_class.mm(class_weights), features)
    to_class_weights = by_class.T.mm(features)
    to_readout = torch.addcmul(to_class_weights, to_class_weights, unit).sum(0, keepdim=True)
    to_unit = to_class_weights.mul_(readout)
    along = (to_unit * unit).sum(1, keepdim=True)
    to_embedding = to_unit.addcmul_(unit, along, value=-1).div_(length)
    return loss, [
        product(to_hidden.T, x.T),
        to_hidden.sum(0),
        torch.zeros_like(embeddings).index_copy_(0, present, to_embedding),
        to_readout,
        torch.zeros_like(readout_bias),
    ]
