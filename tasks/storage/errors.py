"""Storage errors, and which of them a retry can resolve."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from data_contracts.errors import HlsHarError

# Delta Lake and polars report their HTTP client's errors as text.
_TRANSIENT_TEXT = re.compile(
    r"error sending request|non-2xx status code: (5(?!01)\d\d|429)|request or response body error|ExpiredToken"
    r"|File not found: \S*_delta_log/"  # `forget` deleted the log entry after the scan was opened.
)
_CERTIFICATE_TEXT = re.compile(r"invalid peer certificate|CERTIFICATE_VERIFY_FAILED")
_DELTA_CAUSE_SEPARATOR = re.compile(r"\s*(\x1b\[31m)?↳(\x1b\[0m)?\s*")
_TRANSIENT_STATUS_CODES = {429, *range(500, 600)} - {501}  # 501 is Not Implemented.
_TRANSIENT_S3_CODES = ("ExpiredToken", "RequestTimeout")


class StorageError(HlsHarError, OSError):
    """A source, lake or mirror that cannot be used."""

    code = "storage_error"


class StorageUnavailableError(StorageError):
    """Storage that was still unreachable or overloaded at the last retry. It is not retried again."""

    code = "storage_unavailable"


def raise_unless_not_found(error: OSError) -> None:
    """Handle an error of fsspec's `walk`, which by default ignores all of them."""
    if not isinstance(error, FileNotFoundError):
        raise error


def format_error(error: BaseException) -> str:
    """Return the message of `error` without the line breaks and ANSI escapes that Delta Lake puts between causes."""
    return _DELTA_CAUSE_SEPARATOR.sub(": ", str(error)).strip() or type(error).__name__


def get_s3_response(error: BaseException) -> dict[str, Any]:
    """Return the S3 response that s3fs translated into `error`, or an empty dict."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return response if isinstance(response, dict) else {}


def get_s3_error_code(error: BaseException) -> str | None:
    """Return the code of the S3 response behind `error`, such as "NoSuchKey"."""
    code: str | None = get_s3_response(error).get("Error", {}).get("Code")
    return code


def is_transient(error: BaseException | None) -> bool:
    """Return whether `error`, or one of its causes, means that the storage was unreachable or overloaded."""
    from aiohttp import ClientError
    from botocore import exceptions

    network_errors = (
        ConnectionError,
        TimeoutError,
        ClientError,
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
    )
    causes = list(_iter_causes(error))
    if any(isinstance(cause, StorageUnavailableError) or _CERTIFICATE_TEXT.search(str(cause)) for cause in causes):
        return False
    return any(
        isinstance(cause, network_errors)
        or get_s3_response(cause).get("ResponseMetadata", {}).get("HTTPStatusCode") in _TRANSIENT_STATUS_CODES
        or get_s3_error_code(cause) in _TRANSIENT_S3_CODES
        or _TRANSIENT_TEXT.search(format_error(cause))
        for cause in causes
    )


@contextmanager
def translate_transient_errors() -> Iterator[None]:
    """Raise `StorageUnavailableError` for a library's transient error."""
    try:
        yield
    except Exception as error:
        if isinstance(error, HlsHarError | BrokenPipeError) or not is_transient(error):
            raise
        cause = " ".join(format_error(error).split()).rstrip(".")
        raise StorageUnavailableError(
            f"The storage is unavailable: {cause}. Committed work is kept: run again when the storage responds."
        ) from error


def _iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    visited_ids = set()  # polars raises Delta errors that are their own cause.
    while error is not None and id(error) not in visited_ids:
        visited_ids.add(id(error))
        yield error
        error = error.__cause__
