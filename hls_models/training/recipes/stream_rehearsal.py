"""The rehearsal memory: trunk features of training windows, which a bundle stores so that it can be extended later.

The memory holds one quantized feature vector per second, and no samples.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor

from hls_models.core.bundle import Preprocessing, Weights
from hls_models.networks.stream.network import RATE_HZ, REHEARSAL_PREFIX, TRUNK_RADIUS_S, StreamNetwork
from hls_models.training.dataset import WindowDataset
from hls_models.training.recipes.stream_augmentation import Augmentation, sample_windows

MAX_WINDOW_COUNT = 2800
WINDOW_S = 20
AMBIGUOUS = -1  # The label of a second that may belong to several classes.

_BATCH_SIZE = 32
_MAX_CODE = 255


@dataclass(frozen=True, eq=False)
class RehearsalMemory:
    """Windows of trunk features, in random order."""

    features: Tensor  # (windows, width, seconds), non-negative.
    labels: Tensor  # (windows, seconds): posterior columns, or `AMBIGUOUS`.

    @classmethod
    def from_dataset(
        cls,
        dataset: WindowDataset,
        network: StreamNetwork,
        window_count: int,
        preprocessing: Preprocessing,
        augmentation: Augmentation,
    ) -> Self:
        """Encode `window_count` augmented windows of `dataset` with the trunk of `network`."""
        inner = slice(TRUNK_RADIUS_S, -TRUNK_RADIUS_S)  # The seconds that the window's edges do not affect.
        features = []
        labels = []
        with torch.random.fork_rng(devices=[0] if dataset.samples.is_cuda else []), torch.no_grad():
            torch.manual_seed(0)
            for _ in range(0, window_count, _BATCH_SIZE):
                duration_s = WINDOW_S + 2 * TRUNK_RADIUS_S
                samples, sample_labels = sample_windows(dataset, _BATCH_SIZE, duration_s, preprocessing, augmentation)
                features.append(network.compute_features(samples)[:, :, inner].cpu())
                labels.append(sample_labels[:, RATE_HZ // 2 :: RATE_HZ][:, inner].cpu())
        columns = torch.cat(labels)[:window_count]
        return cls(torch.cat(features)[:window_count], columns.masked_fill(columns >= dataset.class_count, AMBIGUOUS))

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        """Parse the output of `to_weights`."""
        codes, maxima, labels = (torch.tensor(weights[REHEARSAL_PREFIX + n]) for n in ("codes", "maxima", "labels"))
        return cls((codes / _MAX_CODE).square() * maxima, labels.long())

    def to_weights(self) -> dict[str, NDArray[Any]]:
        """Return the stored form, with the square root of each feature in one byte."""
        maxima = self.features.amax(dim=(0, 2), keepdim=True).clamp(min=1e-6)
        codes = ((self.features / maxima).sqrt() * _MAX_CODE).round().to(torch.uint8)
        tensors = {"codes": codes, "maxima": maxima, "labels": self.labels.to(torch.int16)}
        return {REHEARSAL_PREFIX + name: tensor.contiguous().numpy() for name, tensor in tensors.items()}

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, indices: slice | Tensor) -> "RehearsalMemory":
        return RehearsalMemory(self.features[indices], self.labels[indices])

    def merge(self, other: "RehearsalMemory") -> "RehearsalMemory":
        """Return a random selection of at most `MAX_WINDOW_COUNT` windows of both memories."""
        merged = RehearsalMemory(torch.cat([self.features, other.features]), torch.cat([self.labels, other.labels]))
        return merged[torch.randperm(len(merged), generator=torch.Generator().manual_seed(0))[:MAX_WINDOW_COUNT]]
