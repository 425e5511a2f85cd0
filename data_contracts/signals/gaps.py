"""Gap handling: short gaps are interpolated, and long gaps split a recording into stretches."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from data_contracts.signals.recording import GRID_STEP_MS, MAX_INTERPOLATED_GAP_MS, Recording

_BLOCK_ROWS = 1 << 16
_MAX_STEP_MS = MAX_INTERPOLATED_GAP_MS + GRID_STEP_MS  # Between two samples of one stretch.


def iter_interpolated_stretches(recording: Recording) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Yield each stretch's start in Unix ms and its samples, shape (samples, channels), with gaps interpolated."""
    boundaries = np.flatnonzero(np.diff(recording.time_ms) > _MAX_STEP_MS) + 1
    for start_index, end_index in itertools.pairwise([0, *boundaries, len(recording.time_ms)]):
        time_ms = recording.time_ms[start_index:end_index]
        samples = recording.samples[start_index:end_index]
        if time_ms[-1] - time_ms[0] > (len(time_ms) - 1) * GRID_STEP_MS:
            samples = _interpolate_gaps(time_ms, samples)
        yield int(time_ms[0]), samples


def iter_interpolated_blocks(blocks: Iterable[Recording]) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """Like `iter_interpolated_stretches`, for consecutive blocks. The parts of one stretch are contiguous in time."""
    previous: Recording | None = None
    for block in (block for block in blocks if len(block.time_ms)):
        if previous and GRID_STEP_MS < block.time_ms[0] - previous.time_ms[-1] <= _MAX_STEP_MS:
            time_ms = np.array([previous.time_ms[-1], block.time_ms[0]])
            samples = _interpolate_gaps(time_ms, np.stack([previous.samples[-1], block.samples[0]]))
            yield int(time_ms[0]) + GRID_STEP_MS, samples[1:-1]
        yield from iter_interpolated_stretches(block)
        previous = block


def _interpolate_gaps(time_ms: NDArray[np.int64], samples: NDArray[np.float32]) -> NDArray[np.float32]:
    output = np.empty(((time_ms[-1] - time_ms[0]) // GRID_STEP_MS + 1, samples.shape[1]), np.float32, order="F")
    for start_index in range(0, len(time_ms), _BLOCK_ROWS):
        block = slice(start_index, start_index + _BLOCK_ROWS + 1)
        rows = (time_ms[block] - time_ms[0]) // GRID_STEP_MS
        for output_channel, channel in zip(output.T, samples[block].T, strict=True):
            output_channel[rows[0] : rows[-1] + 1] = np.interp(np.arange(rows[0], rows[-1] + 1), rows, channel)
    return output


def find_sampled_intervals_ms(recording: Recording) -> NDArray[np.int64]:
    """Return the start and exclusive end of each interval without a gap, in Unix ms, with shape (intervals, 2)."""
    is_gap = np.diff(recording.time_ms) > GRID_STEP_MS
    ends_ms = recording.time_ms[np.append(is_gap, True)] + GRID_STEP_MS
    return np.stack([recording.time_ms[np.append(True, is_gap)], ends_ms], axis=1)


def compute_coverage(intervals_ms: NDArray[np.int64], start_ms: int, end_ms: int) -> float:
    """Compute the fraction of [`start_ms`, `end_ms`) that the sorted `intervals_ms`, shape (intervals, 2), cover."""
    rows = slice(bisect.bisect(intervals_ms[:, 1], start_ms), bisect.bisect(intervals_ms[:, 0], end_ms))
    return float(np.diff(intervals_ms[rows].clip(start_ms, end_ms)).sum() / (end_ms - start_ms))
