"""Ways to turn a gradient into one update.

These are not `torch.optim` classes, since their state must grow when classes arrive.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ebmlib._training.state import Parameters, Stateful
from ebmlib._util.errors import InputError
from ebmlib._util.kernels import adam_step
from ebmlib._util.parts import Part, by_name
from ebmlib._util.validation import Positive, checked

Gradients = list[Tensor]  # one for each parameter, in their order
LossAndGradients = tuple[Tensor, Gradients]


class Optimiser(Stateful):
    """Decides at which weights the gradient is taken, and how it changes them."""

    def __init__(self, lr: Positive) -> None:
        super().__init__()
        self.lr = checked("lr", lr, Positive)

    def gradients(
        self,
        parameters: Parameters,
        differentiate: Callable[[], LossAndGradients],
        seed: int,
        step: int,
        samples: int,
    ) -> LossAndGradients:
        """Call `differentiate`, which gives the mean loss of `samples` at the current weights."""
        return differentiate()

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        """Change the parameters in place."""
        raise NotImplementedError


class SGD(Optimiser):
    """Plain stochastic gradient descent."""

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        for parameter, gradient in zip(parameters.values(), gradients, strict=True):
            parameter.sub_(gradient, alpha=self.lr)


class Adam(Optimiser):
    """PyTorch's fused Adam. A new class joins it as if its gradient had always been zero."""

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        for key, parameter in parameters.items():
            if f"steps/{key}" not in self.state:
                self.state[f"steps/{key}"] = parameter.new_zeros((), dtype=torch.float32)
        steps = [self.state[f"steps/{key}"] for key in parameters]
        means, squares = self.slots("mean", parameters), self.slots("square", parameters)
        adam_step(list(parameters.values()), gradients, means, squares, steps, self.lr)


_PAPERS_RATE = {"lr": 1e-4}
OPTIMISERS = by_name(Part("adam", Adam, _PAPERS_RATE), Part("sgd", SGD, _PAPERS_RATE))


def as_optimiser(choice: object, lr: float) -> Optimiser:
    """The optimiser of this name, or `choice` itself if it is one."""
    if isinstance(choice, Optimiser):
        return choice
    if not isinstance(choice, str) or choice not in OPTIMISERS:
        raise InputError(
            f"optimiser must be 'adam', 'sgd' or an ebmlib.methods.BGD(), not {choice!r}."
        )
    return OPTIMISERS[choice].make(lr)
