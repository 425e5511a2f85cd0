"""Recorded and motionless time per quarter-hour, from which the daily views are computed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_contracts.quality.motion import MOTIONLESS_ACC_STD
from data_contracts.signals.recording import MAX_INTERPOLATED_GAP_MS
from data_contracts.signals.statistics import SecondStatistics

_QUARTER_HOUR_MS = 900_000
_MAX_QUARTER_HOURS = 100_000  # More come only from timestamps in a wrong unit, which a contract reports.


@dataclass(frozen=True)
class QuarterHour:
    """The part of one stretch that lies in one quarter-hour. The field names are stored."""

    start_ms: int
    recorded_s: float
    motionless_s: float
    first_s: float  # `first_s` and `stop_s` are offsets from `start_ms`.
    stop_s: float


def summarize_quarter_hours(acc: SecondStatistics, is_valid: NDArray[np.bool_]) -> tuple[QuarterHour, ...]:
    """Summarize the windows of `acc` for which `is_valid` is true."""
    time_ms = acc.time_ms[is_valid]
    quarter_ms = np.floor(time_ms / _QUARTER_HOUR_MS) * _QUARTER_HOUR_MS
    if not len(time_ms) or np.count_nonzero(np.diff(quarter_ms)) > _MAX_QUARTER_HOURS:
        return ()
    offset_ms = time_ms - quarter_ms
    is_boundary = (np.diff(quarter_ms) > 0) | (np.diff(time_ms) > 1000 * acc.window_s + MAX_INTERPOLATED_GAP_MS)
    first_windows = np.flatnonzero(np.r_[True, is_boundary])
    last_windows = np.flatnonzero(np.r_[is_boundary, True])
    motionless_counts = np.add.reduceat(acc.std[is_valid] < MOTIONLESS_ACC_STD, first_windows, dtype=np.int32)
    seconds = np.c_[
        (last_windows - first_windows + 1) * acc.window_s,
        motionless_counts * acc.window_s,
        offset_ms[first_windows] / 1000 - acc.window_s / 2,
        offset_ms[last_windows] / 1000 + acc.window_s / 2,
    ]
    rows = zip(quarter_ms[first_windows], seconds.round(2).tolist(), strict=True)
    return tuple(QuarterHour(int(start_ms), *row) for start_ms, row in rows)
