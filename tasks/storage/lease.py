"""A lock on S3: an object that its holder keeps rewriting. Conditional writes let only one process take it."""

import functools
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import Any

from tasks.storage.errors import StorageError, get_s3_error_code

LEASE_S = 40.0

_logger = logging.getLogger(__name__)

_FAILED_CONDITION_CODES = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey", "404")


class LeaseLostError(StorageError, TimeoutError):
    """Another process has taken an expired lease. It is transient, because a retry acquires a new lease."""

    code = "lease_lost"


class Lease:
    """One owner's lease on the object at `path`."""

    def __init__(self, path: Any) -> None:
        bucket, key, _ = path.fs.split_path(path.path)
        self._path = path
        self._call_s3 = functools.partial(path.fs.call_s3, Bucket=bucket, Key=key)
        self._owner_token = uuid.uuid4().hex
        self._etag = ""
        self._renewed_at = 0.0
        self._is_lost = False

    def try_acquire(self) -> bool:
        """Create the object, or replace an expired one. Returns whether the lease is now held."""
        if self._put_object(IfNoneMatch="*"):
            return True
        if not (head := self._send_request("head_object")):
            return False
        if self._adopt_own_write(head):
            return True
        # Both times come from the store, so that no host's clock matters.
        age = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"]) - head["LastModified"]
        return age.total_seconds() > LEASE_S and self._replace_object(head["ETag"])

    @contextmanager
    def renew_in_background(self) -> Iterator[None]:
        """Renew the acquired lease until the block ends, and then release it."""
        released = threading.Event()
        renewal_thread = threading.Thread(target=self._renew_until, args=[released], daemon=True)
        renewal_thread.start()
        try:
            yield
        finally:
            released.set()
            renewal_thread.join(max(self._get_remaining_s(), 0))
            with suppress(Exception):  # A lease that cannot be deleted expires.
                self.check_held()
                self._delete_object()

    def check_held(self) -> None:
        """Raise `LeaseLostError` if the lease is lost, or `TimeoutError` if it is about to expire."""
        if self._is_lost:
            raise LeaseLostError(f"Another process took the lease {self._path} after lease_s={LEASE_S:g}.")
        if self._get_remaining_s() < 0:
            raise TimeoutError(f"The lease {self._path} could not be renewed within lease_s={LEASE_S:g}.")

    def _get_remaining_s(self) -> float:
        """The last quarter of a lease is reserved for a write that has already started."""
        return self._renewed_at + LEASE_S * 0.75 - time.monotonic()

    def _renew_until(self, released: threading.Event) -> None:
        while not (self._is_lost or released.wait(LEASE_S / 8)):
            try:
                self._is_lost = not self._replace_object(self._etag)
            except Exception as error:
                _logger.debug("Renewing %s failed", self._path, exc_info=error)  # `check_held` reports an expiry.

    def _replace_object(self, etag: str) -> bool:
        if self._put_object(IfMatch=etag):
            return True
        head = self._send_request("head_object")
        return bool(head) and self._adopt_own_write(head)

    def _put_object(self, **condition: str) -> bool:
        sent_at = time.monotonic()
        metadata = {"owner": self._owner_token, "sent": repr(sent_at)}
        body = uuid.uuid4().hex.encode()  # Each renewal must change the ETag.
        if response := self._send_request("put_object", Body=body, Metadata=metadata, **condition):
            self._etag = response["ETag"]
            self._renewed_at = sent_at
        return bool(response)

    def _adopt_own_write(self, head: dict[str, Any]) -> bool:
        """A PUT whose response was lost is retried, and then fails its condition because of its own first attempt."""
        headers = head["ResponseMetadata"]["HTTPHeaders"]
        if headers.get("x-amz-meta-owner") != self._owner_token:
            return False
        self._etag = head["ETag"]
        self._renewed_at = float(headers["x-amz-meta-sent"])
        return True

    def _delete_object(self) -> None:
        try:
            # Without the condition, the retry of an applied DELETE could delete the next owner's lease.
            self._send_request("delete_object", IfMatch=self._etag)
        except OSError as error:
            if get_s3_error_code(error) != "NotImplemented":
                raise
            self._call_s3("delete_object")

    def _send_request(self, method: str, **arguments: object) -> Any:
        """Returns None if a condition fails, or if the object does not exist."""
        try:
            return self._call_s3(method, **arguments)
        except OSError as error:
            if get_s3_error_code(error) in _FAILED_CONDITION_CODES:
                return None
            raise
