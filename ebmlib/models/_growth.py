"""Lets a `torch.optim` optimiser follow a parameter that grows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

_is_followed = ContextVar("is_followed", default=True)


@contextmanager
def ignoring_torch_optimisers() -> Iterator[None]:
    """For the `Trainer`, which has no such optimiser, and so leaves no hook in the process."""
    token = _is_followed.set(False)
    try:
        yield
    finally:
        _is_followed.reset(token)


def replace_parameter(old: nn.Parameter, new: nn.Parameter) -> None:
    """Have any optimiser that holds `old` train `new`, from its next step."""
    if _is_followed.get():
        vars(old)["grown_into"] = new
        _install()


@cache
def _install() -> None:
    """A parameter cannot find the optimisers that hold it, so they come to it."""
    register_optimizer_step_pre_hook(_follow)


def _follow(optimiser: torch.optim.Optimizer, *call: Any) -> None:
    """Swap each parameter that has grown for its successor, and pad its state to match."""
    groups = [group["params"] for group in optimiser.param_groups]
    for held in groups:
        for place, old in enumerate(held):
            new = old
            while "grown_into" in vars(new):
                new = vars(new)["grown_into"]
            if new is old or any(new is other for group in groups for other in group):
                continue
            held[place] = new
            for name, value in optimiser.state.pop(old, {}).items():
                if torch.is_tensor(value) and value.shape == old.shape:  # a new row starts at zero
                    value = torch.cat([value, value.new_zeros(new[len(old) :].shape)])
                optimiser.state[new][name] = value
