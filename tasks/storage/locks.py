"""A lock that is released when its process dies: `flock` on a local disk, and a lease on S3."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from upath import UPath

from tasks.storage.errors import StorageError
from tasks.storage.lease import Lease

_logger = logging.getLogger(__name__)

_FILE_POLL_INTERVAL_S = 0.05
_LEASE_POLL_INTERVAL_S = 0.25
_UNLOGGED_WAIT_S = 2.0  # Concurrent runs wait this long for each other's commits all the time.


class LockUnavailableError(StorageError):
    """A live process holds the lock."""

    code = "lock_unavailable"


@contextmanager
def acquire_lock(path: Path, timeout_s: float) -> Iterator[Callable[[], None]]:
    """Hold the lock at `path`. Yields a function that raises `TimeoutError` if the lock may have been lost.

    Raises:
        LockUnavailableError: Another process still holds the lock after `timeout_s`.
    """
    if isinstance(path, UPath):
        lease = Lease(path)
        _wait_for_lock(lease.try_acquire, path, timeout_s, _LEASE_POLL_INTERVAL_S)
        with lease.renew_in_background():
            yield lease.check_held
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    _wait_for_lock(lambda: _try_file_lock(lock), path, timeout_s, _FILE_POLL_INTERVAL_S)
    try:
        yield lambda: None
    finally:
        lock.release()


def check_conditional_writes(held_lock: Path) -> None:
    """Raise `StorageError` if the store lets a second process create `held_lock`."""
    if isinstance(held_lock, UPath) and Lease(held_lock).try_acquire():
        raise StorageError("This S3 store ignores conditional writes, without which two runs would corrupt a lake.")


def _try_file_lock(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


def _wait_for_lock(try_acquire: Callable[[], bool], path: Path, timeout_s: float, poll_interval_s: float) -> None:
    started_at = time.monotonic()
    is_logged = False
    while not try_acquire():
        elapsed_s = time.monotonic() - started_at
        if elapsed_s >= timeout_s:
            raise LockUnavailableError(
                f"Another process holds {path} after lock_timeout_s={timeout_s:g}. "
                "Stop that process, or increase lock_timeout_s."
            )
        if elapsed_s >= _UNLOGGED_WAIT_S and not is_logged:
            _logger.warning("Waiting up to %g s for another process to release %s.", timeout_s, path)
            is_logged = True
        time.sleep(poll_interval_s)
