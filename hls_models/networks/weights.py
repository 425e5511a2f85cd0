"""Conversion between a network's state and the prefixed weight keys of a bundle."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn

from hls_models.core.bundle import Weights


def export_weights(network: nn.Module, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Return the state of `network` as contiguous arrays, with `prefix` prepended to each key."""
    return {prefix + key: value.cpu().contiguous().numpy() for key, value in network.state_dict().items()}


def load_weights[Network: nn.Module](network: Network, weights: Weights, prefix: str = "") -> Network:
    """Load the `weights` whose keys start with `prefix`, and return `network` frozen in evaluation mode."""
    state = {key.removeprefix(prefix): torch.tensor(value) for key, value in weights.items() if key.startswith(prefix)}
    network.load_state_dict(state)
    return network.eval().requires_grad_(False)
