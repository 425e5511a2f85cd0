"""From the model's records and the corrections to the rows of `activity_records`."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from data_contracts.schemas import RECORDINGS, RecordRow
from data_contracts.timing.unix_time import from_unix_ms
from tasks.activity.artifacts import ArtifactStore
from tasks.activity.measuring import Measurer, list_resampled_recordings
from tasks.execution.summary import RunSummary
from tasks.lake.snapshot import LakeSnapshot
from tasks.storage.hashing import compute_record_id
from tasks.timeline.corrections import CorrectedRecord, has_agreement, overlay_corrections
from tasks.timeline.intervals import Interval, get_record_interval, merge_intervals
from tasks.timeline.recordings import TILE_REACH_MS, load_recording_infos
from tasks.timeline.user_history import UserHistory


def apply_corrections(
    artifacts: ArtifactStore, history: UserHistory, model_rows: Collection[RecordRow]
) -> Iterator[RecordRow]:
    """Yield what `history.published_records` become, once `model_rows` replace `history.model_records`."""
    if not history.corrections:
        yield from model_rows
        return
    measurer = Measurer(artifacts, history.timeline)
    stored = {row.record_id: row for row in history.published_records}
    resampled = [recording.interval.pad_by(TILE_REACH_MS) for recording in list_resampled_recordings(history.change)]
    # Near the horizon, the history may lack a recording that a corrected record reaches into.
    scope = history.correction_scope
    corrected_rows = set(history.published_records).difference(history.model_records)
    yield from (row for row in corrected_rows if not scope.contains_interval(get_record_interval(row)))
    for record in overlay_corrections(model_rows, history.corrections):
        if record.model_row and record.interval == get_record_interval(record.model_row):
            yield record.model_row
        elif scope.contains_interval(record.interval) and (row := _build_row(history, record)):
            # The stored metrics may be of samples that have since expired.
            if row.record_id in stored and not record.interval.select_overlapping(resampled):
                yield replace(row, coverage=stored[row.record_id].coverage, metrics=stored[row.record_id].metrics)
            else:
                yield measurer.add_metrics(replace(row, coverage=measurer.compute_coverage(record.interval)))


def count_agreements(snapshot: LakeSnapshot, history: UserHistory, model_rows: Collection[RecordRow]) -> RunSummary:
    """Count the corrections that start in the recomputed recordings, and those that the model agrees with."""
    recomputed = merge_intervals(recording.interval for recording in history.change.computed)
    earlier = _read_intervals_before_horizon(snapshot, history) if history.corrections else []
    summary = RunSummary()
    by_id = sorted(history.corrections, key=lambda part: part.correction_id)
    for _, group in itertools.groupby(by_id, lambda part: part.correction_id):
        parts = list(group)
        # The first recording decides which batch counts a correction. That of a long `none` can precede the horizon.
        if any(part.interval.select_overlapping(earlier) for part in parts):
            continue
        recordings = [recording for part in parts for recording in history.timeline.find_overlapping(part.interval)]
        if recordings and recordings[0] in history.change.computed:
            parts = [
                replace(part, interval=interval.clip_to(part.interval))
                for part in parts
                for interval in part.interval.select_overlapping(recomputed)
            ]
            summary += RunSummary(
                correction_count=1,
                agreed_correction_count=int(has_agreement(parts, model_rows)),
                previously_agreed_correction_count=int(has_agreement(parts, history.model_records)),
            )
    return summary


def _read_intervals_before_horizon(snapshot: LakeSnapshot, history: UserHistory) -> list[Interval]:
    """Read the intervals of the user's recordings that end too early for `history.timeline`."""
    is_earlier = pl.col("end_time") < from_unix_ms(history.horizon.start_ms)
    rows = snapshot.scan_table(RECORDINGS).filter(is_earlier, user_id=history.change.user_id)
    return [recording.interval for recording in load_recording_infos(rows.drop("quarter_hours").collect())]


def _build_row(history: UserHistory, record: CorrectedRecord) -> RecordRow | None:
    """Build the row without its coverage and metrics. Returns None for a correction that no recording overlaps."""
    user_id = history.change.user_id
    record_id = compute_record_id(user_id, record.activity, *record.interval)
    start_time, end_time = map(from_unix_ms, record.interval)
    duration_s = record.interval.duration_ms / 1000
    if record.model_row:
        return replace(
            record.model_row, record_id=record_id, start_time=start_time, end_time=end_time, duration_s=duration_s
        )
    if not (record.corrected_at and (recordings := history.timeline.find_overlapping(record.interval))):
        return None
    owner = max(recordings, key=lambda r: (-max(r.interval.start_ms, record.interval.start_ms), r.overlap_priority))
    return RecordRow(
        record_id=record_id,
        recording_id=owner.recording_id,
        user_id=user_id,
        activity=record.activity,
        start_time=start_time,
        end_time=end_time,
        duration_s=duration_s,
        confidence=1.0,
        coverage=0.0,
        model_id=None,
        policy_id=None,
        flow_run_id=None,
        processed_at=record.corrected_at,
        origin="correction",
    )
