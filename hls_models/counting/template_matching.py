"""Matching of a signal against its own mean cycle, for one candidate period."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hls_models.execution.thread_pool import multiply_matrices

_TEMPLATE_ROWS = 24  # A longer period is subsampled to between this and twice this.
_SEED_COUNT = 32
_REFINEMENT_COUNT = 3
_MIN_SPACING_PERIODS = 0.65
_MIN_COSINE = 0.4
_MIN_GAIN = 0.25
_MAX_RMS_PER_MEDIAN = 1.3
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class TemplateMatches:
    """The cycles of a signal that resemble its template. The arrays have one entry per cycle."""

    period_rows: int
    center_indices: NDArray[np.int64]
    cosines: NDArray[np.float64]  # To the mean of the other cycles.
    gains: NDArray[np.float64]  # The amplitude, relative to the template's.
    template_rms: float
    explained_share: float  # Of the signal's energy.


def match_template(signal: NDArray[np.float64], period_rows: int) -> TemplateMatches | None:
    """Find the cycles of about `period_rows` in `signal`, (rows, axes). Return None if there are fewer than two."""
    stride = max(1, period_rows // _TEMPLATE_ROWS)
    length = round(period_rows / stride)
    signal = scipy.ndimage.gaussian_filter1d(signal, period_rows / 16, axis=0)
    # The mean over a period holds the posture and its drift, and nothing of the cycle.
    mean = scipy.ndimage.uniform_filter1d(signal, period_rows, axis=0)
    signal = limit_amplitude(signal - mean, period_rows)[::stride]
    padded = np.pad(signal, ((length // 2, length // 2), (0, 0)))
    segments = sliding_window_view(padded, length, axis=0).reshape(-1, signal.shape[1] * length)
    energies = np.square(segments).sum(axis=1) + _EPSILON
    template = _select_seed(segments, length)
    for _ in range(_REFINEMENT_COUNT):
        template_energy = template @ template + _EPSILON
        gains = segments @ template / template_energy
        is_similar = (gains * np.sqrt(template_energy / energies) > _MIN_COSINE) & (gains > _MIN_GAIN)
        indices = scipy.signal.find_peaks(np.pad(gains * is_similar, 1), distance=_MIN_SPACING_PERIODS * length)[0] - 1
        if len(indices) < 2:
            return None
        template = segments[indices].mean(axis=0)
    # A cycle is left out of its own template, or else a long period with few cycles would always fit best.
    others = len(indices) * template - segments[indices]
    cosines = (others * segments[indices]).sum(axis=1) / np.sqrt(np.square(others).sum(axis=1) * energies[indices])
    disjoint_shares = np.minimum(np.append(np.diff(indices) / length, 1), 1)
    explained_energy = np.sum(np.maximum(cosines, 0) ** 2 * energies[indices] * disjoint_shares)
    return TemplateMatches(
        period_rows=period_rows,
        center_indices=indices * stride,
        cosines=cosines,
        gains=gains[indices],
        template_rms=float(np.sqrt(template_energy / length)),
        explained_share=float(explained_energy / np.square(signal).sum()),
    )


def limit_amplitude(signal: NDArray[np.float64], window_rows: int) -> NDArray[np.float64]:
    """Attenuate the bursts in `signal`, such as putting a weight down, to the RMS of its typical motion."""
    rms = np.sqrt(np.maximum(scipy.ndimage.uniform_filter1d(np.square(signal).sum(axis=1), window_rows), _EPSILON))
    typical_rms = np.median(rms[rms > 0.15 * np.quantile(rms, 0.8)])
    return np.asarray(signal * np.minimum(1, _MAX_RMS_PER_MEDIAN * typical_rms / rms)[:, None])


def _select_seed(segments: NDArray[np.float64], length: int) -> NDArray[np.float64]:
    """Return the segment whose subtraction, at each position where it fits best, removes the most energy."""
    seeds = segments[np.linspace(length // 2, len(segments) - 1 - length // 2, _SEED_COUNT).astype(int)]
    reductions = multiply_matrices(2 * seeds, segments.T) - np.square(seeds).sum(axis=1, keepdims=True)
    filter_width = 2 * int(_MIN_SPACING_PERIODS * length) - 1
    is_peak = reductions == scipy.ndimage.maximum_filter1d(reductions, filter_width, axis=1)
    return np.asarray(seeds[np.sum(np.maximum(reductions, 0), axis=1, where=is_peak).argmax()])
