"""The `stream` network: one trunk from samples to one feature vector per second, then one head per scale.

The network is fully convolutional, so each output depends only on a fixed receptive field.
The `nn.Module` attribute names are weight keys in stored bundles, and must not be renamed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from hls_models.core.series import ACC_CHANNEL_COUNT, CHANNEL_COUNT, SAMPLE_RATE_HZ
from hls_models.networks.registry import ARCHITECTURES
from hls_models.networks.stream.invariants import (
    FAST_CHANNEL_COUNT,
    RHYTHM_CHANNEL_COUNT,
    SLOW_CHANNEL_COUNT,
    SLOW_STRIDE,
    compute_invariants,
    compute_rhythm,
)

RATE_HZ = ARCHITECTURES["stream"].rate_hz
DECIMATION = SAMPLE_RATE_HZ // RATE_HZ
TRUNK_RADIUS_S = 5  # The trunk's receptive field on either side of an output second.
REHEARSAL_PREFIX = "rehearsal."  # Of the stored tensors that only adaptation reads.


@dataclass(frozen=True)
class StreamConfig:
    """The hyperparameters stored in a bundle's `config`."""

    reads_axes: bool = False  # Whether the six raw channels are inputs, in addition to their invariants.
    width: int = 64
    head_depths: Sequence[int] = (1, 3, 5)  # Each block of a head doubles the dilation.
    reads_gyroscope: bool = True  # If False, a recording's gyroscope is ignored.
    reads_rhythm: bool = False  # Whether the sensors' autocorrelations are inputs. Format 1 bundles lack them.

    @property
    def windows_s(self) -> list[int]:
        """The receptive field of each head."""
        return [2 * (TRUNK_RADIUS_S + 2**depth - 1) + 1 for depth in self.head_depths]

    def to_json(self) -> dict[str, Any]:
        """Return a bundle's `config`. `model_id` hashes these keys in this order."""
        stored = {"reads_axes": self.reads_axes, "width": self.width, "head_depths": self.head_depths}
        # A later key is stored only when it differs from its default, so that existing bundles keep their ids.
        later_keys = ("reads_gyroscope", "reads_rhythm")
        return stored | {
            key: getattr(self, key) for key in later_keys if getattr(self, key) != getattr(StreamConfig, key)
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the output of `to_json`."""
        return cls(
            reads_axes=stored["reads_axes"],
            width=stored["width"],
            head_depths=stored["head_depths"],
            reads_gyroscope=stored.get("reads_gyroscope", cls.reads_gyroscope),
            reads_rhythm=stored.get("reads_rhythm", cls.reads_rhythm),
        )


class ConvBlock(nn.Sequential):
    """Convolution over time, BatchNorm, ReLU. `Conv2d` permits the faster channels-last memory format."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, *, stride: int = 1, dilation: int = 1
    ) -> None:
        padding = dilation * (kernel_size - stride) // 2
        convolution = nn.Conv2d(
            in_channels, out_channels, (1, kernel_size), (1, stride), (0, padding), (1, dilation), bias=False
        )
        super().__init__(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, kernel_size: int, dilation: int = 1) -> None:
        super().__init__()
        self.look = ConvBlock(width, width, kernel_size, dilation=dilation)
        self.mix = nn.Conv2d(width, width, 1)
        nn.init.zeros_(self.mix.weight)

    def forward(self, steps: Tensor) -> Tensor:
        return cast(Tensor, self.mix(self.look(steps))).add_(steps)


class ScaleHead(nn.Module):
    """Maps features of shape (batch, width, seconds) to logits of shape (batch, classes, seconds)."""

    def __init__(self, width: int, depth: int, class_count: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(ResidualBlock(width, 3, 2**level) for level in range(depth)))
        self.classify = nn.Conv2d(width, class_count, 1)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classify(self.blocks(_to_channels_last(features)))
        return logits[:, :, 0]


class StreamNetwork(nn.Module):
    """Maps samples to one logit tensor per head, each of shape (batch, classes, seconds)."""

    def __init__(self, class_count: int, config: StreamConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        fast_count = FAST_CHANNEL_COUNT + (CHANNEL_COUNT if config.reads_axes else 0)
        self.fast = nn.Sequential(
            ConvBlock(fast_count, width // 2, 6, stride=2), ConvBlock(width // 2, width, 6, stride=2)
        )
        self.slow = ConvBlock(SLOW_CHANNEL_COUNT, width, 1)
        self.stride = ResidualBlock(width, 3, 2)
        self.second = nn.Sequential(ConvBlock(2 * width, width, 3), nn.Dropout2d(0.1))
        self.rhythm = ConvBlock(RHYTHM_CHANNEL_COUNT, width, 1) if config.reads_rhythm else None
        self.heads = nn.ModuleList(ScaleHead(width, depth, class_count) for depth in config.head_depths)

    def compute_features(self, samples: Tensor) -> Tensor:
        """Map whole seconds of filtered SI samples at 20 Hz, (batch, 3 or 6, time), to (batch, width, seconds)."""
        if not self.config.reads_gyroscope:
            samples = samples[:, :ACC_CHANNEL_COUNT]
        fast, slow = compute_invariants(samples)
        if self.config.reads_axes:
            axes = functional.pad(samples, (0, 0, 0, CHANNEL_COUNT - samples.shape[1]))  # No gyroscope reads as zeros.
            fast = torch.cat([fast, axes[:, :3] / 3, axes[:, 3:]], dim=1)
        steps = self.stride(self.fast(_to_channels_last(fast)) + self.slow(_to_channels_last(slow)))
        pool_size = (1, RATE_HZ // SLOW_STRIDE)
        pooled = torch.cat([functional.avg_pool2d(steps, pool_size), functional.max_pool2d(steps, pool_size)], dim=1)
        features: Tensor = self.second(pooled)
        if self.rhythm:
            features = features + self.rhythm(_to_channels_last(compute_rhythm(samples)))
        return features[:, :, 0]

    def forward(self, samples: Tensor) -> list[Tensor]:
        features = self.compute_features(samples)
        return [head(features) for head in self.heads]


def _to_channels_last(steps: Tensor) -> Tensor:
    return steps[:, :, None].contiguous(memory_format=torch.channels_last)
