"""The concatenated training samples and labels, from which windows are extracted on the training device."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hls_models.core.bundle import Preprocessing
from hls_models.core.records import OTHER_EXERCISE
from hls_models.core.series import CHANNEL_COUNT, SAMPLE_RATE_HZ, Series
from hls_models.execution.filtering import apply_lowpass
from hls_models.labelled import Labelled

_ACTIVITY_BOUNDS = (0.2, 3.0)  # m/s². Background is sampled in proportion to its acceleration, clipped to this range.


@dataclass(frozen=True)
class ClassBalance:
    """The fraction of windows per class. The named classes divide the remainder equally."""

    background: float = 0.4
    other_exercise: float = 0.15


@dataclass(frozen=True, eq=False)
class WindowDataset:
    """The samples of all stretches, with one label per sample.

    A label is a row of `allowed`, the set of classes that the sample may belong to. A label below `class_count` allows
    only that class, where 0 is background. The label `class_count` allows every class, and so contributes no loss.
    """

    samples: Tensor  # (rows, 6) in float16. Without a gyroscope, the last three columns are zero.
    labels: Tensor  # (rows,)
    allowed: Tensor  # (labels, classes), of zeros and ones.
    edges: Tensor  # The start index of each stretch, followed by the row count.
    cumulative_weights: Tensor  # The cumulative sampling probability of each second.
    rate_hz: int
    digest: str

    @classmethod
    def from_recordings(
        cls,
        recordings: Sequence[Labelled],
        classes: Sequence[str],
        balance: ClassBalance,
        device: str,
        *,
        lowpass_hz: float,
        rate_hz: int = SAMPLE_RATE_HZ,
    ) -> Self:
        """Filter, decimate to `rate_hz`, label and concatenate the stretches of `recordings`."""
        stride = SAMPLE_RATE_HZ // rate_hz
        pairs = [(stretch, recording) for recording in recordings for stretch in recording.stretches]
        edges = np.cumsum([0, *(-(-len(stretch) // stride) for stretch, _ in pairs)])
        samples = torch.zeros((edges[-1], CHANNEL_COUNT), dtype=torch.float16)
        labels = np.empty(edges[-1], np.int16)
        class_count = len(classes) + 1
        label_sets = [*({column} for column in range(class_count)), set(range(class_count))]
        for (stretch, recording), start_index, end_index in zip(pairs, edges, edges[1:], strict=False):
            filtered = apply_lowpass(stretch.values, Preprocessing((), lowpass_hz))[::stride]
            samples[start_index:end_index, : filtered.shape[1]] = torch.from_numpy(filtered)
            labels[start_index:end_index] = _label_stretch(stretch, recording, classes, label_sets)[::stride]
        corpus_indices = np.unique([recording.corpus for _, recording in pairs], return_inverse=True)[1]
        second_corpora = corpus_indices[np.searchsorted(edges, np.arange(0, edges[-1], rate_hz), side="right") - 1]
        weights = _weight_seconds(samples, labels[::rate_hz], second_corpora, classes, balance, rate_hz)
        allowed = np.array([[column in label_set for column in range(class_count)] for label_set in label_sets], "f4")
        digest = hashlib.sha256()
        for array in (samples.numpy(), labels, allowed, edges, weights):
            digest.update(array.data)
        return cls(
            samples=samples.to(device),
            labels=torch.from_numpy(labels).to(device),
            allowed=torch.from_numpy(allowed).to(device),
            edges=torch.from_numpy(edges).to(device),
            cumulative_weights=torch.from_numpy(weights.cumsum() / weights.sum()).to(device),
            rate_hz=rate_hz,
            digest=digest.hexdigest(),
        )

    @property
    def class_count(self) -> int:
        """The number of classes, including background."""
        return self.allowed.shape[1]

    def sample_centers(self, count: int) -> Tensor:
        """Sample `count` row indices by the weights of their seconds, with torch's global generator."""
        device = self.samples.device
        quantiles = torch.rand(count, dtype=torch.float64, device=device)
        rows = torch.searchsorted(self.cumulative_weights[:-1], quantiles, right=True) * self.rate_hz
        end_rows = self.edges[torch.searchsorted(self.edges, rows, right=True)]
        return torch.minimum(rows + torch.randint(self.rate_hz, (count,), device=device), end_rows - 1)

    def extract_windows(self, centers: Tensor, offsets_s: Tensor) -> tuple[Tensor, Tensor]:
        """Interpolate samples, (windows, steps, 6), and return them with their labels, (windows, steps).

        `offsets_s` are relative to `centers`, and broadcast to (windows, steps). A window wraps around at the ends
        of the stretch of its center, so that a short clip fills it.
        """
        next_stretch = torch.searchsorted(self.edges, centers, right=True)[:, None]
        start_rows = self.edges[next_stretch - 1]
        lengths = self.edges[next_stretch] - start_rows
        offsets = offsets_s * self.rate_hz
        indices = (centers[:, None] - start_rows + offsets.floor().long()) % lengths
        left = self.samples[start_rows + indices].float()
        right = self.samples[start_rows + torch.minimum(indices + 1, lengths - 1)].float()
        return left.lerp_(right, (offsets - offsets.floor())[..., None]), self.labels[start_rows + indices].long()


def _label_stretch(
    stretch: Series, recording: Labelled, classes: Sequence[str], label_sets: list[set[int]]
) -> NDArray[np.int16]:
    """Return the label of each sample. Appends the recording's background set to `label_sets` if it is new."""
    background = {0, *(classes.index(name) + 1 for name in recording.unannotated_classes if name in classes)}
    if background not in label_sets:
        label_sets.append(background)
    labels = np.full(len(stretch), label_sets.index(background), np.int16)
    time_ms = stretch.time_ms
    for record in recording.truth:
        labels[slice(*np.searchsorted(time_ms, [record.start_ms, record.end_ms]))] = classes.index(record.activity) + 1
    for record in recording.unknown:
        labels[slice(*np.searchsorted(time_ms, [record.start_ms, record.end_ms]))] = len(classes) + 1
    return labels


def _weight_seconds(
    samples: Tensor,
    labels: NDArray[np.int16],
    corpora: NDArray[np.intp],
    classes: Sequence[str],
    balance: ClassBalance,
    rate_hz: int,
) -> NDArray[np.float64]:
    """Weight each second so that classes follow `balance`, and corpora the square root of their time in a class."""
    class_count = len(classes) + 1
    columns = np.where(labels > class_count, 0, labels)
    seconds = samples[: len(samples) // rate_hz * rate_hz, :3].reshape(-1, rate_hz, 3)[:, :: rate_hz // 10]
    activity = torch.cat(
        [block.float().var(dim=1).sum(dim=1).sqrt() for block in torch.split(seconds, 1 << 14)]
    ).numpy()
    activity = np.pad(activity, (0, len(labels) - len(activity))).clip(*_ACTIVITY_BOUNDS)
    weights = np.where(columns == 0, activity, 1.0) * (columns < class_count).astype(np.float64)
    named_count = max(len(set(classes) - {OTHER_EXERCISE}), 1)
    named_fraction = (1 - balance.background - balance.other_exercise) / named_count
    fractions = [balance.other_exercise if name == OTHER_EXERCISE else named_fraction for name in classes]
    for column, fraction in enumerate([balance.background, *fractions]):
        if (is_class := columns == column).any():
            corpus_totals = np.bincount(corpora[is_class], weights[is_class])
            weights[is_class] *= fraction / np.sqrt(corpus_totals[corpora[is_class]]) / np.sqrt(corpus_totals).sum()
    return weights
