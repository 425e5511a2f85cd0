"""Repetition counts from wrist acceleration."""

import itertools
import math

import numpy as np
import scipy
from numpy.typing import NDArray

from hls_models.core.series import ACC_CHANNEL_COUNT, SAMPLE_RATE_HZ, Series
from hls_models.counting.template_matching import TemplateMatches, limit_amplitude, match_template
from hls_models.execution.thread_pool import get_thread_pool
from hls_models.inference import check_stretches

_DECIMATION = 4
_RATE_HZ = SAMPLE_RATE_HZ // _DECIMATION
_MIN_PERIOD_ROWS = _RATE_HZ // 5
_MAX_PERIOD_ROWS = 10 * _RATE_HZ
_CANDIDATE_COUNT = 5
_BLOCK_ROWS = 60 * _RATE_HZ  # Each block has its own period and template, since both drift in a long record.
_CONTEXT_ROWS = 10 * _RATE_HZ
_MIN_SHARE_OF_BEST = 0.9
_MIN_TEMPLATE_RMS = 0.1  # m/s²
_MAX_SPACING_PER_MEDIAN = 1.7  # A longer interval between two cycles is a pause.
_TRUNCATED_CYCLE_WEIGHT = 0.6
_DISSIMILAR_CYCLE_WEIGHT = 0.3


def count_repetitions(series: Series) -> int:
    """Return the number of repetitions in one set, or 0 if nothing repeats.

    `series` is (samples, 3 or 6) in SI units at 100 Hz, without gaps. It may have any length, and rest at its ends.
    A repetition lasts 0.2 to 10 s. The gyroscope is not used.

    Raises:
        ModelError: If `series` has another shape or rate, or a value that is not finite.
    """
    check_stretches([series], requires_gyroscope=False)
    row_count = math.ceil(len(series) / _DECIMATION)
    edges = np.linspace(0, row_count, math.ceil(row_count / _BLOCK_ROWS) + 1).astype(int)
    # The pool's threads each limit torch to one core.
    return round(sum(get_thread_pool("cpu").map(lambda rows: _count_block(series, *rows), itertools.pairwise(edges))))


def _count_block(series: Series, start_row: int, end_row: int) -> float:
    """Return the fractional repetitions between two rows of the decimated `series`."""
    first_row = max(start_row - _CONTEXT_ROWS, 0)
    samples = series.values[first_row * _DECIMATION : (end_row + _CONTEXT_ROWS) * _DECIMATION, :ACC_CHANNEL_COUNT]
    signal = scipy.ndimage.gaussian_filter1d(samples.astype(np.float64), _DECIMATION / 2, axis=0)[::_DECIMATION]
    matches = _select_matches(signal)
    if matches is None:
        return 0
    weights = _weigh_cycles(matches, len(signal))
    # A cycle on a boundary is divided between the blocks, whose templates differ in phase.
    edge_rows = np.array([start_row, end_row]) - first_row
    shares = np.clip((edge_rows[:, None] - matches.center_indices) / matches.period_rows + 0.5, 0, 1)
    shares[edge_rows == 0] = 0
    shares[edge_rows == len(signal)] = 1
    return float((shares[1] - shares[0]) @ weights)


def _select_matches(signal: NDArray[np.float64]) -> TemplateMatches | None:
    """Return the cycles of the shortest period that fits about as well as any, since its multiples fit too."""
    candidates = [matches for period in _find_periods(signal) if (matches := match_template(signal, period))]
    if not candidates:
        return None
    min_share = _MIN_SHARE_OF_BEST * max(matches.explained_share for matches in candidates)
    selected = next(matches for matches in candidates if matches.explained_share >= min_share)
    # Few cycles resemble each other by chance more easily than many.
    chance_share = 0.35 + 1.1 / len(selected.center_indices)
    return selected if selected.explained_share > chance_share and selected.template_rms > _MIN_TEMPLATE_RMS else None


def _find_periods(signal: NDArray[np.float64]) -> list[int]:
    """Return the lags of the highest autocorrelation peaks in ascending order."""
    band = scipy.ndimage.gaussian_filter1d(signal, 1, axis=0)
    band -= scipy.ndimage.gaussian_filter1d(signal, 1.6 * _RATE_HZ, axis=0)
    spectrum = np.fft.rfft(limit_amplitude(band, 2 * _RATE_HZ), 2 * len(signal), axis=0)
    lag_count = min(math.ceil(0.6 * len(signal)), _MAX_PERIOD_ROWS + 2)
    autocorrelation = np.fft.irfft(np.square(np.abs(spectrum)).sum(axis=1))[:lag_count]
    lags, _ = scipy.signal.find_peaks(autocorrelation, height=0, prominence=0.05 * autocorrelation[0])
    lags = lags[lags >= _MIN_PERIOD_ROWS]
    return sorted(lags[np.argsort(-autocorrelation[lags])[:_CANDIDATE_COUNT]].tolist())


def _weigh_cycles(matches: TemplateMatches, row_count: int) -> NDArray[np.float64]:
    """Return 1 for each cycle, but less for the atypical ones at the ends of a run, such as picking a weight up."""
    centers = matches.center_indices
    median_cosine = np.median(matches.cosines)
    min_cosine = 0.8 - 1.5 * (1 - median_cosine)
    is_typical = (matches.cosines > min_cosine) & (matches.gains > 0.4 * np.median(matches.gains))
    is_truncated = np.minimum(centers, row_count - centers) < 0.4 * matches.period_rows
    end_weights = np.where(is_truncated, _TRUNCATED_CYCLE_WEIGHT, _DISSIMILAR_CYCLE_WEIGHT)
    spacings = np.diff(centers)
    run_starts = np.flatnonzero(spacings > _MAX_SPACING_PER_MEDIAN * np.median(spacings)) + 1
    weights = np.zeros(len(centers))
    for run in np.split(np.arange(len(centers)), run_starts):
        if len(typical := run[is_typical[run]]):
            adjacent = np.intersect1d(run, [typical[0] - 1, typical[-1] + 1])
            weights[adjacent] = end_weights[adjacent]
            weights[typical[0] : typical[-1] + 1] = 1
    return weights
