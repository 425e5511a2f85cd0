"""A small temporal convolutional network, from spectra to the presence and cadence of gait."""

import functools
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from hls_models.counting.spectra import FEATURE_COUNT, FRAME_S

WEIGHTS_PATH = Path(__file__).with_name("step_network.safetensors")
CADENCES_HZ = np.geomspace(0.8, 4.0, 30, dtype=np.float32)

_DILATIONS = (1, 2, 4)
_WIDTH = 48

CONTEXT_FRAMES = sum(_DILATIONS)  # On each side.


class StepNetwork(nn.Module):
    """Maps (..., frames, FEATURE_COUNT) to logits, without the first and last `CONTEXT_FRAMES` frames."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(FEATURE_COUNT, 2 * _WIDTH), nn.ReLU(inplace=True), nn.Linear(2 * _WIDTH, _WIDTH)
        )
        # Linear layers over shifted frames, because `Conv1d` compiles a kernel for each new input length.
        self.convolutions = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in _DILATIONS)
        self.gait_head = nn.Linear(_WIDTH, FRAME_S)
        self.cadence_head = nn.Linear(_WIDTH, len(CADENCES_HZ))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of gait in each second of a frame, and of the frame's cadence over `CADENCES_HZ`."""
        hidden = self.encoder(features)
        for dilation, convolution in zip(_DILATIONS, self.convolutions, strict=True):
            center = hidden[..., dilation:-dilation, :]
            taps = torch.cat([hidden[..., : -2 * dilation, :], center, hidden[..., 2 * dilation :, :]], dim=-1)
            hidden = center + convolution(taps).relu_()
        return self.gait_head(hidden), self.cadence_head(hidden)


def infer_gait(features: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the shipped network's probability of gait, (frames, FRAME_S), and cadence in Hz, (frames,)."""
    with torch.inference_mode():
        gait_logits, cadence_logits = _load_network()(torch.from_numpy(features))
        return gait_logits.sigmoid().numpy(), (cadence_logits.softmax(dim=-1).numpy() * CADENCES_HZ).sum(axis=-1)


@functools.cache
def _load_network() -> StepNetwork:
    with torch.random.fork_rng(devices=[]):  # Random initialization would advance the caller's generator.
        network = StepNetwork()
    network.load_state_dict(load_file(WEIGHTS_PATH))
    return network
