"""Tensors that an optimiser or a regulariser keeps between steps."""

from collections.abc import Mapping

import torch
from torch import Tensor

Parameters = Mapping[str, Tensor]


class Stateful:
    """Whatever is in `state` goes into checkpoints and saved estimators."""

    def __init__(self) -> None:
        self.state: dict[str, Tensor] = {}

    def slots(self, name: str, parameters: Parameters, fill: float | None = 0.0) -> list[Tensor]:
        """One kept tensor per parameter, of its shape, to change in place.

        Entries start at `fill`, or at the parameter's own value if that is None. So do the rows
        of classes that have arrived since the last call.
        """
        kept = []
        for key, parameter in parameters.items():
            slot = self.state.get(f"{name}/{key}")
            if slot is None or slot.shape != parameter.shape:
                values = parameter.detach()
                grown = values.clone() if fill is None else torch.full_like(values, fill)
                if slot is not None:
                    grown[: len(slot)] = slot
                slot = self.state[f"{name}/{key}"] = grown
            kept.append(slot)
        return kept


def flattened(**sections: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Several dictionaries of tensors as one on the CPU, with keys such as `model:readout.bias`."""
    return {
        f"{prefix}:{name}": tensor.detach().cpu()
        for prefix, tensors in sections.items()
        for name, tensor in tensors.items()
    }


def section(state: Mapping[str, Tensor], prefix: str, device: torch.device) -> dict[str, Tensor]:
    """A copy of one of the dictionaries that `flattened` joined."""
    return {
        key.removeprefix(f"{prefix}:"): tensor.to(device, copy=True)
        for key, tensor in state.items()
        if key.startswith(f"{prefix}:")
    }
