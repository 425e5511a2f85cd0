"""Cadence labels for training. The corpora give only an activity, and at most a total of steps, per clip."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from benchmarks.counting_data import GAITS, Clip
from hls_models import Series
from hls_models.counting.spectra import FRAME_S, FREQUENCIES_HZ, compute_features, extract_windows, flag_moving_frames

_CADENCE_RANGES_HZ = {"walking": (1.1, 2.45), "stairs": (1.15, 2.7), "running": (2.0, 3.4)}
_MEAN_CADENCE_RATIOS = (0.9, 1.7)  # To the annotated steps per second of a clip, which may include pauses.
_MAX_COUNT_RATIO = 1.05
_PAUSE_LEVEL_DROP = 0.6  # From a clip's median feature at the cadence: a tenth of the power.


def label_cadence_hz(clip: Clip) -> NDArray[np.float64]:
    """Return the cadence per frame from the start of `clip`: 0 without gait, and NaN where it is unknown."""
    frame_count = int(np.ceil(clip.duration_s / FRAME_S))
    if clip.group not in GAITS:
        return np.zeros(frame_count)
    windows = extract_windows(Series(clip.series.values, start_ms=0), 0, frame_count)
    is_moving = flag_moving_frames(windows)
    spectra = compute_features(windows, is_moving).reshape(frame_count, -1, len(FREQUENCIES_HZ))
    candidates_hz = np.geomspace(*_get_cadence_range_hz(clip), 100)
    scores = _score_harmonics(spectra, candidates_hz)
    indices = (gaussian_filter1d(scores, 1, axis=0) + scores.mean(axis=0)).argmax(axis=1)
    cadence_hz = candidates_hz[indices]
    levels = CubicSpline(FREQUENCIES_HZ, spectra[:, 0], axis=1)(candidates_hz)[np.arange(frame_count), indices]
    cadence_hz[~is_moving] = 0
    is_weak = levels < np.quantile(levels, 0.6) - _PAUSE_LEVEL_DROP
    if clip.true_count:
        # The weakest frames are pauses if the others already hold the annotated steps.
        order = np.argsort(-levels)
        is_surplus = np.zeros(frame_count, dtype=bool)
        is_surplus[order] = np.cumsum(cadence_hz[order]) * FRAME_S > _MAX_COUNT_RATIO * clip.true_count
        cadence_hz[is_surplus & is_moving] = np.where(is_weak, 0, np.nan)[is_surplus & is_moving]
    else:
        cadence_hz[is_weak & is_moving] = np.nan
    return np.asarray(cadence_hz)


def _get_cadence_range_hz(clip: Clip) -> tuple[float, float]:
    low_hz, high_hz = _CADENCE_RANGES_HZ[str(clip.group)]
    if not clip.true_count:
        return low_hz, high_hz
    mean_hz = clip.true_count / clip.duration_s
    return mean_hz * _MEAN_CADENCE_RATIOS[0], min(mean_hz * _MEAN_CADENCE_RATIOS[1], max(high_hz, 1.2 * mean_hz))


def _score_harmonics(spectra: NDArray[np.float32], candidates_hz: NDArray[np.float64]) -> NDArray[np.float64]:
    """Score each frame and cadence by the spectral peaks at the harmonics of a stride, which is two steps."""
    peaks = CubicSpline(FREQUENCIES_HZ, spectra - gaussian_filter1d(spectra, 3, axis=2), axis=2, extrapolate=False)
    scores = peaks(candidates_hz).sum(axis=1)
    for ratio in (0.5, 1.5, 2):
        scores += np.nan_to_num(peaks(ratio * candidates_hz)[:, 1:]).mean(axis=1)
    return np.asarray(scores)
