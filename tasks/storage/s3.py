"""s3fs that propagates errors, and whose requests fail within a bounded time."""

import os
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, Self

from botocore.exceptions import ConnectTimeoutError, ReadTimeoutError
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from upath.implementations.cloud import S3Path

from tasks.storage.errors import raise_unless_not_found

_FAIL_FAST_S = 1.0  # Shorter than the first retry delay of a task.


class StrictS3(S3FileSystem):  # type: ignore[misc]
    """s3fs reports a failed request as a missing file, by which a run would overlook a journal or an erased user."""

    # s3fs's retries would multiply botocore's. With these, a request to a store that hangs fails within 33 s.
    retries = 1
    read_timeout = 10

    def __init__(self, **options: Any) -> None:
        encryption = {
            "ServerSideEncryption": os.environ.get("AWS_SERVER_SIDE_ENCRYPTION"),
            "SSEKMSKeyId": os.environ.get("AWS_SSE_KMS_KEY_ID"),
        }
        region = os.environ.get("AWS_REGION")  # botocore reads only AWS_DEFAULT_REGION.
        super().__init__(
            client_kwargs={"region_name": region} if region else {},
            config_kwargs={"retries": {"mode": "legacy", "total_max_attempts": 3}},  # "standard" does not retry a 429.
            s3_additional_kwargs={name: value for name, value in encryption.items() if value},
            **options,
        )
        self._responded_at = 0.0
        self._fail_fast_until = 0.0

    async def _call_s3(self, method: str, *arguments: Any, **options: Any) -> Any:
        """A circuit breaker: after the whole store has timed out, a task's queued requests fail at once."""
        started_at = time.monotonic()
        if started_at < self._fail_fast_until:
            raise ConnectionError(f"S3 did not respond within read_timeout_s={self.read_timeout}")
        try:
            response = await super()._call_s3(method, *arguments, **options)
        except ConnectTimeoutError, ReadTimeoutError:
            if self._responded_at < started_at + self.read_timeout:
                self._fail_fast_until = time.monotonic() + _FAIL_FAST_S
            raise
        self._responded_at = time.monotonic()
        return response

    call_s3 = sync_wrapper(_call_s3)  # s3fs binds its own implementation.

    async def _isfile(self, path: str) -> bool:
        try:
            return bool((await self._info(path))["type"] == "file")
        except FileNotFoundError:
            return False

    async def _exists(self, path: str) -> bool:
        return bool(await (super()._exists(path) if self.split_path(path)[1] else self._isdir(path)))

    exists = sync_wrapper(_exists)

    def _walk(self, path: str, maxdepth: int | None = None, **options: Any) -> AsyncIterator[Any]:
        walk: AsyncIterator[Any] = super()._walk(path, maxdepth, **options | {"on_error": raise_unless_not_found})
        return walk


class StrictS3Path(S3Path):
    """A path on `StrictS3`, whatever the host program has registered with fsspec."""

    __slots__ = ()

    def __new__(cls, *_arguments: Any, **_options: Any) -> Self:
        return object.__new__(cls)  # UPath would dispatch to the class that is registered for the protocol.

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> StrictS3:
        return StrictS3(**storage_options)
