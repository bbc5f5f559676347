"""The initial values of a torch module's weights, and their stored names."""

import torch
from torch import Tensor, nn

from pulsecheck_core.simulators.cgan.stored_names import WEIGHT_NAMES


def initialise_weights(module: nn.Module, rng: torch.Generator) -> None:
    """Set `module`'s weights to uniform draws scaled by fan-in, from `rng` and not the global generator."""
    for weight in module.parameters():
        bound = weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.0
        nn.init.uniform_(weight, -bound, bound, generator=rng)


def get_stored_weights(module: nn.Module) -> dict[str, Tensor]:
    """Return `module`'s weights and buffers under their stored names. The tensors share its memory."""
    return {
        ".".join(part if part.isdigit() else WEIGHT_NAMES[part] for part in name.split(".")): tensor
        for name, tensor in module.state_dict().items()
    }


def load_stored_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    """Copy `weights`, which has the names of `get_stored_weights`, into `module`."""
    for name, tensor in get_stored_weights(module).items():
        tensor.copy_(weights[name])
