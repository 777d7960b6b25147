"""Ways to turn a gradient into one step."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adam import adam

from .._base.parts import Count, Part, Positive, by_name
from .._base.randomness import torch_stream
from .._base.state import Parameters, Stateful

Gradients = list[Tensor]
OfLoss = Callable[[], Gradients]  # differentiates the batch's mean loss at the current weights


class Updater(Stateful):
    def gradients(
        self, parameters: Parameters, of_loss: OfLoss, seed: int, step: int, samples: int
    ) -> Gradients:
        return of_loss()

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        raise NotImplementedError


class SGD(Updater):
    def __init__(self, lr: Positive) -> None:
        super().__init__()
        self.lr = lr

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        for parameter, gradient in zip(parameters.values(), gradients, strict=True):
            parameter.sub_(gradient, alpha=self.lr)


class Adam(SGD):
    """PyTorch's fused Adam. A new class joins it as if its gradient had always been zero."""

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        for key, parameter in parameters.items():
            if f"steps/{key}" not in self.state:
                self.state[f"steps/{key}"] = parameter.new_zeros((), dtype=torch.float32)
        adam(
            list(parameters.values()),
            [gradient.contiguous() for gradient in gradients],  # the kernel ignores strides
            self.slots("mean", parameters),
            self.slots("square", parameters),
            [],
            [self.state[f"steps/{key}"] for key in parameters],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


class BGD(Updater):
    """Bayesian gradient descent (Zeno et al., 2018).

    Each weight is a Gaussian. The model holds the means, and predicts with them.
    """

    def __init__(self, lr: Positive, initial_std: Positive, weight_samples: Count) -> None:
        super().__init__()
        self.lr, self.initial_std, self.weight_samples = lr, initial_std, weight_samples
        self._correlations: Gradients = []

    def gradients(
        self, parameters: Parameters, of_loss: OfLoss, seed: int, step: int, samples: int
    ) -> Gradients:
        """Estimate E[g] and E[g * noise], for the loss summed over the batch."""
        weights = list(parameters.values())
        means = [weight.detach().clone() for weight in weights]
        stds = self.slots("std", parameters, self.initial_std)
        noises = [torch.empty_like(mean) for mean in means]
        expected = [torch.zeros_like(mean) for mean in means]
        self._correlations = [torch.zeros_like(mean) for mean in means]
        device = "cuda" if weights[0].is_cuda else "cpu"
        generator = torch_stream(seed, "weight noise", step, device=device)
        share = samples / self.weight_samples
        try:
            for _ in range(self.weight_samples):
                for weight, mean, std, noise in zip(weights, means, stds, noises, strict=True):
                    torch.addcmul(mean, std, noise.normal_(generator=generator), out=weight.data)
                for index, gradient in enumerate(of_loss()):
                    expected[index].add_(gradient, alpha=share)
                    self._correlations[index].addcmul_(gradient, noises[index], value=share)
        finally:
            for weight, mean in zip(weights, means, strict=True):
                weight.data.copy_(mean)
        return expected

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        stds = self.slots("std", parameters, self.initial_std)
        for mean, std, gradient, correlation in zip(
            parameters.values(), stds, gradients, self._correlations, strict=True
        ):
            mean.addcmul_(std.square(), gradient, value=-self.lr)
            half = std * correlation / 2
            std.mul_((1 + half.square()).sqrt() - half)


UPDATERS = by_name(
    Part("adam", Adam, {"lr": 1e-4}),
    Part("sgd", SGD, {"lr": 1e-4}),
    Part("bgd", BGD, {"lr": 1.0, "initial_std": 0.02, "weight_samples": 10}),
)
