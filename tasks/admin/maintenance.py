"""`maintain`: compact and vacuum the tables, and delete the files that nothing refers to."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from data_contracts.schemas import FILES, RECORDINGS, TABLES
from data_contracts.timing.unix_time import DAY_MS
from tasks.admin.array_references import read_array_references
from tasks.lake import attempts, model_registry
from tasks.lake.layout import ARRAY_DIRECTORIES, ArrayName, Lake
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.snapshot import LakeSnapshot
from tasks.lake.transaction import RETENTION_DAYS, Replacement, Transaction, open_transaction
from tasks.serving.bi_files import refresh_bi_files
from tasks.serving.mirror import update_mirror
from tasks.storage.filesystem import FileInfo, is_temporary_file, list_files


@dataclass(frozen=True)
class MaintenanceResult:
    """What `maintain_lake` did."""

    compacted_file_count: int
    vacuumed_file_count: int
    deleted_file_count: int
    deleted_bytes: int
    has_live_run: bool  # If so, no file outside the tables was deleted.
    mirror_error: str | None  # Set if the PostgreSQL mirror is still stale.


def maintain_lake(lake: Lake, keep_samples_days: int | None) -> MaintenanceResult:
    """Maintain `lake`. With `keep_samples_days`, also delete the samples of older recordings."""
    today = datetime.now(UTC).toordinal()
    last_expired_date = None if keep_samples_days is None else date.fromordinal(max(today - keep_samples_days - 1, 1))
    with open_transaction(lake) as transaction:
        compacted_counts, vacuumed_counts = zip(*map(transaction.compact_table, TABLES), strict=True)
        # A live run may have found an old array that it is about to refer to.
        has_live_run = attempts.has_live_attempt(lake)
        sizes = [] if has_live_run else _delete_unused_files(transaction, last_expired_date)
        refresh_bi_files(transaction)
    mirror_error = update_mirror(transaction.snapshot)  # Compaction changes the versions that `status` compares.
    return MaintenanceResult(
        sum(compacted_counts), sum(vacuumed_counts), len(sizes), sum(sizes), has_live_run, mirror_error
    )


def _delete_unused_files(transaction: Transaction, last_expired_date: date | None) -> list[int]:
    """Returns the size of each deleted file."""
    if last_expired_date:
        _expire_duplicates(transaction, last_expired_date)
    should_delete = _build_deletion_predicate(transaction.snapshot, last_expired_date)
    sizes = []
    for name in (*ARRAY_DIRECTORIES, "bi", "attempts"):
        files = [file for file in list_files(transaction.lake.root / name) if should_delete(name, file)]
        transaction.delete_files(transaction.lake.root / name, [file.path for file in files])
        sizes += [file.size_bytes for file in files]
    return sizes


def _expire_duplicates(transaction: Transaction, last_expired_date: date) -> None:
    """Clear their `recording_id`: without its samples, a duplicate could be selected but never computed."""
    rows = transaction.snapshot.scan_table(FILES).filter(
        pl.col("start_time").dt.date() <= last_expired_date,
        pl.col("recording_id").is_not_null(),
        pl.col("reason_code").is_in([ReasonCode.SAME_RECORDING, ReasonCode.SAME_CONTENT]),
    )
    expired = rows.with_columns(recording_id=pl.lit(None, pl.String)).collect()
    transaction.replace_rows(Replacement(FILES, expired["sequence"].unique().to_list(), expired))


def _build_deletion_predicate(
    snapshot: LakeSnapshot, last_expired_date: date | None
) -> Callable[[str, FileInfo], bool]:
    references = read_array_references(snapshot)
    recent_models = model_registry.read_recent_models(snapshot.lake)
    model_ids = {model_registry.load_model(snapshot.lake, reference)[0].model_id for reference in recent_models}
    policy_ids = {reference.policy_id for reference in recent_models}
    policy_ids.update(snapshot.scan_table(RECORDINGS).select("policy_id").unique().collect().to_series())
    # Until then a reader may be on an older table version, and a killed run's work may still be reused.
    min_modified_s = time.time() - RETENTION_DAYS * DAY_MS / 1000

    def should_delete(directory: str, file: FileInfo) -> bool:
        is_old = file.modified_s < min_modified_s
        if not (array := ArrayName.from_path(file.path)):
            return is_old and (
                is_temporary_file(file.path) or (directory == "attempts" and file.path.endswith(".lock"))
            )
        key = (array.user_tag, array.name)
        is_signal = array.partitions.get("kind") == "signal"  # For a network without a trunk, the filtered samples.
        if (
            last_expired_date
            and (directory == "samples" or is_signal)
            and array.partitions["date"] <= str(last_expired_date)
        ):
            return True
        if directory == "samples":
            return is_old and key not in references.samples
        if directory == "seconds":
            return is_old and key not in references.units
        is_used = key in references.units and array.partitions["model"] in model_ids | references.units[key]
        has_used_policy = "policy" not in array.partitions or array.partitions["policy"] in policy_ids
        return is_old and (is_signal or not is_used or not has_used_policy)

    return should_delete
