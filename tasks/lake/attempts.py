"""Marker files for batches in progress. A marker whose lock is free identifies a crashed process."""

import functools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from upath import UPath

from data_contracts.errors import HlsHarError
from tasks.lake.file_versions import PendingFile
from tasks.lake.layout import Lake
from tasks.lake.transaction import ATTEMPT_CHECK, Transaction
from tasks.storage.errors import is_transient
from tasks.storage.filesystem import read_json
from tasks.storage.lease import LeaseLostError
from tasks.storage.locks import LockUnavailableError, acquire_lock
from tasks.storage.retries import call_with_retries


class AttemptEndedError(HlsHarError):
    """The run that requested this work was cancelled, or has lost its attempt's lease."""

    code = "attempt_ended"


@dataclass(frozen=True)
class Attempt:
    """One run's work on one batch."""

    marker_path: Path

    def write_marker(self, transaction: Transaction, files: Sequence[PendingFile]) -> None:
        """Register the attempt. A transaction that sees no live attempt may delete unreferenced arrays."""
        transaction.write_json(self.marker_path, [_serialize_file(file) for file in files])

    def read_marker(self) -> list[PendingFile]:
        return read_json(self.marker_path, lambda entries: [_parse_file(entry) for entry in entries])

    def check_active(self) -> None:
        """Raise `AttemptEndedError` after a cancellation, which cannot interrupt other threads and hosts."""
        if not self.marker_path.is_file():
            raise AttemptEndedError(f"The attempt {self.marker_path.stem} has ended.")


@contextmanager
def open_attempt(lake: Lake) -> Iterator[Attempt]:
    """Hold a new attempt's lock, and delete its marker at the end."""
    with ExitStack() as exit_stack:

        def lock_new_attempt() -> Attempt:
            attempt = Attempt(lake.attempts_directory / f"{uuid.uuid4().hex}.json")
            check_lock = exit_stack.enter_context(_lock_attempt(attempt))
            exit_stack.enter_context(ATTEMPT_CHECK.set(functools.partial(_check_attempt_lock, check_lock)))
            return attempt

        attempt = call_with_retries(lock_new_attempt, "Starting a batch")
        try:
            yield attempt
        finally:
            try:
                attempt.marker_path.unlink(missing_ok=True)
            except Exception as error:
                # The next run finds the marker, and sees in the ledger which of its files were published.
                if not is_transient(error):
                    raise


def _check_attempt_lock(check_lock: Callable[[], None]) -> None:
    """Once the lease is lost, `forget` and `maintain` may delete the batch's arrays, so no retry may publish it."""
    try:
        check_lock()
    except LeaseLostError as error:
        raise AttemptEndedError(f"{error} The batch was not published: run again.") from None


def list_attempts(lake: Lake) -> list[Attempt]:
    return [Attempt(path) for path in sorted(lake.attempts_directory.glob("*.json"))]


def iter_abandoned_batches(lake: Lake) -> Iterator[list[PendingFile]]:
    """Yield the files of each crashed attempt. Its marker is deleted once the caller has handled them."""
    for attempt in list_attempts(lake):
        with suppress(_AttemptAliveError), _lock_attempt(attempt):
            if attempt.marker_path.is_file():
                yield attempt.read_marker()
            attempt.marker_path.unlink(missing_ok=True)


def has_live_attempt(lake: Lake) -> bool:
    try:
        for attempt in list_attempts(lake):
            with _lock_attempt(attempt):
                pass
    except _AttemptAliveError:
        return True
    return False


class _AttemptAliveError(Exception):
    """Distinct from `LockUnavailableError`, which the code inside the lock may raise for the lake's lock."""


@contextmanager
def _lock_attempt(attempt: Attempt) -> Iterator[Callable[[], None]]:
    lock_path = attempt.marker_path.with_suffix(".lock")
    is_acquired = False
    try:
        with acquire_lock(lock_path, timeout_s=0) as check_lock:
            is_acquired = True
            yield check_lock
    except LockUnavailableError as error:
        raise (error if is_acquired else _AttemptAliveError()) from None
    finally:
        # After the release, because Windows cannot delete an open file. `maintain` deletes any that is left.
        with suppress(Exception):
            if is_acquired and not isinstance(lock_path, UPath) and not attempt.marker_path.is_file():
                lock_path.unlink(missing_ok=True)


def _serialize_file(file: PendingFile) -> dict[str, Any]:
    return {
        "source_uri": file.source_uri,
        "size_bytes": file.size_bytes,
        "modified_at": file.modified_at,
        "etag": file.etag,
        "processed_at": file.listed_at,
        "user_id": file.user_id,
        "partner_uri": file.partner_uri,
        "flow_run_id": file.flow_run_id,
        "rules_id": file.rules_id,
        "start": file.start,
        "crash_count": file.crash_count,
        "follows": file.previous_listed_at,
    }


def _parse_file(entry: dict[str, Any]) -> PendingFile:
    return PendingFile(
        source_uri=entry["source_uri"],
        size_bytes=entry["size_bytes"],
        modified_at=datetime.fromisoformat(entry["modified_at"]),
        etag=entry["etag"],
        listed_at=datetime.fromisoformat(entry["processed_at"]),
        user_id=entry["user_id"],
        partner_uri=entry["partner_uri"],
        flow_run_id=entry["flow_run_id"],
        rules_id=entry["rules_id"],
        start=entry.get("start"),  # Format 1 lacks it.
        crash_count=entry["crash_count"],
        previous_listed_at=entry["follows"] and datetime.fromisoformat(entry["follows"]),
    )
