"""Ingest and validate: from source files to samples in the lake, and a result for each file."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from blake3 import blake3

from data_contracts.devices.export_grouping import Export
from data_contracts.errors import RefusedError
from data_contracts.quality.contract import Contract, find_first_violation
from data_contracts.quality.recording_contracts import MAX_CLOCK_LEAD_MS
from data_contracts.readers.export_reader import READER_VERSION, ParsedRecording
from data_contracts.readers.tabular.size_limits import check_size_limits
from data_contracts.timing.unix_time import DAY_MS, from_unix_ms
from tasks.activity.artifacts import ArtifactStore
from tasks.activity.batch import Batch
from tasks.activity.context import RunContext
from tasks.execution.failures import describe_failure
from tasks.execution.sizing import estimate_sample_count
from tasks.lake.array_store import open_recording_writer, write_frames
from tasks.lake.attempts import Attempt
from tasks.lake.erased_users import ErasureTombstones, read_tombstones
from tasks.lake.file_versions import Accepted, LedgerRow, PendingFile, Reason, Rejected, is_accepted, reject_row
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.transaction import open_transaction
from tasks.metrics.seconds import iter_seconds
from tasks.sources.listing import is_unchanged
from tasks.storage.filesystem import parse_path
from tasks.storage.hashing import compute_content_id
from tasks.timeline.recordings import InferenceUnit, RecordingInfo

_MAX_RETRY_DELAY_MS = 100 * 365 * DAY_MS


def start_attempt(context: RunContext, batch: Batch, attempt: Attempt) -> Batch:
    """Register `attempt`. Returns `batch` without the users who were erased since discovery."""
    with open_transaction(context.lake) as transaction:
        tombstones = read_tombstones(context.lake)
        files = [file for file in batch.pending_files if file.user_id not in tombstones]
        attempt.write_marker(transaction, [] if context.is_dry_run else files)
    recordings = [recording for recording in batch.outdated_recordings if recording.user_id not in tombstones]
    return replace(batch, pending_files=files, outdated_recordings=recordings)


def ingest_files(context: RunContext, files: Sequence[PendingFile]) -> list[LedgerRow]:
    """Read `files` and store their samples. One that changes while it is read is left for the next run."""
    tombstones = read_tombstones(context.lake)
    contracts = context.build_contracts()

    def ingest_file(file: PendingFile) -> LedgerRow | None:
        if file.listing_error:
            return LedgerRow(file, Rejected(file.listing_error))
        try:
            row = _read_file(context, file, tombstones, contracts)
        except Exception as error:
            row = LedgerRow(file, Rejected(describe_failure("Ingest", error, is_last_try=context.is_last_try)))
        return row if is_unchanged(file) else None

    return list(filter(None, context.map_parallel(ingest_file, files, "Ingest", estimate_sample_count)))


def validate_rows(context: RunContext, rows: Sequence[LedgerRow]) -> list[LedgerRow]:
    """Reject the rows in which the validator, by default Great Expectations, finds a contract violation."""
    validated = {row.file.source_uri: row for row in rows}
    for profile, contracts in context.build_contracts().items():
        versions = [row for row in rows if is_accepted(row) and row.result.profile == profile]
        violations = context.execution.validator([version.result.metrics for version in versions], contracts)
        for version, violation in zip(versions, violations, strict=True):
            if violation:
                # A date in the future becomes valid by itself.
                valid_from_ms = version.result.metrics.end_ms - MAX_CLOCK_LEAD_MS
                is_future = 0 < valid_from_ms - context.started_ms < _MAX_RETRY_DELAY_MS
                retry_after = from_unix_ms(valid_from_ms) if is_future else None
                reason = Reason(ReasonCode.CONTRACT_VIOLATION, violation)
                validated[version.file.source_uri] = reject_row(version, reason, retry_after)
    return list(validated.values())


def _read_file(
    context: RunContext, file: PendingFile, tombstones: ErasureTombstones, contracts: Mapping[str, Sequence[Contract]]
) -> LedgerRow:
    export = file.export.map(parse_path)
    content_hash = None
    has_saved_start = bool(file.start and not context.reader.start and file.is_new)
    try:
        check_size_limits(text_bytes=file.size_bytes)  # Before the time that hashing would take.
        content_hash = _hash_content(export)
        parsed = replace(context.reader, start=file.start).read_export(export, str(file.user_id))
        result = _build_result(file, content_hash, parsed)
    except RefusedError as error:
        if not has_saved_start:
            return LedgerRow(file, Rejected(Reason(ReasonCode.UNREADABLE, str(error)), content_hash))
        return _read_file(context, replace(file, start=None), tombstones, contracts)
    if has_saved_start and file.start_fingerprint not in (None, result.fingerprint):
        # The path now holds another recording, which the saved start does not date.
        return _read_file(context, replace(file, start=None), tombstones, contracts)

    row = LedgerRow(file, result)
    # `validate_rows` decides what is published. This check only prevents resampling what it will reject, because
    # a wrong clock can make the grid arbitrarily large.
    is_valid = not find_first_violation(result.metrics, contracts[result.profile])
    is_required = is_valid and context.includes_time(result.metrics.start_ms) and not tombstones.has_content(result)
    # A file that changed after hashing would be stored under the wrong name.
    if is_required and is_unchanged(file):
        _store_samples(context.artifacts, RecordingInfo.from_ledger_row(row), parsed)
    return row


def _store_samples(artifacts: ArtifactStore, recording: RecordingInfo, parsed: ParsedRecording) -> None:
    """Also store the metrics per second, which saves the measure stage a pass over the samples."""
    if not (path := artifacts.get_samples_path(recording)).is_file():
        with open_recording_writer(path) as append_block:
            seconds = iter_seconds(map(append_block, parsed.iter_blocks()))
            write_frames(artifacts.get_seconds_path(InferenceUnit((recording,))), seconds)


def _build_result(file: PendingFile, content_hash: str, parsed: ParsedRecording) -> Accepted:
    metrics = parsed.measures
    profile = parsed.profile
    return Accepted(
        content_hash=content_hash,
        profile=profile.name,
        metrics=metrics,
        recording_id=compute_content_id(file.user_id, metrics.start_ms),
        samples_id=compute_content_id(
            content_hash, READER_VERSION, profile.to_json(), metrics.start_ms, metrics.end_ms
        ),
        row_digests=parsed.row_digests,
        value_digests=parsed.value_digests,
    )


def _hash_content(export: Export[Path]) -> str:
    """Hash without the time log, because one that arrives late only dates the same recording again."""
    digest: Any = blake3()  # Four times as fast as SHA-256.
    for path in replace(export, time_log=None).files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return str(digest.hexdigest())
