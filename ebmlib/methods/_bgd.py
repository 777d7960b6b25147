"""Bayesian gradient descent (Zeno et al., 2018)."""

from collections.abc import Callable

import torch

from ebmlib._training.optimisers import Gradients, LossAndGradients, Optimiser
from ebmlib._training.state import Parameters
from ebmlib._util.parts import Part, keyword_defaults
from ebmlib._util.randomness import torch_stream
from ebmlib._util.validation import Positive, PositiveInt, checked
from ebmlib.methods._method import Method


class BGD(Optimiser):
    """Bayesian gradient descent, an `optimiser` for the `Trainer`.

    Each weight is a Gaussian, and moves in proportion to its variance. The model holds the means,
    and predicts with them.

    Args:
        lr: The factor on the step of the means.
        initial_std: Every weight's first standard deviation.
        weight_samples: How many draws of the weights estimate each gradient.
    """

    def __init__(
        self, lr: Positive = 1.0, initial_std: Positive = 0.02, weight_samples: PositiveInt = 10
    ) -> None:
        super().__init__(lr)
        self.initial_std = checked("initial_std", initial_std, Positive)
        self.weight_samples = checked("weight_samples", weight_samples, PositiveInt)
        self._correlations: Gradients = []

    def gradients(
        self,
        parameters: Parameters,
        differentiate: Callable[[], LossAndGradients],
        seed: int,
        step: int,
        samples: int,
    ) -> LossAndGradients:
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
                loss, gradients = differentiate()
                for index, gradient in enumerate(gradients):
                    expected[index].add_(gradient, alpha=share)
                    self._correlations[index].addcmul_(gradient, noises[index], value=share)
        finally:
            for weight, mean in zip(weights, means, strict=True):
                weight.data.copy_(mean)
        return loss, expected

    def apply(self, parameters: Parameters, gradients: Gradients) -> None:
        """Move the means against E[g], and shrink the deviations where the loss curves upwards."""
        stds = self.slots("std", parameters, self.initial_std)
        for mean, std, gradient, correlation in zip(
            parameters.values(), stds, gradients, self._correlations, strict=True
        ):
            mean.addcmul_(std.square(), gradient, value=-self.lr)
            half = std * correlation / 2
            std.mul_((1 + half.square()).sqrt() - half)


OPTIMISER = Part("bgd", BGD, keyword_defaults(BGD))
# Its rate is in other units than Adam's, so it overrules any default of a benchmark.
METHOD = Method("bgd", implies={"optimiser": "bgd", "lr": OPTIMISER.settings["lr"]})
