"""Padded batches of sequences: unmodified for prediction, and augmented for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from hls_models.gestures.features import COLUMNS, MAX_STEPS
from hls_models.gestures.networks import STRIDE
from hls_models.gestures.presets import Member
from hls_models.gestures.signals import SENSOR_COUNT

Indices = NDArray[np.intp]

_INERTIAL_COUNT = COLUMNS["thermal"][0]  # The inertial features precede all others.
# These values are multiplied by `Member.augmentation_strength`.
_MAX_LOG_TIME_SCALE = 0.2
_MAX_LOG_AMPLITUDE_SCALE = 0.25
_TILT_STD_RAD = 0.2
_MAX_CROPPED_FRACTION = 0.2  # Cropped from the start of a sequence.
_SENSOR_DROPOUT_PROBABILITY = 0.1  # For each thermal and time-of-flight sensor.


@dataclass(frozen=True, eq=False)
class PackedSequences:
    """The concatenated features of several sequences."""

    rows: NDArray[np.float32]
    edges: Indices  # The start index of each sequence, followed by the row count.

    @classmethod
    def from_sequences(cls, sequences: Sequence[NDArray[np.float32]]) -> Self:
        """Concatenate arrays of shape (steps, features). The non-inertial columns are omitted if all are NaN."""
        rows = np.concatenate(sequences)
        width = rows.shape[1] if np.isfinite(rows[:, _INERTIAL_COUNT:]).any() else _INERTIAL_COUNT
        return cls(np.ascontiguousarray(rows[:, :width]), np.cumsum([0, *map(len, sequences)]))

    @property
    def lengths(self) -> Indices:
        return np.diff(self.edges)

    def build_batch(self, indices: Indices) -> tuple[Tensor, Tensor]:
        """Return left-padded features, (batch, steps, features), and the mask of valid steps, (batch, steps)."""
        return self._resample_sequences(indices, np.ones(len(indices)), self.lengths[indices])

    def build_augmented_batch(
        self, indices: Indices, member: Member, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return a batch as `build_batch` does, with random scaling, cropping, rotation and sensor dropout."""
        count = len(indices)
        strength = member.augmentation_strength
        time_scales = np.exp(strength * rng.uniform(-_MAX_LOG_TIME_SCALE, _MAX_LOG_TIME_SCALE, count))
        lengths = self.lengths[indices] * (1 - strength * rng.uniform(0, _MAX_CROPPED_FRACTION, count)) / time_scales
        features, valid_mask = self._resample_sequences(
            indices, time_scales, lengths.astype(np.intp).clip(1, MAX_STEPS)
        )
        inertial = features[:, :, :_INERTIAL_COUNT]
        inertial[:] = inertial.nan_to_num() @ _sample_inertial_transforms(count, member, rng)
        if features.shape[2] > _INERTIAL_COUNT:
            probability = strength * _SENSOR_DROPOUT_PROBABILITY
            is_dropped = torch.from_numpy(rng.random((count, 1, 1, SENSOR_COUNT)) < probability)
            for name in ("thermal", "tof"):
                # Failures of the two sensors at one position are correlated but not identical.
                is_flipped = torch.from_numpy(rng.random(is_dropped.shape) < probability / 3)
                values = features[:, :, _get_column_slice(name)].view(*valid_mask.shape, -1, SENSOR_COUNT)
                values.masked_fill_(is_dropped ^ is_flipped, torch.nan)
        return features, valid_mask

    def _resample_sequences(
        self, indices: Indices, time_scales: NDArray[np.float64], lengths: Indices
    ) -> tuple[Tensor, Tensor]:
        steps_to_end = np.arange(-(-lengths.max() // STRIDE) * STRIDE)[::-1]
        rows = self.edges[indices + 1, None] - 1 - np.rint(steps_to_end * time_scales[:, None]).astype(np.intp)
        features = self.rows.take(np.maximum(rows, self.edges[indices, None]), axis=0)
        return torch.from_numpy(features), torch.from_numpy(steps_to_end < lengths[:, None])


def _sample_inertial_transforms(count: int, member: Member, rng: np.random.Generator) -> Tensor:
    """Sample one matrix per sequence that rotates all inertial features, and scales all except `acc`."""
    strength = member.augmentation_strength
    rotation = Rotation.from_rotvec(rng.normal(0, strength * _TILT_STD_RAD, (count, 3))).as_matrix()
    signs = np.c_[rng.choice([-1, 1], (count, 2)) if member.any_wrist else np.ones((count, 2)), np.ones(count)]
    rotation = rotation * signs[:, None]
    determinant = signs.prod(axis=1)[:, None, None]
    gain = np.exp(strength * rng.uniform(-_MAX_LOG_AMPLITUDE_SCALE, _MAX_LOG_AMPLITUDE_SCALE, (count, 1, 1)))
    blocks = dict.fromkeys(["d_acc", "d2_acc", "linear_acc"], gain * rotation) | {
        "acc": rotation,
        "angular_distance": gain,
    }
    blocks |= dict.fromkeys(["proxy", "angular_velocity"], gain * determinant * rotation)
    transforms = np.zeros((count, _INERTIAL_COUNT, _INERTIAL_COUNT), np.float32)
    for name, block in blocks.items():
        transforms[:, _get_column_slice(name), _get_column_slice(name)] = block
    return torch.from_numpy(transforms)


def _get_column_slice(name: str) -> slice:
    return slice(COLUMNS[name][0], COLUMNS[name][-1] + 1)
