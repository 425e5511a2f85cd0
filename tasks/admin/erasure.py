"""`forget`: erase one person from the whole lake. Every step is idempotent, so an interrupted erasure is repeated."""

import itertools
import logging
import time

import polars as pl

from data_contracts.errors import OptionError
from data_contracts.schemas import FILES, TABLES
from tasks.admin.array_references import read_array_references
from tasks.lake import attempts
from tasks.lake.erased_users import ERASED_CONTENT, add_tombstones, read_tombstones
from tasks.lake.layout import ARRAY_DIRECTORIES, ArrayName, Lake
from tasks.lake.reason_codes import ReasonCode
from tasks.lake.saved_options import read_saved_options, write_saved_options
from tasks.lake.snapshot import LakeSnapshot
from tasks.lake.transaction import Transaction, open_transaction
from tasks.serving.bi_files import list_relations, refresh_bi_files
from tasks.serving.mirror import update_mirror
from tasks.storage.errors import StorageError
from tasks.storage.filesystem import is_temporary_file, list_files
from tasks.storage.locks import LockUnavailableError

_logger = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.25
# The form in which `ErasureTombstones.has_content` looks a recording up.
_RECORDING_KEY = pl.format("{}@{}", "fingerprint", pl.col("start_time").dt.epoch("ms"))


def erase_user(lake: Lake, user_id: str) -> None:
    """Erase `user_id`, after waiting for the batches in progress. Raises `OptionError` for an unknown user."""
    with open_transaction(lake) as transaction:
        _check_user_exists(transaction.snapshot, user_id)
        add_tombstones(transaction, [user_id, *_list_owned_content(transaction.snapshot, user_id)])
    # From here on no run starts on the user's files. But a live one may still be writing their samples.
    started_at = time.monotonic()
    for poll_count in itertools.count():
        with open_transaction(lake) as transaction:
            if not attempts.has_live_attempt(lake):
                _erase_derived_files(transaction, user_id)
                _erase_rows(transaction, user_id)
                _erase_unreferenced_arrays(transaction)
                refresh_bi_files(transaction)
                break
        if time.monotonic() - started_at >= lake.lock_timeout_s:
            raise LockUnavailableError(
                f"A run was still working on a batch after lock_timeout_s={lake.lock_timeout_s:g}. "
                "The user's files are already skipped, but nothing is erased yet: repeat this command."
            )
        if not poll_count:
            _logger.warning("Waiting for a run to finish its batch in %s.", lake.root)
        time.sleep(_POLL_INTERVAL_S)
    if error := update_mirror(transaction.snapshot):
        raise StorageError(f"{error} It still has the user's rows: repeat this command.")


def _check_user_exists(snapshot: LakeSnapshot, user_id: str) -> None:
    options = read_saved_options(snapshot.lake)
    if user_id in read_tombstones(snapshot.lake) or user_id in (*options.zones.by_user, *options.upside_down):
        return
    scans = (snapshot.scan_table(table).filter(pl.col(table.user_column) == user_id).head(1) for table in TABLES)
    if not any(len(rows.collect()) for rows in scans):
        raise OptionError(f"The lake has no user {user_id!r}. Names are as `hls-har files` shows them.")


def _list_owned_content(snapshot: LakeSnapshot, user_id: str) -> list[str]:
    """List the content hashes and keys of the user's recordings, except those that now belong to another user.

    A recording that `remove` withdrew counts for each user with a copy: `retry` could assign it to any of them.
    """
    code = pl.col("reason_code").fill_null("")
    versions = snapshot.scan_table(FILES).filter(pl.col("samples_id").is_not_null())
    versions = versions.select("user_id", "content_hash", code, key=_RECORDING_KEY)
    of_others = versions.filter(pl.col("user_id") != user_id, code.is_in(["", ReasonCode.SAME_RECORDING]))
    owned = versions.filter(code != ReasonCode.SAME_CONTENT, user_id=user_id)
    owned = owned.join(of_others, on="content_hash", how="anti").join(of_others, on="key", how="anti")
    copies = versions.join(owned, on="key", how="semi")  # Shorter ones have other hashes.
    rows = pl.concat([owned, copies]).collect()
    return [*rows["content_hash"], *rows["key"].drop_nulls()]


def _erase_derived_files(transaction: Transaction, user_id: str) -> None:
    """These go first, so that none of them shows the user if the rest is interrupted."""
    lake = transaction.lake
    transaction.delete_files(lake.root, [lake.report_path.name])
    transaction.delete_files(
        lake.root / "bi", [lake.get_bi_path(name).name for name in list_relations(transaction.snapshot)]
    )
    for directory in (lake.root, lake.root / "bi", lake.attempts_directory):
        transaction.delete_files(directory, filter(is_temporary_file, (path.name for path in directory.glob("*"))))
    for attempt in attempts.list_attempts(lake):
        attempt.write_marker(transaction, [file for file in attempt.read_marker() if file.user_id != user_id])
    write_saved_options(transaction, read_saved_options(lake).remove_user(user_id))


def _erase_rows(transaction: Transaction, user_id: str) -> None:
    """The ledger is the last of `TABLES`, so a repeated erasure still finds the copies in it."""
    content = _list_owned_content(transaction.snapshot, user_id)
    add_tombstones(transaction, content)  # A batch that was in progress may have added some.
    for table in TABLES:
        rows = transaction.snapshot.scan_table(table)
        if table is FILES:
            rows = _erase_copies(rows, user_id, content)
        transaction.rewrite_without_history(table, rows.filter(pl.col(table.user_column).ne_missing(user_id)))


def _erase_copies(ledger: pl.LazyFrame, user_id: str, content: list[str]) -> pl.LazyFrame:
    """Remove what other users' rows say of the user's files and samples."""
    uris = ledger.filter(user_id=user_id).select("source_uri").collect().to_series()
    is_replaced = pl.col("reason_code").is_in([ReasonCode.SUPERSEDED, ReasonCode.MOVED]).fill_null(False)
    is_copy = pl.col("content_hash").is_in(content) | _RECORDING_KEY.is_in(content)
    cleared = ["recording_id", "samples_id", "content_hash", "fingerprint", "start_time", "end_time", "measures"]
    values = {column: pl.lit(None) for column in cleared} | {
        "status": pl.lit(ERASED_CONTENT.code.status),
        "reason": pl.lit(ERASED_CONTENT.text),
        "reason_code": pl.lit(ERASED_CONTENT.code.value),
        "row_digests": pl.lit(b""),
        "value_digests": pl.lit(b""),
        "is_latest": pl.col("is_latest") & ~pl.col("is_deleted"),
    }
    return ledger.remove(is_replaced, pl.col("source_uri").is_in(uris.implode())).with_columns(
        pl.when(is_copy).then(value).otherwise(column).alias(column) for column, value in values.items()
    )


def _erase_unreferenced_arrays(transaction: Transaction) -> None:
    """Delete them for all users: those of a renamed or crashed file no longer say whose they were."""
    references = read_array_references(transaction.snapshot)
    used_keys = references.samples | references.units.keys()

    def should_delete(path: str) -> bool:
        array = ArrayName.from_path(path)
        return (array.user_tag, array.name) not in used_keys if array else is_temporary_file(path)

    for directory in (transaction.lake.root / name for name in ARRAY_DIRECTORIES):
        transaction.delete_files(directory, [file.path for file in list_files(directory) if should_delete(file.path)])
