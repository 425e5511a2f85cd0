"""Measure: from stored samples to the metrics of each user's changed minutes and records, without a model."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from data_contracts.schemas import RecordRow
from data_contracts.signals.gaps import compute_coverage
from data_contracts.signals.recording import Recording
from data_contracts.timing.unix_time import DAY_MS
from tasks.activity.artifacts import ArtifactStore
from tasks.activity.batch import DecodeResult, MeasuredMinutes
from tasks.activity.context import RunContext
from tasks.activity.decoding.decoder import map_histories
from tasks.activity.tile_samples import merge_tile_samples
from tasks.lake.array_store import SampleReader, iter_recording_blocks, read_frame, write_frames
from tasks.metrics import minutes
from tasks.metrics.records import measure_record
from tasks.metrics.seconds import METRICS_VERSION, iter_seconds, merge_seconds
from tasks.timeline.intervals import Interval, get_record_interval, merge_intervals
from tasks.timeline.recordings import (
    TILE_CONTEXT_MS,
    TILE_REACH_MS,
    InferenceUnit,
    RecordingInfo,
    Timeline,
    TimelineChange,
)
from tasks.timeline.user_history import UserHistory


def measure_histories(context: RunContext, items: Sequence[tuple[UserHistory, DecodeResult]]) -> list[DecodeResult]:
    """Add the metrics to each decoded history."""
    results = {result.user_id: result for _, result in items}

    def measure_history(history: UserHistory) -> DecodeResult:
        return _measure_history(context.artifacts, history, results[history.change.user_id])

    return map_histories(context, "Measure", measure_history, [history for history, _ in items])


def list_minute_inputs(timeline: Timeline, days: Sequence[int]) -> list[RecordingInfo]:
    """List the recordings that the minutes of the UTC `days` depend on."""
    intervals = (minutes.get_day_interval(day).pad_by(minutes.WEAR_CONTEXT_MS + TILE_REACH_MS) for day in days)
    return sorted({recording for interval in intervals for recording in timeline.find_overlapping(interval)})


def list_resampled_recordings(change: TimelineChange) -> list[RecordingInfo]:
    """List the recordings in whose time the metrics change. Another model or policy changes none."""
    unmeasured = [recording for recording in change.computed if recording.metrics_version != METRICS_VERSION]
    return [*unmeasured, *set(change.removed).difference(change.computed)]


def _measure_history(artifacts: ArtifactStore, history: UserHistory, result: DecodeResult) -> DecodeResult:
    change = history.change
    measurer = Measurer(artifacts, history.timeline)
    changed = list_resampled_recordings(change)
    days = minutes.list_affected_days(recording.interval for recording in changed)
    rows = minutes.compute_minutes(measurer.read_seconds, change.user_id, days)
    stored = {row.record_id: row.metrics for row in history.model_records if row.metrics.mean_enmo_mg is not None}
    changed_intervals = [recording.interval.pad_by(TILE_REACH_MS) for recording in changed]

    def add_metrics(row: RecordRow) -> RecordRow:
        # Repetitions cannot be counted again once the samples have expired.
        if row.record_id in stored and not get_record_interval(row).select_overlapping(changed_intervals):
            return replace(row, metrics=stored[row.record_id])
        return measurer.add_metrics(row)

    return replace(
        result,
        intervals=[replace(part, records=[*map(add_metrics, part.records)]) for part in result.intervals],
        minutes=MeasuredMinutes(days, rows, list_minute_inputs(history.timeline, days)),
    )


class Measurer:
    """Reads one user's metrics per second. Those that ingestion did not store are computed when first needed."""

    def __init__(self, artifacts: ArtifactStore, timeline: Timeline) -> None:
        self._artifacts = artifacts
        self._timeline = timeline
        self._sample_reader = SampleReader()
        self._ensure_seconds = functools.cache(self._store_seconds)
        # Consecutive records mostly lie in one day.
        self._read_day = functools.lru_cache(3)(self._load_day)

    def add_metrics(self, row: RecordRow) -> RecordRow:
        metrics = measure_record(row.activity, get_record_interval(row), self.read_seconds, self.read_samples)
        return replace(row, metrics=metrics)

    def compute_coverage(self, interval: Interval) -> float:
        """Compute the fraction of `interval` that has samples."""
        sampled = []
        for recording in self._timeline.find_overlapping(interval):
            # The motion file of the model that published a recording outlives its samples.
            model_id = recording.model_version.model_id if recording.model_version else None
            sampled += self._artifacts.read_sampled_intervals(recording, model_id)
        return compute_coverage(np.array(merge_intervals(sampled)), *interval)

    def read_seconds(self, interval: Interval) -> pl.DataFrame:
        """Return the seconds that start in `interval`. Time that recordings share appears once."""
        days = range(interval.start_ms // DAY_MS, interval.end_ms // DAY_MS + 1)
        seconds = pl.concat(map(self._read_day, days), rechunk=False)
        return seconds[slice(*seconds["time_ms"].search_sorted(pl.Series(list(interval)), side="left"))]

    def _load_day(self, day: int) -> pl.DataFrame:
        interval = minutes.get_day_interval(day)
        units = self._timeline.list_units(self._find_by_priority(interval.pad_by(TILE_REACH_MS)))
        # A tile comes first, because it has the samples on both sides of a join.
        units.sort(key=lambda unit: not unit.tile)
        units = [unit for unit in units if not unit.tile or unit.tile.overlaps_with(interval)]
        paths = (self._artifacts.get_seconds_path(unit) for unit in units if self._ensure_seconds(unit))
        return merge_seconds([read_frame(path, interval) for path in paths])

    def _store_seconds(self, unit: InferenceUnit) -> bool:
        """Return whether the unit's seconds are stored now. They are not if its samples expired before."""
        if (path := self._artifacts.get_seconds_path(unit)).is_file():
            return True
        if not unit.tile:
            if has_samples := (samples_path := self._artifacts.get_samples_path(unit.recordings[0])).is_file():
                write_frames(path, iter_seconds(iter_recording_blocks(samples_path)))
            return has_samples
        if samples := self._merge_samples(unit.recordings, unit.tile.pad_by(TILE_CONTEXT_MS)):
            is_in_tile = pl.col("time_ms").is_between(*unit.tile, closed="left")
            write_frames(path, [pl.concat(iter_seconds([samples])).filter(is_in_tile)])
        return samples is not None

    def read_samples(self, interval: Interval) -> Recording | None:
        """Read the samples in `interval`. Returns None if there are none, or if some have expired."""
        return self._merge_samples(self._find_by_priority(interval), interval)

    def _merge_samples(self, recordings: Sequence[RecordingInfo], interval: Interval) -> Recording | None:
        paths = [self._artifacts.get_samples_path(recording) for recording in recordings]
        if not all(path.is_file() for path in paths):
            return None
        parts = [part for path in paths if len((part := self._sample_reader.read_interval(path, interval)).time_ms)]
        return merge_tile_samples(parts) if len(parts) > 1 else next(iter(parts), None)

    def _find_by_priority(self, interval: Interval) -> list[RecordingInfo]:
        return sorted(self._timeline.find_overlapping(interval), key=lambda r: r.overlap_priority, reverse=True)
