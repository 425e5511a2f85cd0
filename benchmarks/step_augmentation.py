"""Training sequences for the step network: augmented crops of the corpora, spliced together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from hls_models.core.series import GRAVITY, SAMPLE_RATE_HZ
from hls_models.counting.spectra import FRAME_S

_FRAME_SAMPLES = FRAME_S * SAMPLE_RATE_HZ
_CROP_S = (4, 50)
_CROSSFADE_SAMPLES = 60


@dataclass(frozen=True)
class LabelledMotion:
    """Acceleration at 100 Hz as (3, samples), and its cadence: 0 without gait, NaN where unknown."""

    acceleration: NDArray[np.float32]
    cadence_hz: NDArray[np.float64]  # Per frame in a source clip, and per sample in a crop or a sequence.


class CropSampler:
    """Draws a group of clips by its weight, then a clip by the square root of its duration, then a crop."""

    def __init__(self, groups: Sequence[tuple[float, Sequence[LabelledMotion]]], rng: np.random.Generator) -> None:
        self._rng = rng
        self._clips = [clip for _, clips in groups for clip in clips]
        probabilities: list[float] = []
        for weight, clips in groups:
            sizes = np.sqrt([len(clip.cadence_hz) for clip in clips])
            probabilities.extend(weight * sizes / sizes.sum())
        self._cumulative_weights = np.cumsum(probabilities)

    def sample_crop(self, sample_count: int) -> LabelledMotion:
        """Return at most `sample_count` samples, at a random speed and amplitude."""
        rng = self._rng
        clip = self._clips[np.searchsorted(self._cumulative_weights, rng.uniform(0, self._cumulative_weights[-1]))]
        speed = np.exp(np.clip(rng.normal(-0.02, 0.12), -0.35, 0.22))
        clip_length = clip.acceleration.shape[1]
        sample_count = min(sample_count, int((clip_length - 1) / speed))
        span = int(sample_count * speed)
        starts = rng.integers(clip_length - span, size=1 if clip.cadence_hz.any() else 3)
        # Most time without gait is still, so the most active candidate is the informative one.
        start = max(starts, key=lambda start: clip.acceleration[:, start : start + span : 20].var(axis=1).sum())
        # The nearest sample suffices: the features end far below the sample rate.
        indices = start + (np.arange(sample_count) * speed).astype(np.int64)
        acceleration = clip.acceleration.take(indices, axis=1)
        mean = acceleration.mean(axis=1, keepdims=True)
        gain = float(np.exp(rng.normal(0, 0.2)) * speed)
        return LabelledMotion(mean + gain * (acceleration - mean), speed * clip.cadence_hz[indices // _FRAME_SAMPLES])


def splice_sequence(
    sampler: CropSampler, gesture_sampler: CropSampler, sample_count: int, rng: np.random.Generator
) -> LabelledMotion:
    """Crossfade crops from `sampler` into `sample_count` samples. Some get arm motion from `gesture_sampler`."""
    capacity = sample_count + _CROP_S[1] * SAMPLE_RATE_HZ
    acceleration = np.zeros((3, capacity), dtype=np.float32)
    cadence_hz = np.zeros(capacity)
    start = 0
    while start < sample_count:
        crop = sampler.sample_crop(int(rng.triangular(_CROP_S[0], _CROP_S[0], _CROP_S[1]) * SAMPLE_RATE_HZ))
        if len(crop.cadence_hz) <= 2 * _CROSSFADE_SAMPLES:
            continue
        values = crop.acceleration
        if crop.cadence_hz.any() and rng.random() < 0.25:
            gesture = gesture_sampler.sample_crop(values.shape[1]).acceleration
            values[:, : gesture.shape[1]] += rng.uniform(0.2, 0.7) * (gesture - gesture.mean(axis=1, keepdims=True))
        values = _simulate_device(values, rng)
        fade = np.linspace(0, 1, _CROSSFADE_SAMPLES, dtype=np.float32)
        values[:, :_CROSSFADE_SAMPLES] *= fade
        values[:, -_CROSSFADE_SAMPLES:] *= 1 - fade
        end = start + values.shape[1]
        acceleration[:, start:end] += values
        cadence_hz[start + _CROSSFADE_SAMPLES // 2 : end] = crop.cadence_hz[_CROSSFADE_SAMPLES // 2 :]
        start = end - _CROSSFADE_SAMPLES
    return LabelledMotion(acceleration[:, :sample_count], cadence_hz[:sample_count])


def _simulate_device(acceleration: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Apply a random orientation, calibration error and range."""
    matrix = rng.normal(1, 0.03, (3, 1)) * Rotation.random(rng=rng).as_matrix()
    values = matrix.astype(np.float32) @ acceleration + rng.normal(0, 0.4, (3, 1)).astype(np.float32)
    limit = GRAVITY * (2 if rng.random() < 0.3 else 8)
    return np.asarray(values.clip(-limit, limit))
