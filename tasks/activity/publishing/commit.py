"""Publish: commit a batch's records, recordings and ledger rows, with optimistic concurrency control."""

from collections import Counter
from collections.abc import Sequence, Set
from datetime import UTC, datetime
from typing import Any

from data_contracts.errors import HlsHarError
from data_contracts.schemas import METRIC_COLUMNS, RecordRow, serialize_metrics
from data_contracts.signals.recording import GRID_RATE_HZ
from data_contracts.timing.unix_time import from_unix_ms
from tasks.activity.batch import Batch, BatchPlan, DecodeResult
from tasks.activity.context import RunContext
from tasks.activity.measuring import list_minute_inputs
from tasks.activity.planning import plan_batch
from tasks.activity.publishing.corrected_records import apply_corrections, count_agreements
from tasks.activity.publishing.local_dates import DatingSettings
from tasks.activity.publishing.record_diff import count_record_changes
from tasks.activity.publishing.record_tables import RecordSets, build_record_replacements, read_recording_rows
from tasks.activity.publishing.record_updates import update_records
from tasks.execution.summary import FileError, RunSummary
from tasks.lake import ledger
from tasks.lake.file_versions import Accepted, LedgerRow
from tasks.lake.queries import find_unknown_users
from tasks.lake.saved_options import read_saved_options
from tasks.lake.transaction import open_transaction
from tasks.metrics.seconds import METRICS_VERSION, UNMEASURABLE_VERSION
from tasks.timeline.recordings import InferenceUnit
from tasks.timeline.user_history import UserHistory

MIXED_POLICY_ID = "mixed"


class CommitConflictError(HlsHarError):
    """A concurrent run has changed the recordings that a batch was decoded with."""

    code = "commit_conflict"


def publish_batch(context: RunContext, batch: Batch, plan: BatchPlan, results: Sequence[DecodeResult]) -> RunSummary:
    """Commit `results`. Raises `CommitConflictError`, having written nothing, if they are no longer valid."""
    results_by_user = {result.user_id: result for result in results}
    decoded = {result.user_id: result.intervals for result in results}
    with open_transaction(context.lake, plan.snapshot) as transaction:
        # A retry of this function finds the snapshot advanced by its own earlier commit.
        if transaction.snapshot is not plan.snapshot or plan.snapshot.is_modified:
            decoded_changes = set(plan.changes.timeline_changes)
            plan = plan_batch(transaction.snapshot, batch)
            for history in plan.histories:
                if history.change not in decoded_changes or not _is_valid(
                    results_by_user[history.change.user_id], history
                ):
                    raise CommitConflictError(f"Another run changed the recordings of {history.change.user_id!r}.")
        before = RecordSets.from_histories(plan.histories)
        updates = [
            (history, update_records(context.artifacts, history, decoded[history.change.user_id]))
            for history in plan.histories
        ]
        model_rows = frozenset(row for _, rows in updates for row in rows)
        summary = _summarize_ledger_rows(plan) + _summarize_records(context, plan, before.model, model_rows)
        intervals = (interval for history in plan.histories for interval in decoded[history.change.user_id])
        summary += RunSummary(capped_record_count=sum(interval.capped_record_count for interval in intervals))
        if context.is_dry_run:
            return sum((count_agreements(plan.snapshot, *update) for update in updates), summary)
        replacements = []
        if plan.histories:
            published_rows = (row for update in updates for row in apply_corrections(context.artifacts, *update))
            planned_results = (results_by_user[history.change.user_id] for history in plan.histories)
            replacements = build_record_replacements(
                plan.snapshot,
                DatingSettings(context.reader.zones, read_saved_options(context.lake).thresholds),
                before,
                RecordSets(model_rows, frozenset(published_rows)),
                _build_recording_rows(context, plan, before.model ^ model_rows),
                {result.user_id: result.minutes for result in planned_results if result.minutes},
            )
        transaction.replace_rows(*replacements, ledger.build_replacement(plan.changes.ledger_rows))
    return summary


def publish_ledger_rows(context: RunContext, rejected_rows: Sequence[LedgerRow]) -> RunSummary:
    """Commit rows that change no recording."""
    with open_transaction(context.lake) as transaction:
        plan = plan_batch(transaction.snapshot, Batch(ingested_rows=rejected_rows))
        if not context.is_dry_run:
            transaction.replace_rows(ledger.build_replacement(plan.changes.ledger_rows))
    return _summarize_ledger_rows(plan)


def _is_valid(result: DecodeResult, history: UserHistory) -> bool:
    """Return whether `history` has the recordings that `result` was computed from."""
    timeline = history.timeline
    if result.minutes and list_minute_inputs(timeline, result.minutes.days) != result.minutes.input_recordings:
        return False
    return all(timeline.find_overlapping(part.read_interval) == part.input_recordings for part in result.intervals)


def _summarize_ledger_rows(plan: BatchPlan) -> RunSummary:
    rows = [row for row in plan.changes.ledger_rows if row.is_latest and not row.is_deleted]
    errors = [(row.status, FileError(row.file.source_uri, row.reason.text)) for row in rows if row.reason]
    selected_uris = {version.file.source_uri for version in plan.changes.selected_versions}
    return RunSummary(
        processed_count=len(plan.changes.selected_versions),
        # A new file has the status removed if it is a copy of a withdrawn recording.
        duplicate_count=sum(row.status == "duplicate" or (row.status == "removed" and row.file.is_new) for row in rows),
        # Touched, or read again with the same result.
        unchanged_count=sum(not row.reason and row.file.source_uri not in selected_uris for row in rows),
        quarantined=tuple(error for status, error in errors if status == "quarantined"),
        failed=tuple(error for status, error in errors if status == "failed"),
        new_count=sum(row.file.is_new for row in rows),
        new_rejected_count=sum(row.file.is_new and row.status == "quarantined" for row in rows),
    )


def _summarize_records(
    context: RunContext, plan: BatchPlan, before: Set[RecordRow], after: Set[RecordRow]
) -> RunSummary:
    versions = plan.changes.selected_versions
    computed = [recording for change in plan.changes.timeline_changes for recording in change.computed]
    changes = count_record_changes(before - after, after - before)
    return RunSummary(
        updated_recording_count=len(computed) - len(versions),
        recorded_hours=sum(recording.sample_count for recording in computed) / GRID_RATE_HZ / 3600,
        published_record_count=len(after - before),
        removed_record_count=sum(count for (_, change), count in changes.items() if change == "removed"),
        new_user_ids=tuple(find_unknown_users(plan.snapshot, {str(version.file.user_id) for version in versions})),
        record_changes=_count_dry_run_changes(plan, before, after) if context.is_dry_run else Counter(),
    )


def _count_dry_run_changes(plan: BatchPlan, before: Set[RecordRow], after: Set[RecordRow]) -> Counter[tuple[str, str]]:
    """Count the batch's own recordings only, because a later batch counts the adjacent ones."""
    recording_ids = {key for change in plan.changes.timeline_changes for key in change.recording_ids}
    return count_record_changes(
        *([row for row in rows if row.recording_id in recording_ids] for rows in (before, after))
    )


def _build_recording_rows(
    context: RunContext, plan: BatchPlan, changed_rows: Set[RecordRow]
) -> dict[str, dict[str, Any] | None]:
    """Return the row of each recording that the batch or `changed_rows` touch, or None if it is removed."""
    changes = plan.changes.timeline_changes
    computed = {recording.recording_id: recording for change in changes for recording in change.computed}
    removed_ids = {key for change in changes for key in change.recording_ids} - computed.keys()
    recordings = {
        version.result.recording_id: _build_recording_row(version) for version in plan.changes.selected_versions
    }
    touched_ids = {*computed, *(row.recording_id for row in changed_rows)}
    recordings |= read_recording_rows(plan.snapshot, touched_ids - recordings.keys() - removed_ids)
    model_columns = context.artifacts.model_version.to_row()
    run_columns = {
        "precision": context.runtime.precision,
        "flow_run_id": context.flow_run_id,
        "processed_at": datetime.now(UTC),
    }
    for recording_id, row in recordings.items():
        if recording_id in computed:
            is_measured = context.artifacts.get_seconds_path(InferenceUnit((computed[recording_id],))).is_file()
            row |= model_columns | run_columns
            row["metrics_version"] = METRICS_VERSION if is_measured else UNMEASURABLE_VERSION
        elif not model_columns.items() <= row.items():
            row["policy_id"] = MIXED_POLICY_ID  # So that any backfill recomputes it, also a rollback.
    return dict.fromkeys(removed_ids) | recordings


def _build_recording_row(version: LedgerRow[Accepted]) -> dict[str, Any]:
    metrics = serialize_metrics(version.result.metrics)
    quarter_hours = [
        quarter | {"start_time": from_unix_ms(quarter["start_ms"])} for quarter in metrics["quarter_hours"]
    ]
    return {
        "recording_id": version.result.recording_id,
        "user_id": version.file.user_id,
        "source_uri": version.file.source_uri,
        "start_time": from_unix_ms(metrics["start_ms"]),
        "end_time": from_unix_ms(metrics["end_ms"]),
        "profile": version.result.profile,
        **{column: metrics[column] for column in METRIC_COLUMNS},
        "quarter_hours": quarter_hours,
        "samples_id": version.result.samples_id,
    }
