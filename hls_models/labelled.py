"""The input type of training, calibration and evaluation."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hls_models.core.records import Record
from hls_models.core.series import CHANNEL_COUNT, SAMPLE_RATE_HZ, Series


@dataclass(frozen=True, eq=False)
class Labelled:
    """A recording and its annotated records."""

    name: str
    subject: str  # The person; splits are disjoint by subject.
    stretches: Sequence[Series]
    truth: Sequence[Record]  # In time order. All other time is background.
    source_rate_hz: float = SAMPLE_RATE_HZ  # The device's sampling rate before resampling.
    corpus: str = ""  # Training balances the corpora, so that the largest does not dominate.
    unannotated_classes: Collection[str] = ()  # Classes that may occur in the time that `truth` leaves as background.
    unknown: Sequence[Record] = ()  # Intervals that are excluded from training and scoring.
    is_fully_annotated: bool = False  # If so, adaptation adds no old class to `unannotated_classes`.

    @property
    def hours(self) -> float:
        return sum(map(len, self.stretches)) / SAMPLE_RATE_HZ / 3600

    @property
    def has_gyroscope(self) -> bool:
        return all(stretch.values.shape[1] == CHANNEL_COUNT for stretch in self.stretches)

    @property
    def fingerprint(self) -> str:
        """An anonymous hash that identifies duplicates. Rounding makes it independent of the platform."""
        values = max(self.stretches, key=len).values
        channel_stds = [f"{channel.std(dtype=np.float64):.3f}" for channel in values.T]
        return hashlib.sha256(repr((len(values), channel_stds)).encode()).hexdigest()[:12]


def list_classes(recordings: Iterable[Labelled]) -> list[str]:
    """Return the annotated class names in sorted order."""
    return sorted({record.activity for recording in recordings for record in recording.truth})


def list_classes_without_gyroscope(recordings: Sequence[Labelled]) -> list[str]:
    """Return the annotated classes that occur in no recording with a gyroscope."""
    covered_classes = list_classes(recording for recording in recordings if recording.has_gyroscope)
    return [name for name in list_classes(recordings) if name not in covered_classes]
