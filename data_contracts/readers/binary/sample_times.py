"""The sample times of records that each have one timestamp."""

import numpy as np
from numpy.typing import NDArray

# An AX3 runs several percent off its nominal rate, and older firmware rounds a timestamp to a sample.
_MAX_RATE_ERROR = 0.1
_MAX_TIMESTAMP_ERROR_MS = 10


def estimate_periods_ms(
    starts_ms: NDArray[np.float64], sample_counts: NDArray[np.int64], nominal_periods_ms: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the period that spreads each record's samples up to the start of the next record.

    The last record, and one before a gap or a clock jump, keeps its nominal period.
    """
    nominal_durations_ms = sample_counts * nominal_periods_ms
    durations_ms = np.diff(starts_ms, append=np.inf)
    tolerances_ms = _MAX_RATE_ERROR * nominal_durations_ms + _MAX_TIMESTAMP_ERROR_MS
    is_contiguous = (durations_ms > 0) & (np.abs(durations_ms - nominal_durations_ms) <= tolerances_ms)
    return np.where(is_contiguous, durations_ms / sample_counts, nominal_periods_ms)


def compute_sample_times_ms(
    starts_ms: NDArray[np.float64], sample_counts: NDArray[np.int64], periods_ms: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the time of each sample of one or more records, in order."""
    if (sample_counts == sample_counts[0]).all():  # Broadcasting is several times as fast as `np.repeat`.
        time_ms = periods_ms[:, None] * np.arange(sample_counts[0], dtype=np.float64)
        time_ms += starts_ms[:, None]
        return np.asarray(time_ms.ravel())
    indices = np.arange(sample_counts.sum()) - np.repeat(sample_counts.cumsum() - sample_counts, sample_counts)
    return np.asarray(np.repeat(periods_ms, sample_counts) * indices + np.repeat(starts_ms, sample_counts))
