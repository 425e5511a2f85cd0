"""The inputs and results of the stages: ids, paths and table rows, never sample arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from data_contracts.schemas import RecordRow
from tasks.execution.sizing import estimate_sample_count
from tasks.execution.summary import FileError
from tasks.lake.file_versions import LedgerRow, PendingFile, Reason, is_accepted, reject_row
from tasks.lake.snapshot import LakeSnapshot
from tasks.timeline.change_plan import ChangePlan
from tasks.timeline.intervals import Interval
from tasks.timeline.recordings import InferenceUnit, RecordingInfo
from tasks.timeline.user_history import UserHistory


@dataclass(frozen=True)
class Batch:
    """What one commit publishes. Ingestion turns `pending_files` into `ingested_rows`."""

    pending_files: Sequence[PendingFile] = ()
    ingested_rows: Sequence[LedgerRow] = ()
    deleted_uris: Collection[str] = ()
    outdated_recordings: Sequence[RecordingInfo] = ()  # To recompute with the run's model and policy.
    withdrawn_recording_ids: Collection[str] = ()

    def estimate_sample_counts(self) -> list[float]:
        """Estimate the length of each file and recording that the batch computes."""
        return [*map(estimate_sample_count, self.pending_files), *(r.sample_count for r in self.outdated_recordings)]


@dataclass(frozen=True)
class BatchPlan:
    """What a batch changes, as of `snapshot`."""

    snapshot: LakeSnapshot
    changes: ChangePlan
    histories: Sequence[UserHistory]


@dataclass(frozen=True)
class StageFailure:
    """An error in one inference unit, or, with no `unit`, in decoding one user's change."""

    user_id: str
    reason: Reason
    unit: InferenceUnit | None = None


@dataclass(frozen=True)
class DecodedInterval:
    """One user's records that start within `interval`. They replace the stored ones that do."""

    interval: Interval
    records: Sequence[RecordRow]
    read_interval: Interval  # `records` are valid while this interval holds exactly `input_recordings`.
    input_recordings: Sequence[RecordingInfo]
    preserved_recording_ids: Collection[str]  # These cannot be decoded again, and keep their records.
    capped_record_count: int  # Dropped by the policy's `top_k`.


@dataclass(frozen=True, eq=False)
class MeasuredMinutes:
    """One user's minutes of the UTC `days`. They are valid while those days depend on exactly `input_recordings`."""

    days: Sequence[int]
    rows: pl.DataFrame
    input_recordings: Sequence[RecordingInfo]


@dataclass(frozen=True)
class DecodeResult:
    """The result of TRL for one user, which is one of `intervals`, `missing_units` and `failure`."""

    user_id: str
    intervals: Sequence[DecodedInterval] = ()
    missing_units: Sequence[InferenceUnit] = ()  # Adjacent recordings that a workout reaches into.
    failure: StageFailure | None = None
    minutes: MeasuredMinutes | None = None  # Set by the measure stage.


def exclude_failures(batch: Batch, failures: Sequence[StageFailure]) -> tuple[Batch, list[FileError]]:
    """Fail the files and recordings that `failures` belong to. The returned batch always has less to compute.

    A failure in a recording outside the batch is attributed to the same user's part of the batch, or else to all of it.

    Returns:
        The batch, and the errors that have no ledger row.
    """
    file_recordings = [RecordingInfo.from_ledger_row(row) if is_accepted(row) else None for row in batch.ingested_rows]
    recordings = [*filter(None, file_recordings), *batch.outdated_recordings]
    if not recordings:
        errors = [FileError(f"user {failure.user_id}", failure.reason.text) for failure in failures]
        return Batch(ingested_rows=batch.ingested_rows), errors
    reasons: dict[RecordingInfo | None, Reason] = {}
    # A recording's own failure explains those of its tiles, so it goes first and they add none.
    for failure in sorted(failures, key=lambda failure: not failure.unit or bool(failure.unit.tile)):
        in_unit = [recording for recording in recordings if failure.unit and recording in failure.unit.recordings]
        of_user = [recording for recording in recordings if recording.user_id == failure.user_id]
        if not reasons.keys() & set(in_unit):
            reasons |= dict.fromkeys(in_unit or of_user or recordings, failure.reason)
    rows = [
        reject_row(row, reasons[recording]) if recording in reasons else row
        for row, recording in zip(batch.ingested_rows, file_recordings, strict=True)
    ]
    outdated = [recording for recording in batch.outdated_recordings if recording not in reasons]
    errors = [
        FileError(f"recording {r.recording_id}", reasons[r].text) for r in batch.outdated_recordings if r in reasons
    ]
    # Deletions wait for the next run, since a failed file may be the new name of a deleted one.
    return Batch(ingested_rows=rows, outdated_recordings=outdated), errors
