"""Resampling of all sensors to one 100 Hz grid, over the intervals in which all have valid samples."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from data_contracts.errors import RefusedError
from data_contracts.signals.calibration import Calibration
from data_contracts.signals.clock_repair import SensorSignal
from data_contracts.signals.intervals import IntervalArray, find_overlaps, subtract_intervals
from data_contracts.signals.recording import GRID_RATE_HZ, GRID_STEP_MS, Recording, compute_enmo_mg

BLOCK_ROWS = 1 << 18

_CHUNK_ROWS = 1 << 16  # Of the source, so that temporary arrays stay in the CPU's cache.
_ANTI_ALIAS_HZ = 45
_DENSITY_RADIUS_STEPS = 4 * GRID_RATE_HZ
_MIN_SAMPLED_STEPS_IN_RADIUS = GRID_RATE_HZ


@dataclass(frozen=True, eq=False)
class GridIntervals:
    """The half-open intervals of the grid that have samples, in steps from `start_ms`."""

    start_ms: int
    start_steps: NDArray[np.int64]
    end_steps: NDArray[np.int64]
    sparse_step_count: int  # Steps that were dropped because of a low sample density.

    def clip_to(self, start_ms: int, end_ms: int) -> GridIntervals:
        """Return the steps whose times are in the half-open range."""
        low, high = (math.ceil((time_ms - self.start_ms) / GRID_STEP_MS) for time_ms in (start_ms, end_ms))
        return replace(self, start_steps=self.start_steps.clip(low, high), end_steps=self.end_steps.clip(low, high))


def find_common_intervals(sensors: Sequence[SensorSignal], excluded_ms: IntervalArray) -> GridIntervals:
    """Intersect the runs of `sensors`, and drop `excluded_ms` and sparse intervals."""
    runs_ms = subtract_intervals(sensors[0].clock.runs_ms, excluded_ms)
    for sensor in sensors[1:]:
        runs_ms = find_overlaps(runs_ms, sensor.clock.runs_ms)
    if not len(runs_ms):
        raise RefusedError("Content: no time has valid samples. All values are zero, or the sensors are defective.")
    bounds_ms = runs_ms.T
    start_ms = round(bounds_ms[0, 0])
    bounds = np.rint((bounds_ms - start_ms) / GRID_STEP_MS).astype(np.int64)
    last_sample_ms = min(sensor.clock.runs_ms[-1, 1] - sensor.clock.period_ms for sensor in sensors)
    bounds[1] = bounds[1].clip(max=math.floor((last_sample_ms - start_ms) / GRID_STEP_MS + 0.01) + 1)
    bounds[1, 0] = max(bounds[1, 0], 1)
    bounds = bounds[:, bounds[0] < bounds[1]]
    is_sparse = _find_sparse_intervals(bounds[0], bounds[1])
    sparse_step_count = int((bounds[1] - bounds[0])[is_sparse].sum())
    start_steps, end_steps = bounds[:, ~is_sparse]
    offset = int(start_steps[0])
    return GridIntervals(start_ms + offset * GRID_STEP_MS, start_steps - offset, end_steps - offset, sparse_step_count)


def _find_sparse_intervals(start_steps: NDArray[np.int64], end_steps: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Flag intervals with a low sample density, where interpolation would create spurious motion."""
    lengths = end_steps - start_steps
    edges = np.c_[start_steps, end_steps].ravel()
    cumulative_steps = np.c_[lengths.cumsum() - lengths, lengths.cumsum()].ravel()
    window_starts = np.interp(start_steps - _DENSITY_RADIUS_STEPS, edges, cumulative_steps)
    window_ends = np.interp(end_steps + _DENSITY_RADIUS_STEPS, edges, cumulative_steps)
    is_sparse = window_ends - window_starts < _MIN_SAMPLED_STEPS_IN_RADIUS
    # If all intervals are sparse, keep them, so that a contract reports the cause.
    return np.asarray(is_sparse & ~is_sparse.all())


def iter_resampled_blocks(
    sensors: Sequence[SensorSignal], intervals: GridIntervals, calibration: Calibration | None, block_rows: int
) -> Iterator[Recording]:
    """Calibrate and resample `sensors` over `intervals`, in blocks of `block_rows` rows."""
    end_rows = np.cumsum(intervals.end_steps - intervals.start_steps)
    row_count = int(end_rows[-1])
    for start_row in range(0, row_count, block_rows):
        end_row = min(start_row + block_rows, row_count)
        first_index, last_index = np.searchsorted(end_rows, [start_row, end_row - 1], side="right")
        indices = slice(first_index, last_index + 1)
        lengths = np.diff(end_rows[indices].clip(max=end_row), prepend=start_row)
        steps = np.repeat(intervals.end_steps[indices] - end_rows[indices], lengths) + np.arange(start_row, end_row)
        time_ms = intervals.start_ms + steps * GRID_STEP_MS
        channels = np.empty((len(sensors), 3, len(time_ms)), np.float32)
        enmo_mg = np.empty(len(time_ms), np.float32)
        for sensor, output in zip(sensors, channels, strict=True):
            for rows, values, positions in _iter_source_chunks(sensor, time_ms):
                if sensor is sensors[0]:
                    values = calibration.apply_to(values) if calibration else values
                    enmo_mg[rows] = compute_enmo_mg(values).take((positions + 0.5).astype(np.intp), mode="clip")
                output[:, rows] = _interpolate_values(values, positions, sensor.clock.rate_hz)
        yield Recording(time_ms, channels.reshape(-1, len(time_ms)).T, enmo_mg)


def _iter_source_chunks(
    sensor: SensorSignal, time_ms: NDArray[np.int64]
) -> Iterator[tuple[slice, NDArray[np.float32], NDArray[np.float64]]]:
    """Yield a part of `time_ms`, the source rows around it, and its fractional positions in those rows."""
    margin = math.ceil(max(sensor.clock.rate_hz, GRID_RATE_HZ))  # Rows within which the filter transients decay.
    positions = sensor.clock.interpolate_rows(time_ms)
    # Chunks are bounded in source rows, which a high rate or an exclusion makes more than the grid's.
    edges = np.searchsorted(positions, np.arange(positions[0], positions[-1] + 1, _CHUNK_ROWS))
    for rows in itertools.starmap(slice, itertools.pairwise(np.unique(np.append(edges, len(positions))))):
        start_row = max(int(positions[rows][0]) - margin, 0)
        yield rows, sensor.read_values(start_row, int(positions[rows][-1]) + margin), positions[rows] - start_row


def _interpolate_values(
    source_values: NDArray[np.float32], positions: NDArray[np.float64], rate_hz: float
) -> NDArray[np.float32]:
    """Return the values at the fractional rows `positions`, with shape (3, len(positions))."""
    values, upsampling_factor = _limit_bandwidth(source_values, rate_hz)
    positions = positions * upsampling_factor
    indices = positions.astype(np.intp)
    left_values = values.take(indices, axis=1, mode="clip")
    right_values = values.take(indices + 1, axis=1, mode="clip")
    return np.asarray(left_values + (right_values - left_values) * (positions - indices).astype(np.float32))


def _limit_bandwidth(values: NDArray[np.float32], rate_hz: float) -> tuple[NDArray[np.float32], int]:
    """Upsample or low-pass `values` for linear interpolation. Also return the upsampling factor."""
    ratio = rate_hz / GRID_RATE_HZ
    if 0.9 <= ratio <= 1.1:
        return np.ascontiguousarray(values), 1
    from scipy import signal  # Slow to import, and most devices do not need it.

    if ratio < 1:
        upsampling_factor = math.ceil(0.95 / ratio)
        return signal.resample_poly(values, upsampling_factor, 1, axis=1, padtype="edge"), upsampling_factor
    sections = signal.butter(8, _ANTI_ALIAS_HZ, fs=rate_hz, output="sos")
    return signal.sosfiltfilt(sections, values, padlen=min(27, values.shape[1] - 1)).astype(np.float32), 1
