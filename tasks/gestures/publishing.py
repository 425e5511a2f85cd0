"""The stages of the gesture flow for one file: validate, predict and publish."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from data_contracts.errors import RefusedError
from data_contracts.schemas import FILES, GESTURE_RECORDS
from tasks.execution.config import Validator
from tasks.execution.failures import describe_failure
from tasks.execution.summary import FileError, RunSummary
from tasks.gestures.discovery import GestureConfig
from tasks.gestures.file_owners import attribute_unreadable_files, find_named_subject
from tasks.gestures.loading import SequenceFeatures, SequenceLoadResult, load_sequences
from tasks.gestures.prediction import predict_gestures
from tasks.lake import ledger, model_registry
from tasks.lake.erased_users import read_tombstones
from tasks.lake.file_versions import LedgerRow, PendingFile, Reason, Rejected
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.snapshot import LakeSnapshot
from tasks.lake.transaction import Replacement, Transaction, open_transaction
from tasks.storage.filesystem import parse_path
from tasks.storage.hashing import compute_content_id

_ERASED_FILE = RunSummary("sequences", erased_user_file_count=1)


@dataclass(frozen=True)
class Predictions:
    """A file's rows for `gesture_records`, and what its ledger row needs to know."""

    rows: pl.DataFrame
    rejections: Sequence[FileError]
    subjects: frozenset[str]


def validate_file(
    config: GestureConfig, file: PendingFile, validator: Validator, is_last_try: bool
) -> SequenceLoadResult | Reason:
    """Load the valid sequences of `file`, or return why it cannot be read."""
    if file.listing_error:
        return file.listing_error
    try:
        is_erased = read_tombstones(config.lake).__contains__
        return load_sequences(
            parse_path(file.source_uri), config.corrections, config.ensemble.task.rate_hz, is_erased, validator
        )
    except RefusedError as error:
        return Reason(ReasonCode.UNREADABLE, str(error))
    except Exception as error:
        return describe_failure("Validate", error, is_last_try=is_last_try)


def predict_file(config: GestureConfig, file: PendingFile, loaded: SequenceLoadResult) -> Predictions | Reason:
    """Predict the sequences of `file`, or return why that failed."""
    try:
        predictions = predict_gestures(loaded.sequences, config.ensemble, config.runtime)
    except Exception as error:
        return describe_failure("Predict", error, is_last_try=True)
    shared = {"source_uri": file.source_uri, "modified_at": file.modified_at, "model_id": config.bundle.model_id}
    rows = [
        prediction.to_row() | shared | _compute_ids(config, sequence)
        for sequence, prediction in zip(loaded.sequences, predictions, strict=True)
    ]
    frame = pl.DataFrame(rows, GESTURE_RECORDS.schema)
    frame = frame.with_columns(flow_run_id=pl.lit(file.flow_run_id), processed_at=datetime.now(UTC))
    return Predictions(frame, loaded.rejections, loaded.subjects)


def publish_file(config: GestureConfig, file: PendingFile, result: Predictions | Reason) -> RunSummary:
    """Commit the changed predictions of `file` together with its ledger row."""
    with open_transaction(config.lake) as transaction:
        if isinstance(result, Reason):
            return _commit_unreadable_file(transaction, config, file, result)
        return _commit_predictions(transaction, config, file, result)


def _commit_unreadable_file(
    transaction: Transaction, config: GestureConfig, file: PendingFile, reason: Reason
) -> RunSummary:
    snapshot = transaction.snapshot
    names_erased_subject = find_named_subject(file.source_uri, config.source_root, read_tombstones(config.lake))
    if not names_erased_subject:
        subjects = set(snapshot.scan_table(GESTURE_RECORDS).select("subject").unique().collect().to_series())
        state = ledger.read_latest_states(snapshot, "gesture", file.source_uri).get(file.source_uri, {})
        owner = state.get("user_id") or find_named_subject(file.source_uri, config.source_root, subjects)
        transaction.replace_rows(_build_ledger_replacement(snapshot, replace(file, user_id=owner), reason))
    errors = (FileError(file.source_uri, reason.text),)
    if reason.code.status == "failed":
        return RunSummary("sequences", failed=errors)
    return _ERASED_FILE if names_erased_subject else _summarize_rejections(file, errors, valid_count=0)


def _commit_predictions(
    transaction: Transaction, config: GestureConfig, file: PendingFile, predictions: Predictions
) -> RunSummary:
    snapshot = transaction.snapshot
    tombstones = read_tombstones(config.lake)
    subjects = {subject for subject in predictions.subjects if subject not in tombstones}
    if predictions.subjects and not subjects:  # Its path may name an erased subject.
        return _ERASED_FILE
    rows = _compare_with_stored(snapshot, predictions.rows.filter(pl.col("subject").is_in(list(subjects))))
    changed = rows.filter(~pl.col("is_older"), ~(pl.col("has_same_inputs") & pl.col("has_same_version")))
    if len(changed):
        model_registry.store_model(transaction, config.bundle, config.bundle.policy)
    reason = None
    if rejections := predictions.rejections:
        text = f"{len(rejections)} of {len(rejections) + len(rows)} sequences were rejected."
        reason = Reason(ReasonCode.INVALID_SEQUENCES, f"{text} The first: {rejections[0].reason}")
    # With one subject, the row is theirs, so that `forget` deletes it.
    owner = min(subjects) if len(subjects) == 1 else None
    file_row = _build_ledger_replacement(snapshot, replace(file, user_id=owner), reason).rows
    attributed_rows = attribute_unreadable_files(snapshot, config.source_root, subjects)
    ledger_rows = pl.concat([file_row, attributed_rows]).unique("sequence", keep="first")
    transaction.replace_rows(
        Replacement(GESTURE_RECORDS, changed["record_id"].to_list(), changed.select(*GESTURE_RECORDS.schema)),
        Replacement(FILES, ledger_rows["sequence"].to_list(), ledger_rows),
    )
    duplicate_count = len(rows.filter("is_older"))
    processed_count = len(changed.filter(~pl.col("has_same_inputs")))
    return replace(
        _summarize_rejections(file, rejections, len(rows)),
        processed_count=processed_count,
        duplicate_count=duplicate_count,
        unchanged_count=len(rows) - duplicate_count - processed_count,
    )


def _compute_ids(config: GestureConfig, sequence: SequenceFeatures) -> dict[str, str]:
    model = f"{config.bundle.model_id} {config.bundle.classes}".encode()
    return {
        "record_id": compute_content_id(sequence.subject, sequence.sequence_id),
        "inputs_id": hashlib.sha256(model + sequence.features.tobytes()).hexdigest()[:24],
    }


def _compare_with_stored(snapshot: LakeSnapshot, rows: pl.DataFrame) -> pl.DataFrame:
    """Add `has_same_inputs`, `has_same_version` and `is_older`. Of two files with one sequence, the newer counts."""
    stored = snapshot.scan_table(GESTURE_RECORDS).select("record_id", "inputs_id", "source_uri", "modified_at")
    has_same_source = pl.col("source_uri") == pl.col("source_uri_right")
    has_same_time = pl.col("modified_at") == pl.col("modified_at_right")
    loses_tie = has_same_time & (pl.col("source_uri") > pl.col("source_uri_right"))
    flags = {
        "has_same_inputs": pl.col("inputs_id") == pl.col("inputs_id_right"),
        # `is_older` reads the stored `modified_at`, so a new time is stored also if the inputs are equal.
        "has_same_version": has_same_source & has_same_time,
        "is_older": ~has_same_source & ((pl.col("modified_at") < pl.col("modified_at_right")) | loses_tie),
    }
    joined = rows.lazy().join(stored, on="record_id", how="left")
    return joined.with_columns(flag.fill_null(False).alias(name) for name, flag in flags.items()).collect()


def _build_ledger_replacement(snapshot: LakeSnapshot, file: PendingFile, reason: Reason | None) -> Replacement:
    """A gesture file has one row, which each version overwrites."""
    state = ledger.read_latest_states(snapshot, "gesture", file.source_uri).get(file.source_uri)
    sequence = state["sequence"] if state else ledger.read_last_sequence(snapshot) + 1
    return ledger.build_replacement([LedgerRow(file, Rejected(reason) if reason else None, sequence)], "gesture")


def _summarize_rejections(file: PendingFile, rejections: Sequence[FileError], valid_count: int) -> RunSummary:
    """Only a new or modified file's rejections count towards failing the run."""
    summary = RunSummary("sequences", quarantined=tuple(rejections))
    if not file.is_new:
        return summary
    return replace(summary, new_count=valid_count + len(rejections), new_rejected_count=len(rejections))
