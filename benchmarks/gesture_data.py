"""Recorded motion, divided into non-overlapping clips of 100 steps."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_contracts.signals.recording import CHANNELS, GRAVITY
from hls_models.gestures.features import extract_features
from hls_models.gestures.signals import Signals
from hls_models.gestures.training.train import FOLD_COUNT, TrainingSet

_CLIP_STEPS = 100


@dataclass(frozen=True)
class Clips:
    features: list[NDArray[np.float32]]
    labels: NDArray[np.intp]
    subjects: list[str]

    @classmethod
    def from_bouts(cls, bouts: list[tuple[NDArray[Any], int, str, bool]], rate_hz: float) -> Self:
        """Build clips from tuples of (samples, class index, subject, whether to mirror)."""
        features = []
        labels = []
        subjects = []
        for samples, label, subject, is_left in bouts:
            for start_index in range(0, len(samples) - _CLIP_STEPS + 1, _CLIP_STEPS):
                clip = samples[start_index : start_index + _CLIP_STEPS]
                signals = Signals(clip[:, :3], gyro=clip[:, 3:])
                features.append(extract_features(signals.mirror_hand() if is_left else signals, rate_hz))
                labels.append(label)
                subjects.append(str(subject))
        return cls(features, np.array(labels), subjects)

    @property
    def class_count(self) -> int:
        return int(self.labels.max()) + 1

    def to_training_set(self, fold_count: int = FOLD_COUNT) -> TrainingSet:
        return TrainingSet.from_sequences(self.features, self.labels, self.subjects, fold_count, seed=0)


def load_seglearn_clips(*, mirror_left: bool = True) -> Clips:
    """Load seglearn's seven shoulder exercises, recorded on both arms."""
    from seglearn.datasets import load_watch

    data = load_watch()
    to_si = np.repeat([GRAVITY, 1], 3)
    rows = zip(data["X"], data["y"], data["subject"], data["side"], strict=True)
    bouts = [(samples * to_si, label, subject, mirror_left and not side) for samples, label, subject, side in rows]
    return Clips.from_bouts(bouts, rate_hz=50)


def load_wisdm_clips(directory: Path, *splits: str) -> Clips:
    """Load all 18 activities, by splitting the corpus at its splice points."""
    splices = pl.read_csv(directory / "splices.csv").with_columns(label=pl.col("source_activity").rank("dense") - 1)
    bouts = []
    for path in sorted(path for split in splits for path in (directory / split).glob("*.parquet")):
        user_splices = splices.filter(user_id=path.stem)
        samples = pl.read_parquet(path).select(CHANNELS).to_numpy()
        *parts, remainder = np.split(samples, user_splices["samples"].cum_sum().to_numpy())
        assert not len(remainder)
        bouts += [(part, label, path.stem, False) for part, label in zip(parts, user_splices["label"], strict=True)]
    return Clips.from_bouts(bouts, rate_hz=20)
