"""Stitching of one wearer's adjacent recordings, so that an activity across their boundary decodes as one record."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hls_models.core.paging import RowReader, SeriesGrid, build_paged_series
from hls_models.core.series import SAMPLE_STEP_MS, Series

_STEP_MS = 1000
_PHASE_MS = 500  # A stitched posterior has one row at the center of each wall-clock second.


@dataclass(frozen=True, eq=False)
class SeriesSlice:
    """The fused posterior and motion of one stretch, restricted to the closed interval [`first_ms`, `last_ms`]."""

    fused: Series
    motion: Series
    first_ms: int
    last_ms: int

    @property
    def is_second_aligned(self) -> bool:
        """Whether `fused` is on the grid of a stitched posterior. If it is not, stitching resamples every row."""
        return self.fused.start_ms % _STEP_MS == _PHASE_MS


@dataclass(frozen=True)
class _Layer:
    """One source's values for rows `start_index:end_index` of a stitched series."""

    start_index: int
    end_index: int
    read_rows: RowReader  # Takes indices of the stitched series.


def build_slices(
    fused: Sequence[Series], motion: Sequence[Series], span: tuple[int, int] | None = None
) -> list[SeriesSlice]:
    """Return one slice per stretch, clipped to the closed interval `span` in ms. Empty slices are omitted."""
    slices = [
        SeriesSlice(posterior, magnitude, magnitude.start_ms, magnitude.last_ms)
        for posterior, magnitude in zip(fused, motion, strict=True)
    ]
    if not span:
        return slices
    clipped = (
        replace(source, first_ms=max(source.first_ms, span[0]), last_ms=min(source.last_ms, span[1]))
        for source in slices
    )
    return [source for source in clipped if source.first_ms <= source.last_ms]


def stitch_slices(
    stretches: Sequence[SeriesSlice], boundary_tiles: Sequence[SeriesSlice], max_gap_ms: int
) -> tuple[list[Series], list[Series]]:
    """Stitch the stretches that are at most `max_gap_ms` apart. An isolated stretch is returned unchanged.

    Args:
        stretches: Slices in increasing order of priority, which selects the values where slices overlap.
        boundary_tiles: Slices that were inferred with context from both sides of a recording boundary. They take
            priority over `stretches`.
        max_gap_ms: The longest gap that is interpolated.

    Returns:
        The fused posterior and the motion of each stitched stretch, in time order. They are paged: rows are computed
        when they are read.
    """
    groups: list[list[SeriesSlice]] = []
    last_ms = 0
    for stretch in sorted(stretches, key=lambda stretch: stretch.first_ms):
        if not groups or stretch.first_ms - last_ms > max_gap_ms:
            groups.append([])
            last_ms = stretch.last_ms
        groups[-1].append(stretch)
        last_ms = max(last_ms, stretch.last_ms)
    priorities = {stretch: index for index, stretch in enumerate(stretches)}
    stitched = [_overlay_slices(sorted(group, key=priorities.__getitem__), boundary_tiles) for group in groups]
    return [fused for fused, _ in stitched], [motion for _, motion in stitched]


def _overlay_slices(stretches: Sequence[SeriesSlice], tiles: Sequence[SeriesSlice]) -> tuple[Series, Series]:
    if len(stretches) == 1:
        return stretches[0].fused, stretches[0].motion
    first_ms = min(stretch.first_ms for stretch in stretches)
    last_ms = max(stretch.last_ms for stretch in stretches)
    sources = [*stretches, *(tile for tile in tiles if tile.first_ms <= last_ms and first_ms <= tile.last_ms)]
    motion_grid = _build_grid(round(first_ms / SAMPLE_STEP_MS) * SAMPLE_STEP_MS, last_ms, SAMPLE_STEP_MS)
    motion = _overlay_layers([_build_motion_layer(source, motion_grid) for source in sources], motion_grid, width=1)

    sources = [source for source in sources if len(source.fused)]
    if not sources:
        return stretches[0].fused, motion
    start_ms = max(min(source.fused.start_ms for source in sources), motion.start_ms)
    start_ms += (_PHASE_MS - start_ms) % _STEP_MS
    grid = _build_grid(start_ms, min(max(source.fused.last_ms for source in sources), motion.last_ms), _STEP_MS)
    layers = [
        _Layer(*_find_covered_rows(source, grid), functools.partial(_resample_rows, source.fused, grid))
        for source in sources
    ]
    return _overlay_layers(layers, grid, sources[0].fused.values.shape[1]), motion


def _build_grid(start_ms: int, last_ms: int, step_ms: int) -> SeriesGrid:
    return SeriesGrid(max((last_ms - start_ms) // step_ms + 1, 0), start_ms, step_ms)


def _find_covered_rows(source: SeriesSlice, grid: SeriesGrid) -> tuple[int, int]:
    start_index = max(-((grid.start_ms - source.first_ms) // grid.step_ms), 0)
    return start_index, min((source.last_ms - grid.start_ms) // grid.step_ms + 1, grid.length)


def _build_motion_layer(source: SeriesSlice, grid: SeriesGrid) -> _Layer:
    offset = round((source.motion.start_ms - grid.start_ms) / SAMPLE_STEP_MS)
    start_index, end_index = _find_covered_rows(source, grid)
    return _Layer(
        max(start_index, offset),
        min(end_index, offset + len(source.motion)),
        lambda start, end: source.motion.values[start - offset : end - offset],
    )


def _resample_rows(series: Series, grid: SeriesGrid, start_index: int, end_index: int) -> NDArray[np.float32]:
    """Interpolate `series` linearly at the times of rows `start_index:end_index` of `grid`."""
    time_ms = grid.start_ms + grid.step_ms * np.arange(start_index, end_index)
    first_index, last_index = ((time_ms[[0, -1]] - series.start_ms) // series.step_ms).clip(0, len(series) - 1).tolist()
    source = replace(series, values=series.values[first_index : last_index + 2])
    source_ms = source.time_ms + first_index * series.step_ms
    return np.stack([np.interp(time_ms, source_ms, column) for column in source.values.T], axis=1, dtype=np.float32)


def _overlay_layers(layers: Sequence[_Layer], grid: SeriesGrid, width: int) -> Series:
    """Each row is that of the last layer that covers it, or else interpolated. Without any, the series is empty."""
    layers = [layer for layer in layers if layer.start_index < layer.end_index]
    starts = np.array([layer.start_index for layer in layers])
    ends = np.array([layer.end_index for layer in layers])

    def read_rows(start_index: int, end_index: int) -> NDArray[np.float32]:
        # Extend the range to the nearest covered rows, between which a gap at its edge is interpolated.
        first_index = int(np.minimum(ends[starts <= start_index] - 1, start_index).max(initial=0))
        stop_index = int(np.maximum(starts[ends >= end_index] + 1, end_index).min(initial=grid.length))
        values = np.full((stop_index - first_index, width), np.nan, np.float32)
        for layer_index in np.flatnonzero((starts < stop_index) & (first_index < ends)):
            layer = layers[layer_index]
            start = max(layer.start_index, first_index)
            end = min(layer.end_index, stop_index)
            values[start - first_index : end - first_index] = layer.read_rows(start, end)
        return _interpolate_gaps(values)[start_index - first_index : end_index - first_index]

    return build_paged_series(read_rows, grid if layers else grid._replace(length=0), width)


def _interpolate_gaps(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Fill NaN rows in place by linear interpolation."""
    if len(missing := np.flatnonzero(np.isnan(values[:, 0]))):
        neighbors = np.setdiff1d(np.concatenate([missing - 1, missing + 1]).clip(0, len(values) - 1), missing)
        for column in values.T:
            column[missing] = np.interp(missing, neighbors, column[neighbors])
    return values
