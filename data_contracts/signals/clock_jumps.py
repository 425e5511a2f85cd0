"""Detection of rows whose clock jumped away and later returned."""

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.intervals import NO_INTERVALS, IntervalArray, unite_intervals
from data_contracts.signals.spool import SensorSpool

_CHUNK_ROWS = 1 << 18
_MIN_JUMP_MS = 4000
_MIN_EXCURSION_MS = 1000  # Clock repair drops a shorter one as timestamp outliers.
_MAX_RETURN_ERROR_MS = 3000
_MAX_JUMP_COUNT = 100_000  # With more, the clock has a wrong unit or rate, which a contract reports.
_MAX_JUMPS_PER_EXCURSION = 50


def find_clock_excursions(spool: SensorSpool) -> tuple[NDArray[np.intp], IntervalArray]:
    """Return the row ranges between two jumps that cancel, and the times at which those rows were really sampled.

    Rows that only arrived out of order do not match: the jumps around them differ by the duration of those rows.
    """
    rows, before_ms, after_ms = _find_jumps(spool)
    jumps_ms = after_ms - before_ms
    pairs = []
    for index in map(int, np.flatnonzero(jumps_ms < 0)):
        others = np.arange(max(index - _MAX_JUMPS_PER_EXCURSION, 0), min(index + _MAX_JUMPS_PER_EXCURSION, len(rows)))
        first = np.minimum(others, index)
        last = np.maximum(others, index)
        duration_ms = before_ms[last] - after_ms[first]
        is_match = (
            (duration_ms >= _MIN_EXCURSION_MS)
            & (np.abs(jumps_ms[others] + jumps_ms[index]) < np.minimum(duration_ms / 2, _MAX_RETURN_ERROR_MS))
            # Gaps of equal length can cancel a jump by coincidence, but then they are part of the excursion.
            & (np.abs(jumps_ms[index]) > _sum_inner_jumps(jumps_ms[others], first - others[0], last - others[0]))
        )
        if is_match.any():
            nearest = np.argmin(np.where(is_match, last - first, len(rows)))
            pairs.append((first[nearest], last[nearest]))
    if not pairs:
        return np.empty((0, 2), np.intp), NO_INTERVALS
    first, last = np.transpose(pairs)
    return np.c_[rows[first], rows[last]], unite_intervals(np.c_[before_ms[first], after_ms[last]])


def _sum_inner_jumps(
    jumps_ms: NDArray[np.float64], first: NDArray[np.intp], last: NDArray[np.intp]
) -> NDArray[np.float64]:
    totals_ms = np.r_[0, np.abs(jumps_ms).cumsum()]
    return np.asarray(totals_ms[last] - totals_ms[first + 1])


def _find_jumps(spool: SensorSpool) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """Return the first row after each jump, and the timestamps before and after it."""
    jumps = np.empty((0, 3))
    for start_row in range(0, spool.times.row_count, _CHUNK_ROWS):
        time_ms = spool.read_times_ms(start_row, start_row + _CHUNK_ROWS + 1)
        indices = np.flatnonzero(np.abs(np.diff(time_ms)) > _MIN_JUMP_MS)
        jumps = np.concatenate([jumps, np.c_[start_row + indices + 1, time_ms[indices], time_ms[indices + 1]]])
        if len(jumps) > _MAX_JUMP_COUNT:
            jumps = jumps[:0]
            break
    return jumps[:, 0].astype(np.intp), jumps[:, 1], jumps[:, 2]
