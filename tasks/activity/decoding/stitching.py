"""Load the stored posteriors and motion of adjacent recordings as one series."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hls_models import Series
from hls_models.decoding.stitching import SeriesSlice, build_slices, stitch_slices
from tasks.activity.artifacts import ArtifactStore
from tasks.lake.array_store import SeriesReader
from tasks.timeline.intervals import Interval
from tasks.timeline.motion_priority import find_motion_intervals
from tasks.timeline.recordings import MAX_STITCH_GAP_MS, InferenceUnit, RecordingInfo, Timeline, has_overlap


@dataclass(frozen=True)
class StitchedSeries:
    """`fused` and `motion` have one paged series per joint stretch."""

    slices: dict[RecordingInfo, list[SeriesSlice]]
    layers: list[tuple[RecordingInfo, SeriesSlice]]  # Where they overlap, the later one owns the time.
    fused: list[Series]
    motion: list[Series]

    def find_owner(self, time_ms: int) -> RecordingInfo:
        """Return the recording that owns `time_ms`, or else the nearest one."""
        first_ms, last_ms = self._layer_bounds_ms
        distances_ms = np.maximum(first_ms - time_ms, time_ms - last_ms).clip(0)
        return self.layers[-1 - int(distances_ms[::-1].argmin())][0]

    @functools.cached_property
    def _layer_bounds_ms(self) -> NDArray[np.int64]:
        return np.array([(layer.first_ms, layer.last_ms) for _, layer in self.layers]).T


def list_required_units(
    artifacts: ArtifactStore, timeline: Timeline, recordings: Sequence[RecordingInfo]
) -> list[InferenceUnit]:
    """List the units of `recordings`, lowest priority first, and then their tiles that can still be computed."""
    units = timeline.list_units(sorted(recordings, key=lambda recording: recording.overlap_priority))
    return [unit for unit in units if not unit.tile or artifacts.is_computable(unit)]


def load_stitched_series(artifacts: ArtifactStore, units: Sequence[InferenceUnit]) -> StitchedSeries:
    """Open the output of `list_required_units`, all of which must have been inferred."""
    reader = SeriesReader()
    slices = {unit.recordings[0]: _load_slices(reader, artifacts, unit) for unit in units if not unit.tile}
    layers = [(recording, series_slice) for recording in slices for series_slice in slices[recording]]
    if has_overlap(slices):
        layers += [
            (recording, replace(series_slice, first_ms=interval.start_ms, last_ms=interval.end_ms - 1))
            for recording, series_slice in layers
            if any(other != recording and other.interval.overlaps_with(get_interval(series_slice)) for other in slices)
            for interval in find_motion_intervals(series_slice.motion)
        ]
    tiles = [series_slice for unit in units if unit.tile for series_slice in _load_slices(reader, artifacts, unit)]
    return StitchedSeries(slices, layers, *stitch_slices([layer for _, layer in layers], tiles, MAX_STITCH_GAP_MS))


def get_interval(series_slice: SeriesSlice) -> Interval:
    return Interval(series_slice.first_ms, series_slice.last_ms + 1)


def _load_slices(reader: SeriesReader, artifacts: ArtifactStore, unit: InferenceUnit) -> list[SeriesSlice]:
    bounds_ms = (unit.tile.start_ms, unit.tile.end_ms - 1) if unit.tile else None
    fused = reader.open_series(artifacts.get_fused_path(unit))
    return build_slices(fused, reader.open_series(artifacts.get_motion_path(unit)), bounds_ms)
